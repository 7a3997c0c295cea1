//! Traces as text: the kernel's, `trace-cmd report`'s, and either in a systrace page.
//!
//! The text is read twice. A survey finds its blocks, threads and losses, and the player then
//! turns one block at a time into records.

mod body;
mod columns;
mod events;
mod html;
mod known;
mod lines;
mod losses;
mod numbers;
mod pairs;
mod pattern;
mod player;
mod process_dump;
mod remarks;
mod survey;
mod values;

use std::ops::Range;

use anyhow::{Context, Result};
use memchr::memmem;

use self::columns::EventLine;
use self::html::Page;
use self::lines::{LineEnd, Lines, START_BYTES};
use self::player::Player;
use self::remarks::Remark;
use self::survey::Survey;
use super::{Bytes, Saved, guess, unpadded_len};
use crate::event::{Progress, SideEvent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// Any web page, since a trace would come only after megabytes of script.
    Html,
}

/// Recognises a text trace by the first line that identifies its form. Everything before that line
/// must be text.
pub fn form_of(bytes: &[u8]) -> Option<Form> {
    /// Damaged text has a few control bytes, and a binary file that holds some text has many.
    const MAX_CONTROL_BYTES: usize = 3;
    let start = &bytes[..bytes.len().min(START_BYTES)];
    if guess::is_json(start) {
        return None;
    }
    let mut control_bytes = 0;
    for line in LineEnd::of(start, false).split(start) {
        control_bytes += line.iter().filter(|byte| matches!(byte, 0..=6 | 0x0e..=0x1a)).count();
        if control_bytes > MAX_CONTROL_BYTES || holds_quoted_events(line) {
            return None;
        }
        if starts_a_page(line) {
            return Some(Form::Html);
        }
        let is_header =
            matches!(Remark::parse(line), Some(Remark::Tracer(_) | Remark::Report { .. }));
        if is_header || EventLine::parse(line).is_some() {
            return Some(Form::Plain);
        }
    }
    None
}

/// Whether the line is a program's string that holds a trace, with `\n` for each line end. Its start
/// would otherwise be read as one event, and all the others as that event's text.
fn holds_quoted_events(line: &[u8]) -> bool {
    memmem::find_iter(line, br"\n").any(|at| EventLine::parse(&line[at + 2..]).is_some())
}

fn starts_a_page(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    let starts_with =
        |tag: &str| line.get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag.as_bytes()));
    ["<!doctype html", "<html", "<head>", "<script"].into_iter().any(starts_with)
}

pub fn is_page_with_trace(file: &Bytes) -> bool {
    !Page::read(file).traces.is_empty()
}

/// The part of a file that is a trace.
#[derive(Clone)]
struct Text {
    file: Bytes,
    place: Range<usize>,
    line_end: LineEnd,
    /// Where in the file the last line starts, if it has no line end. Otherwise, where the text ends.
    unended_line: usize,
}

impl Text {
    /// If the text is known to be cut off, its unfinished last line is left out, because it may end
    /// in half a number.
    fn new(file: Bytes, mut place: Range<usize>, is_escaped: bool, is_cut_off: bool) -> Self {
        let line_end = LineEnd::of(&file[place.clone()], is_escaped);
        let unended_line = place.start + line_end.whole_lines(&file[place.clone()]);
        if is_cut_off {
            place.end = unended_line;
        }
        Self { file, place, line_end, unended_line }
    }

    /// Whether this part of the text is on a last line that has no line end.
    fn is_on_unended_line(&self, part: &[u8]) -> bool {
        self.file[self.unended_line..self.place.end].as_ptr_range().contains(&part.as_ptr())
    }

    fn lines(&self, place: Range<usize>) -> Lines<'_> {
        self.line_end.split(&self.file[place])
    }
}

pub fn open(file: Bytes, is_cut_off: bool, progress: &Progress) -> Result<Saved> {
    let text = Text::new(file.clone(), 0..unpadded_len(&file), false, is_cut_off);
    let survey = Survey::of(&text, progress)?;
    Ok(play(text, survey))
}

pub fn open_page(file: Bytes, progress: &Progress) -> Result<Saved> {
    let Page { traces, process_dumps, is_escaped } = Page::read(&file);
    let longest = traces.iter().max_by_key(|place| place.len()).context(
        "it seems to be an HTML page with no kernel trace in it; record one with Perfetto or atrace",
    )?;
    let is_cut_off = longest.end == file.len();
    let text = Text::new(file, longest.clone(), is_escaped, is_cut_off);
    let mut survey = Survey::of(&text, progress)?;

    let mut warn = |text: String| survey.side_events.push((0, SideEvent::Notice(text)));
    if is_cut_off {
        warn("only the start was read, as the page is cut off; copy it again".into());
    }
    if traces.len() > 1 {
        let count = traces.len();
        warn(format!(
            "the page has {count} traces, and only the longest was read; save each as a file"
        ));
    }
    let tasks = process_dump::read(process_dumps.into_iter().flat_map(|place| text.lines(place)));
    if !tasks.is_empty() {
        // An app that starts in the trace renames itself, and has its listed name only afterwards.
        let processes = tasks.iter().filter(|task| task.process_name.is_some()).cloned().collect();
        survey.side_events.push((survey.time.end, SideEvent::Tasks(processes)));
        survey.side_events.push((0, SideEvent::Tasks(tasks)));
    }
    Ok(play(text, survey))
}

fn play(text: Text, mut survey: Survey) -> Saved {
    survey.side_events.insert(0, (0, SideEvent::FileSize(text.place.len())));
    let duration = survey.time.end - survey.time.start;
    Saved { replay: Box::new(Player::new(text, survey)), heaps: Vec::new(), duration }
}
