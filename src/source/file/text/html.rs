//! Finds the text in a systrace page, which is mostly its viewer's script.

use std::ops::Range;

use memchr::memmem;

use super::{Form, form_of};
use crate::source::file::Bytes;

/// Newer pages hold their data in blocks that start with `BLOCK`. Older pages hold it in one
/// JavaScript string that starts with `STRING`.
const BLOCK: &[u8] = b"<script class=\"trace-data\"";
const STRING: &[u8] = b"var linuxPerfData = \"";
const BLOCK_END: &[u8] = b"</script>";
/// A page has one block for each of systrace's agents.
const MAX_BLOCKS: usize = 256;
/// How much of the file is searched before its memory is let go.
const WINDOW_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Page {
    pub traces: Vec<Range<usize>>,
    pub process_dumps: Vec<Range<usize>>,
    /// The text is a JavaScript string.
    pub is_escaped: bool,
}

impl Page {
    /// A part that the file's end cuts off reaches to that end.
    pub fn read(file: &Bytes) -> Self {
        let (mut page, mut from) = (Self::default(), 0);
        for _ in 0..MAX_BLOCKS {
            let Some(tag) = find(file, from, BLOCK) else { break };
            let Some(start) = find(file, tag, b">").map(|at| at + 1) else { break };
            from = find(file, start, BLOCK_END).unwrap_or(file.len());
            let block = &file[start..from];
            if block.trim_ascii_start().starts_with(b"PROCESS DUMP") {
                page.process_dumps.push(start..from);
            } else if form_of(block) == Some(Form::Plain) {
                page.traces.push(start..from);
            }
        }
        if page.traces.is_empty() {
            page.traces.extend(string(file));
            page.is_escaped = true;
        }
        page
    }
}

fn string(file: &Bytes) -> Option<Range<usize>> {
    let start = find(file, 0, STRING)? + STRING.len();
    // A backslash joins the line to the next.
    let start = start + usize::from(file.get(start) == Some(&b'\\'));
    let Some(end) = find(file, start, BLOCK_END) else { return Some(start..file.len()) };
    let text = file[start..end].trim_ascii_end();
    let text = text.strip_suffix(b"\";").unwrap_or(text);
    Some(start..start + text.strip_suffix(br"\n").unwrap_or(text).len())
}

fn find(file: &Bytes, from: usize, needle: &[u8]) -> Option<usize> {
    (from..file.len()).step_by(WINDOW_BYTES).find_map(|start| {
        let window = start..file.len().min(start + WINDOW_BYTES + needle.len());
        let found = memmem::find(&file[window.clone()], needle);
        file.release(window);
        Some(start + found?)
    })
}
