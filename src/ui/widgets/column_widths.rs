//! Decides which of a table's columns fit, and how wide each is.

use crate::columns::{Heading, Unit};

const GAP: u16 = 1;
/// The gap when there is room to spare.
const WIDE_GAP: u16 = 2;
/// Text gets no more spare width than this, since numbers far from their names are hard to follow.
const WIDEST_PADDED_TEXT: u16 = 48;
/// The width at which a graphic or a path is comfortable.
const COMFORTABLE_WIDTH: u16 = 20;
/// The most that one column's wish for more width counts against wide gaps.
const LARGEST_WISH: u16 = 16;

/// What a column asks for.
#[derive(Clone, Copy)]
pub struct Demand {
    pub heading: Heading,
    /// The width of its widest cell on screen.
    pub content_width: u16,
    /// Whether the source gives no figure for any of its cells on screen.
    pub is_unknown: bool,
    pub is_sorted_by: bool,
}

impl Demand {
    fn least_width(&self) -> u16 {
        let heading = &self.heading;
        // A number is never cut, since that would make it another number.
        let may_be_cut = heading.unit.is_text() && heading.stretch > 0;
        let uncut_width = if may_be_cut { 0 } else { self.content_width };
        heading.width.max(heading.title.len() as u16).max(uncut_width)
    }

    fn is_optional(&self) -> bool {
        self.heading.rank > 0 && !self.is_sorted_by
    }
}

pub struct FittedColumn {
    pub index: usize,
    pub width: u16,
    demand: Demand,
}

pub struct Fit {
    /// Only the columns that are shown.
    pub columns: Vec<FittedColumn>,
    pub gap: u16,
}

/// `is_blank` says whether no row has a value in a column. It may read them all, so it is asked only
/// when the answer matters.
pub fn fit(demands: &[Demand], room: u16, is_blank: &dyn Fn(usize) -> bool) -> Fit {
    let at_least_width = |(index, &demand): (usize, &Demand)| FittedColumn {
        index,
        width: demand.least_width(),
        demand,
    };
    let columns = demands.iter().enumerate().map(at_least_width);
    let is_left_out =
        |it: &FittedColumn| it.demand.is_unknown && it.demand.is_optional() && is_blank(it.index);
    let mut fit = Fit { columns: columns.filter(|it| !is_left_out(it)).collect(), gap: GAP };
    while fit.used(GAP) > room {
        fit.shrink(fit.used(GAP) - room, is_blank);
    }
    if fit.used(WIDE_GAP) + fit.wishes() / 2 <= room {
        fit.gap = WIDE_GAP;
    }
    fit.share_out(room - fit.used(fit.gap));
    fit
}

impl Fit {
    fn used(&self, gap: u16) -> u16 {
        let with_gaps: u16 = self.columns.iter().map(|column| column.width + gap).sum();
        with_gaps.saturating_sub(gap)
    }

    /// The index of the column to drop first. The order of preference is: an optional column, then
    /// a blank one, then the highest rank, and then the rightmost.
    fn least_needed(&self, is_blank: &dyn Fn(usize) -> bool) -> Option<usize> {
        let has_optional = self.columns.iter().any(|column| column.demand.is_optional());
        let mut places = Vec::from_iter(0..self.columns.len());
        places.retain(|&place| self.columns[place].demand.is_optional() == has_optional);
        places.sort_by_key(|&place| self.columns[place].demand.heading.rank);
        let blank = places.iter().rfind(|&&place| is_blank(self.columns[place].index));
        blank.or(places.last()).copied()
    }

    /// Drops the column that matters least. If no column is optional, narrows a text column instead
    /// where that is possible.
    fn shrink(&mut self, excess: u16, is_blank: &dyn Fn(usize) -> bool) {
        let Some(place) = self.least_needed(is_blank) else { return };
        if !self.columns[place].demand.is_optional() {
            let can_be_cut = |column: &&mut FittedColumn| {
                column.demand.heading.unit.is_text() && column.width > excess
            };
            if let Some(text) = self.columns.iter_mut().find(can_be_cut) {
                text.width -= excess;
                return;
            }
        }
        self.columns.remove(place);
    }

    /// How much more width the columns that stretch would like.
    fn wishes(&self) -> u16 {
        let wish = |column: &FittedColumn| {
            let wanted = match column.demand.heading.unit {
                Unit::Text => column.demand.content_width,
                _ => COMFORTABLE_WIDTH,
            };
            wanted.saturating_sub(column.width).min(LARGEST_WISH)
        };
        self.columns.iter().filter(|column| column.demand.heading.stretch > 0).map(wish).sum()
    }

    fn share_out(&mut self, mut spare: u16) {
        let mut shares_left: u16 =
            self.columns.iter().map(|column| column.demand.heading.stretch).sum();
        for column in self.columns.iter_mut().filter(|column| column.demand.heading.stretch > 0) {
            let heading = column.demand.heading;
            let mut extra = spare * heading.stretch / shares_left;
            if heading.unit.is_text() {
                let widest = column.demand.content_width.max(WIDEST_PADDED_TEXT);
                extra = extra.min(widest.saturating_sub(column.width));
            }
            column.width += extra;
            spare -= extra;
            shares_left -= heading.stretch;
        }
    }
}
