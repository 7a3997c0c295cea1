//! The views' names. With little room they are shortened, and with less the bar scrolls.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::ui::theme::{CHOSEN, FAINT, PLAIN};
use crate::ui::widgets::text::{LineWriter, width};

/// Stands for the tabs that are scrolled out of sight to the left.
const MORE: &str = "…";
/// Follows the last tab in sight if there are more, and gives the key that lists them.
const LIST_OF_MORE: &str = " V more";

pub struct Tab {
    /// The index of the tab's view among all the views.
    pub view: usize,
    pub key: char,
    pub name: &'static str,
    pub short_name: &'static str,
    pub about: &'static str,
    /// Whether the source has anything for it.
    pub is_filled: bool,
}

struct Label {
    text: String,
    view: Option<usize>,
}

pub fn draw(buffer: &mut Buffer, area: Rect, tabs: &[Tab], current: usize) {
    let mut line = LineWriter::new(buffer, area);
    for label in labels(tabs, current, area.width) {
        let style = match label.view {
            Some(view) if view == current => CHOSEN.bold(),
            Some(_) => PLAIN,
            None => FAINT,
        };
        line.write(&label.text, style);
    }
}

pub fn view_at(area: Rect, tabs: &[Tab], current: usize, click: Position) -> Option<usize> {
    let mut right_edge = usize::from(area.x);
    let clicked = labels(tabs, current, area.width).into_iter().find(|label| {
        right_edge += width(&label.text);
        usize::from(click.x) < right_edge
    });
    clicked?.view.filter(|_| area.contains(click))
}

fn labels(tabs: &[Tab], current: usize, room: u16) -> Vec<Label> {
    let fits = |labels: &Vec<Label>| {
        labels.iter().map(|label| width(&label.text)).sum::<usize>() <= usize::from(room)
    };
    let roomy = tabs
        .iter()
        .map(|tab| Label { text: format!(" {} ", text(tab, tab.name)), view: Some(tab.view) });
    let roomy = Vec::from_iter(roomy);
    if fits(&roomy) {
        return roomy;
    }
    let mut names = Vec::from_iter(tabs.iter().map(|tab| tab.name));
    let mut longest_last = Vec::from_iter(0..tabs.len());
    longest_last.sort_by_key(|&index| names[index].len());
    let at = tabs.iter().position(|tab| tab.view == current).unwrap_or(0);
    let mut shown = 0..tabs.len();
    loop {
        let labels = close_together(tabs, &names, shown.clone());
        if fits(&labels) || shown.len() <= 1 {
            return labels;
        }
        if let Some(index) = longest_last.pop() {
            names[index] = tabs[index].short_name;
        } else if shown.end > at + 2 || shown.start == at {
            shown.end -= 1;
        } else {
            shown.start += 1;
        }
    }
}

fn close_together(tabs: &[Tab], names: &[&str], shown: Range<usize>) -> Vec<Label> {
    let plain = |text: &str| Label { text: text.into(), view: None };
    let mut labels = vec![plain(if shown.start > 0 { MORE } else { " " })];
    for index in shown.clone() {
        labels.extend((index > shown.start).then(|| plain(" ")));
        labels.push(Label { text: text(&tabs[index], names[index]), view: Some(tabs[index].view) });
    }
    labels.extend((shown.end < tabs.len()).then(|| plain(LIST_OF_MORE)));
    labels
}

fn text(tab: &Tab, name: &str) -> String {
    format!("{} {name}", tab.key)
}
