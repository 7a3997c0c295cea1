//! Lays out events and ring-buffer pages as a kernel would, without tracetop's own parsers.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::tools::files_under;

pub const PAGE_SIZE: usize = 4096;
pub const HEADER_PAGE: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;
\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;
\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;
\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;
";
/// Less the page's header, and room for a count of lost events.
const PAGE_ROOM: usize = PAGE_SIZE - 16 - 8;
const COUNTED_LOSS: u64 = 0xffff_ffff_c000_0000;

#[derive(Clone)]
pub struct Format {
    pub group: String,
    pub name: String,
    pub text: Vec<u8>,
    pub fields: Vec<Slot>,
}

#[derive(Clone)]
pub struct Slot {
    pub name: String,
    pub is_text: bool,
    is_located: bool,
    offset: usize,
    size: usize,
}

#[derive(Clone, Default)]
struct Page {
    ts: u64,
    last_ts: u64,
    lost: Option<u64>,
    data: Vec<u8>,
}

/// An event's id is its place in `formats`, plus one.
#[derive(Clone, Default)]
pub struct Trace {
    pub formats: Vec<Format>,
    pages: Vec<Vec<Page>>,
}

/// The files in `formats/`, as `group/name/file`.
pub fn known_layouts() -> Vec<String> {
    let folder = crate::in_project("formats");
    let name = |path: PathBuf| path.strip_prefix(&folder).unwrap().display().to_string();
    files_under(&folder).into_iter().map(name).collect()
}

pub fn layout_text(layout: &str) -> String {
    fs::read_to_string(crate::in_project("formats").join(layout)).unwrap()
}

/// A format file whose fields, each a declaration and a size, follow one another.
pub fn format_text(name: &str, fields: &[(&str, usize)]) -> String {
    let mut text = format!("name: {name}\nID: 1\nformat:\n");
    let common = [
        ("unsigned short common_type", 2),
        ("unsigned char common_flags", 1),
        ("unsigned char common_preempt_count", 1),
        ("int common_pid", 4),
    ];
    let mut offset = 0;
    for (index, (declaration, size)) in common.iter().chain(fields).enumerate() {
        let signed = u8::from(declaration.starts_with("int ") || declaration.starts_with("s64 "));
        text +=
            &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n");
        text += if index + 1 == common.len() { "\n" } else { "" };
        offset += size;
    }
    text + "\nprint fmt: \"\"\n"
}

fn slot(line: &str) -> Option<Slot> {
    let parts: Vec<_> = line.trim().strip_prefix("field:")?.split(';').collect();
    let number = |index: usize| parts[index].split_once(':')?.1.parse().ok();
    let name = parts[0].rsplit([' ', '*']).next()?.split('[').next()?.to_owned();
    let is_text = parts[0].contains("char") && (parts[0].contains('[') || number(2)? == 0);
    let is_located = parts[0].contains("__data_loc");
    Some(Slot { name, is_text, is_located, offset: number(1)?, size: number(2)? })
}

impl Trace {
    /// Adds a file from `formats/`, and returns its event's id.
    pub fn layout(&mut self, layout: &str) -> u16 {
        self.format(layout.split('/').next().unwrap(), &layout_text(layout))
    }

    pub fn format(&mut self, group: &str, text: &str) -> u16 {
        let id = self.formats.len() + 1;
        let line_of = |key| text.lines().find(|line| line.starts_with(key)).unwrap();
        let fields = text.lines().filter_map(slot).filter(|it| !it.name.starts_with("common_"));
        self.formats.push(Format {
            group: group.into(),
            name: line_of("name: ")["name: ".len()..].into(),
            text: text.replacen(line_of("ID: "), &format!("ID: {id}"), 1).into(),
            fields: fields.collect(),
        });
        id as u16
    }

    /// `values` is an object of numbers and strings. Fields that it leaves out are zero.
    pub fn event(&mut self, id: u16, (cpu, ts, tid): (usize, u64, i32), values: Value) {
        let payload = self.payload(id, tid, &values);
        self.record(cpu, ts, &payload);
    }

    pub fn payload(&self, id: u16, tid: i32, values: &Value) -> Vec<u8> {
        let fields = &self.formats[usize::from(id) - 1].fields;
        let mut payload = [&id.to_le_bytes()[..], &[0, 0], &tid.to_le_bytes()].concat();
        payload.resize(fields.iter().map(|it| it.offset + it.size).fold(8, usize::max), 0);
        for (name, value) in values.as_object().unwrap() {
            let field = fields.iter().find(|field| field.name == *name).expect(name);
            let mut bytes = match value.as_str() {
                Some(text) => [text.as_bytes(), &[0]].concat(),
                None => value.as_number().unwrap().as_i128().unwrap().to_le_bytes().into(),
            };
            if field.is_located || field.size == 0 {
                let location = (bytes.len() << 16 | payload.len()) as u32;
                payload.extend(std::mem::replace(&mut bytes, location.to_le_bytes().into()));
            }
            bytes.resize(field.size, 0);
            payload[field.offset..][..field.size].copy_from_slice(&bytes);
        }
        payload
    }

    pub fn record(&mut self, cpu: usize, ts: u64, payload: &[u8]) {
        let len = payload.len().next_multiple_of(4).max(4);
        let pages = self.pages_of(cpu);
        let has_room =
            |page: &Page| page.data.len() + 8 + len <= PAGE_ROOM && ts - page.last_ts < 1 << 27;
        if !pages.last().is_some_and(has_room) {
            pages.push(Page { ts, last_ts: ts, ..Page::default() });
        }
        let page = pages.last_mut().unwrap();
        let delta = ((ts - std::mem::replace(&mut page.last_ts, ts)) << 5) as u32;
        let head =
            if len <= 112 { vec![delta | (len as u32 / 4)] } else { vec![delta, len as u32 + 4] };
        page.data.extend(head.into_iter().flat_map(u32::to_le_bytes));
        page.data.extend(payload);
        page.data.resize(page.data.len() + len - payload.len(), 0);
    }

    /// Events were lost between the CPU's last one and `until`.
    pub fn lose(&mut self, cpu: usize, until: u64, events: u64) {
        let page = Page { ts: until, last_ts: until, lost: Some(events), data: Vec::new() };
        self.pages_of(cpu).push(page);
    }

    fn pages_of(&mut self, cpu: usize) -> &mut Vec<Page> {
        self.pages.resize(self.pages.len().max(cpu + 1), Vec::new());
        &mut self.pages[cpu]
    }

    /// What each CPU's `trace_pipe_raw` gives.
    pub fn streams(&self) -> Vec<Vec<u8>> {
        let bytes = |page: &Page| {
            let commit = page.data.len() as u64 | page.lost.map_or(0, |_| COUNTED_LOSS);
            let [ts, commit, lost] =
                [page.ts, commit, page.lost.unwrap_or(0)].map(u64::to_le_bytes);
            let mut bytes = [&ts[..], &commit, &page.data, &lost].concat();
            bytes.resize(PAGE_SIZE, 0);
            bytes
        };
        self.pages
            .iter()
            .map(|pages| pages.iter().map(bytes).collect::<Vec<_>>().concat())
            .collect()
    }
}
