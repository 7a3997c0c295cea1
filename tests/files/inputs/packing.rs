//! Packs files as gzip, zip and atrace do.

use std::io::Write;

use flate2::write::{DeflateEncoder, GzEncoder};
use flate2::{Compression, Crc};

use super::targets::SMAPS_TEXT;
use super::text::{KERNEL_TEXT, REPORT_TEXT, new_page};
use super::trace_dat::zlib;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// `line_end` is what terminals have made of each line feed.
pub fn atrace(text: &[u8], line_end: &str) -> Vec<u8> {
    let whole = [b"capturing trace... done\nTRACE:\n", &zlib(text)[..]].concat();
    Vec::from_iter(whole.split(|&byte| byte == b'\n')).join(line_end.as_bytes())
}

/// Short files are stored, and the rest deflated.
pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let short = |value: usize| (value as u16).to_le_bytes();
    let long = |value: usize| (value as u32).to_le_bytes();
    let (mut archive, mut directory) = (Vec::new(), Vec::new());
    for &(name, bytes) in files {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        let (method, packed) =
            if bytes.len() < 1000 { (0, bytes.to_vec()) } else { (8, encoder.finish().unwrap()) };
        let mut crc = Crc::new();
        crc.update(bytes);
        let sizes = [crc.sum() as usize, packed.len(), bytes.len()].map(long).concat();
        let version_to_date = [20, 0, method, 0, 0x21].map(short).concat();
        let common = [&version_to_date[..], &sizes, &short(name.len()), &short(0)].concat();
        let (place, name) = (long(archive.len()), name.as_bytes());
        directory.extend([b"PK\x01\x02\x14\0", &common[..], &[0; 10], &place, name].concat());
        archive.extend([b"PK\x03\x04", &common[..], name, &packed].concat());
    }
    let counts = [0, 0, files.len(), files.len()].map(short).concat();
    let place = [directory.len(), archive.len()].map(long).concat();
    [&archive[..], &directory, b"PK\x05\x06", &counts, &place, &short(0)].concat()
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let text = KERNEL_TEXT.as_bytes();
    vec![
        gzip(text),
        atrace(text, "\n"),
        atrace(text, "\r\r\n"),
        [gzip(text), vec![0; 8], gzip(text), b"stray".into()].concat(),
        serde_json::json!({"systemTraceEvents": KERNEL_TEXT, "traceEvents": [{}]})
            .to_string()
            .into(),
        utf16(REPORT_TEXT),
        zip(&[("notes.txt", b"notes"), ("a/smaps", SMAPS_TEXT.as_bytes())]),
        zip(&[("trace.html", new_page(KERNEL_TEXT).as_bytes())]),
        gzip(&zip(&[("systrace.txt", &atrace(text, "\n"))])),
    ]
}
