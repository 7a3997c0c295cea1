//! Writes trace.dat files. A test has trace-cmd read them.

use std::io::Write;

use flate2::write::ZlibEncoder;

use super::synthetic::{Format, HEADER_PAGE, PAGE_SIZE};

/// The idle task, which no report lists.
const CMDLINES: &[u8] = b"0 swapper\n";

pub fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A frame of stored blocks.
pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    let block = |bytes: &[u8]| [&int(bytes.len() << 3, 3), bytes].concat();
    let blocks: Vec<_> = bytes.chunks(1 << 16).flat_map(block).collect();
    [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38], &blocks[..], &[1, 0, 0]].concat()
}

fn int(value: usize, width: usize) -> Vec<u8> {
    (value as u64).to_le_bytes()[..width].to_vec()
}

fn sized(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&int(bytes.len(), width), bytes].concat()
}

fn start(version: &str) -> Vec<u8> {
    [b"\x17\x08\x44tracing", version.as_bytes(), b"\0\0\x08", &int(PAGE_SIZE, 4)].concat()
}

/// Headers, ftrace's formats, other formats, symbols, strings and thread names.
fn parts(formats: &[Format]) -> [Vec<u8>; 6] {
    let headers =
        [b"header_page\0", &sized(8, HEADER_PAGE.as_bytes())[..], b"header_event\0", &int(0, 8)];
    let group =
        |it: &Format| [it.group.as_bytes(), b"\0", &int(1, 4), &sized(8, &it.text)].concat();
    let groups: Vec<_> = formats.iter().map(group).collect();
    let groups = [int(groups.len(), 4), groups.concat()].concat();
    [headers.concat(), int(0, 4), groups, int(0, 4), int(0, 4), sized(8, CMDLINES)]
}

pub fn version_6(formats: &[Format], streams: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut file = [start("6"), parts(formats).concat(), int(streams.len(), 4)].concat();
    file.extend(b"options  \0\0\0flyrecord\0");
    let first = (file.len() + 16 * streams.len()).next_multiple_of(PAGE_SIZE);
    let mut offset = first;
    for len in streams.iter().map(|stream| stream.as_ref().len()) {
        file.extend([int(offset, 8), int(len, 8)].concat());
        offset += len;
    }
    file.resize(first, 0);
    streams.iter().for_each(|stream| file.extend_from_slice(stream.as_ref()));
    file
}

/// `codec` is `none`, `zlib` or `zstd`.
pub fn version_7(formats: &[Format], streams: &[Vec<u8>], codec: &str) -> Vec<u8> {
    let is_packed = codec != "none";
    let pack = |bytes: &[u8]| {
        let packed = if codec == "zlib" { zlib(bytes) } else { zstd(bytes) };
        [int(packed.len(), 4), int(bytes.len(), 4), packed].concat()
    };
    let section = |id, is_packed: bool, body: &[u8]| {
        [int(id, 2), int(is_packed.into(), 2), int(0, 4), sized(8, body)].concat()
    };
    let option = |id, data: &[u8]| [int(id, 2), sized(4, data)].concat();

    let mut file = [&start("7"), codec.as_bytes(), b"\0\0", &int(0, 8)].concat();
    let options_pointer = file.len() - 8;
    let mut options = option(8, &int(streams.len(), 4));
    for (id, part) in (16..).zip(parts(formats)) {
        options.extend(option(id, &int(file.len(), 8)));
        file.extend(section(id, is_packed, &if is_packed { pack(&part) } else { part }));
    }

    let mut buffer =
        [&int(file.len(), 8)[..], b"\0boot\0", &int(PAGE_SIZE, 4), &int(streams.len(), 4)].concat();
    let (data_start, mut data) = (file.len() + 16, Vec::new());
    for (cpu, stream) in streams.iter().enumerate() {
        let (count, pages) = if is_packed {
            let chunks: Vec<_> = stream.chunks(2 * PAGE_SIZE).map(pack).collect();
            (int(chunks.len(), 4), chunks.concat())
        } else {
            data.resize((data_start + data.len()).next_multiple_of(PAGE_SIZE) - data_start, 0);
            (Vec::new(), stream.clone())
        };
        buffer.extend([int(cpu, 4), int(data_start + data.len(), 8), int(pages.len(), 8)].concat());
        data.extend([count, pages].concat());
    }
    file.extend(section(3, is_packed, &data));

    options.extend([option(3, &buffer), option(0, &int(0, 8))].concat());
    let options_at = int(file.len(), 8);
    file[options_pointer..][..8].copy_from_slice(&options_at);
    file.extend(section(0, false, &options));
    file
}
