//! Describes each column once: its title, unit, value, JSON key and help. The dashboard's tables,
//! the text report, `report --json` and the metrics are all made from these descriptions.
//!
//! Each kind of row has a file here or in `subjects/`, with a function that lists its columns in order:
//!
//! ```text
//! columns
//!     .add("lost", Unit::Lost, |row| row.load.lost)
//!     .json("lost")
//!     .rank(8)
//!     .help("Events that the kernel overwrote before we read them.");
//! ```

pub mod cgroups;
pub mod changes;
pub mod cpus;
pub mod events;
pub mod frequencies;
pub mod groups;
mod hardware;
pub mod heap;
pub mod markers;
pub mod memory;
pub mod pressure;
pub mod processes;
pub mod stalls;
pub mod units;
mod value;

pub use self::value::{SortKey, Unit, Value};

/// The outputs that are tables for people to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Dashboard,
    Text,
}

/// All that is known about a column without looking at a row.
#[derive(Clone, Copy, Debug)]
pub struct Heading {
    pub title: &'static str,
    pub unit: Unit,
    /// Empty if the title needs no explanation.
    pub help: &'static str,
    /// When the dashboard has no room, the highest ranks are left out first. Rank 0 always stays.
    pub rank: u8,
    /// The least width that the column needs on the dashboard.
    pub width: u16,
    /// How many shares of the dashboard's spare width the column takes.
    pub stretch: u16,
}

/// A column of rows of type `R`. Its values may borrow from data that lives for `'a`.
pub struct Column<'a, R> {
    pub heading: Heading,
    /// The title in the text report, which has room for longer ones.
    pub text_title: &'static str,
    pub is_last_in_text: bool,
    pub json_key: Option<&'static str>,
    pub metric: Option<&'static str>,
    outputs: &'static [Output],
    read: Box<dyn Fn(&R) -> Value<'a> + 'a>,
}

impl<'a, R> Column<'a, R> {
    pub fn value(&self, row: &R) -> Value<'a> {
        (self.read)(row)
    }

    pub fn is_in(&self, output: Output) -> bool {
        self.outputs.contains(&output)
    }

    /// Adds the column to `report --json` too.
    pub fn json(&mut self, key: &'static str) -> &mut Self {
        self.json_key = Some(key);
        self
    }

    /// Adds the column to `tracetop metrics` too, as a counter if the name ends in `_total`. The
    /// column must have a help text.
    pub fn metric(&mut self, name: &'static str) -> &mut Self {
        self.metric = Some(name);
        self
    }

    /// Shows the column in only this one of the dashboard and the text report. JSON is not
    /// affected.
    pub fn only_in(&mut self, output: Output) -> &mut Self {
        self.outputs = match output {
            Output::Dashboard => &[Output::Dashboard],
            Output::Text => &[Output::Text],
        };
        self
    }

    pub fn help(&mut self, help: &'static str) -> &mut Self {
        self.heading.help = help;
        self
    }

    pub fn rank(&mut self, rank: u8) -> &mut Self {
        self.heading.rank = rank;
        self
    }

    pub fn width(&mut self, width: u16) -> &mut Self {
        self.heading.width = width;
        self
    }

    pub fn stretch(&mut self, shares: u16) -> &mut Self {
        self.heading.stretch = shares;
        self
    }

    pub fn retitle(&mut self, title: &'static str) -> &mut Self {
        self.heading.title = title;
        self.text_title(title)
    }

    pub fn text_title(&mut self, title: &'static str) -> &mut Self {
        self.text_title = title;
        self
    }

    /// The text report never cuts a name short, so long names go after the figures. Of several
    /// such columns, the first described is the last on the line.
    pub fn last_in_text(&mut self) -> &mut Self {
        self.is_last_in_text = true;
        self
    }
}

/// The columns of one kind of row, in the order in which they are shown.
pub struct Columns<'a, R>(Vec<Column<'a, R>>);

impl<R> Default for Columns<'_, R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, R> Columns<'a, R> {
    /// Adds a column to the dashboard and the text report. Rows sort by its value.
    pub fn add<V: Into<Value<'a>>>(
        &mut self,
        title: &'static str,
        unit: Unit,
        read: impl Fn(&R) -> V + 'a,
    ) -> &mut Column<'a, R> {
        let heading = Heading {
            title,
            unit,
            help: "",
            rank: 0,
            width: unit.usual_width(),
            stretch: if unit.is_graphic() || unit == Unit::Path { 2 } else { 0 },
        };
        let both = &[Output::Dashboard, Output::Text];
        let index = self.0.len();
        self.0.push(Column {
            heading,
            text_title: title,
            is_last_in_text: false,
            json_key: None,
            metric: None,
            outputs: if unit.is_graphic() { &[Output::Dashboard] } else { both },
            read: Box::new(move |row| read(row).into()),
        });
        &mut self.0[index]
    }

    /// Adds a column that appears only in JSON.
    pub fn add_json<V: Into<Value<'a>>>(
        &mut self,
        key: &'static str,
        unit: Unit,
        read: impl Fn(&R) -> V + 'a,
    ) -> &mut Column<'a, R> {
        let column = self.add("", unit, read).json(key);
        column.outputs = &[];
        column
    }

    /// Gives a column another unit and value, for one table's purposes.
    pub fn redefine<V: Into<Value<'a>>>(
        &mut self,
        title: &str,
        unit: Unit,
        read: impl Fn(&R) -> V + 'a,
    ) -> &mut Column<'a, R> {
        let column = self.titled(title);
        column.heading.unit = unit;
        column.heading.width = unit.usual_width();
        column.read = Box::new(move |row| read(row).into());
        column
    }

    /// Panics if there is no such column. Titles are our own, so that would be a bug.
    pub fn titled(&mut self, title: &str) -> &mut Column<'a, R> {
        let found = self.0.iter_mut().find(|column| column.heading.title == title);
        found.unwrap_or_else(|| panic!("no column is titled `{title}`"))
    }

    pub fn retain(&mut self, keep: impl Fn(&Column<'a, R>) -> bool) {
        self.0.retain(keep);
    }

    pub fn remove(&mut self, titles: &[&str]) {
        self.retain(|column| !titles.contains(&column.heading.title));
    }

    pub fn headings_mut(&mut self) -> impl Iterator<Item = &mut Heading> {
        self.0.iter_mut().map(|column| &mut column.heading)
    }

    pub fn all(&self) -> &[Column<'a, R>] {
        &self.0
    }
}
