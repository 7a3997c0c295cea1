//! The text of `smaps` and `smaps_rollup`.

use std::sync::Arc;

use super::{Mapping, Usage};

/// This is as many mappings as a recording's packet may hold. The kernel's default limit is 65,530.
const MAX_MAPPINGS: usize = 1_000_000;
/// The kernel writes several hundred bytes for each mapping in `smaps`, and at least this many in
/// `maps`. Each parsed mapping takes memory. So beyond `FIRST_FEW_MAPPINGS`, a text may have only
/// one mapping for this many bytes.
const SHORTEST_HEADER: usize = 40;
const FIRST_FEW_MAPPINGS: usize = 4096;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SmapsError {
    #[error("line {0} is neither a mapping nor one of its `Key: value` lines")]
    Line(usize),
    #[error("line {0} is not a whole number of kB")]
    Value(usize),
    #[error("it has more than {MAX_MAPPINGS} mappings")]
    TooMany,
    #[error("it has more mappings than the kernel could write in so few bytes")]
    TooDense,
    #[error("it is cut off within its last mapping")]
    CutOff,
}

/// The mappings up to the first bad line, and what was wrong with it.
type Parsed = (Vec<Mapping>, Result<(), SmapsError>);

/// Whether the first line that isn't blank is a mapping's header.
pub fn is_smaps(text: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&text[..text.len().min(4096)]);
    let first = saved_lines(&start).map(str::trim).find(|line| !line.is_empty());
    first.is_some_and(|line| header(line, None).is_some())
}

/// Parses a file that someone has saved, which may have any kind of line end.
pub fn parse(text: &[u8]) -> Parsed {
    parse_lines(saved_lines(&String::from_utf8_lossy(text)), text.len())
}

/// The kernel gives every mapping the same figures. So if the last has fewer than all the others,
/// the file was cut off there, even if each of its lines can be read.
pub fn check_last_mapping(mappings: &[Mapping]) -> Result<(), SmapsError> {
    let mut counts = mappings.iter().map(|mapping| mapping.usage.figure_count());
    match (counts.next_back(), counts.min()) {
        (Some(last), Some(fewest)) if last < fewest => Err(SmapsError::CutOff),
        _ => Ok(()),
    }
}

/// Parses text that comes straight from the kernel, in which a carriage return is part of a file's
/// name.
pub fn parse_from_kernel(text: &[u8]) -> Parsed {
    parse_lines(String::from_utf8_lossy(text).lines(), text.len())
}

fn saved_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    // adb on Windows writes CR CR LF, which is one line end.
    lines.flat_map(|line| line.trim_end_matches('\r').split('\r'))
}

fn parse_lines<'a>(lines: impl Iterator<Item = &'a str>, text_bytes: usize) -> Parsed {
    let most = MAX_MAPPINGS.min(FIRST_FEW_MAPPINGS + text_bytes / SHORTEST_HEADER);
    let mut mappings = Vec::new();
    let mut lines = (1..).zip(lines.map(str::trim_start)).filter(|(_, line)| !line.is_empty());
    let end = lines.try_for_each(|(number, line)| {
        read_line(&mut mappings, number, line)?;
        if mappings.len() <= most {
            return Ok(());
        }
        mappings.pop();
        Err(if most == MAX_MAPPINGS { SmapsError::TooMany } else { SmapsError::TooDense })
    });
    (mappings, end)
}

fn read_line(mappings: &mut Vec<Mapping>, number: usize, line: &str) -> Result<(), SmapsError> {
    let Some((key, value)) = line.split_once(':').filter(|(key, _)| !key.contains('-')) else {
        let mapping = header(line, mappings.last()).ok_or(SmapsError::Line(number))?;
        mappings.push(mapping);
        return Ok(());
    };
    let usage = &mut mappings.last_mut().ok_or(SmapsError::Line(number))?.usage;
    let figure = match key {
        "Size" => &mut usage.size,
        "Rss" => &mut usage.rss,
        "Pss" => &mut usage.pss,
        "Private_Clean" => &mut usage.private_clean,
        "Private_Dirty" => &mut usage.private_dirty,
        "Shared_Clean" => &mut usage.shared_clean,
        "Shared_Dirty" => &mut usage.shared_dirty,
        "Swap" => &mut usage.swap,
        "SwapPss" => &mut usage.swap_pss,
        "Private_Hugetlb" | "Shared_Hugetlb" => &mut usage.hugetlb,
        _ => return Ok(()),
    };
    // The unit proves that the number was not cut short.
    let kb = value.trim().strip_suffix("kB").and_then(|kb| kb.trim_end().parse().ok());
    let kb: u64 = kb.ok_or(SmapsError::Value(number))?;
    let other_half = figure.filter(|_| key.ends_with("_Hugetlb")).unwrap_or(0);
    *figure = Some(kb.saturating_add(other_half));
    Ok(())
}

/// `START-END PERMS OFFSET DEVICE INODE NAME`, where the name is the rest of the line.
fn header(line: &str, previous: Option<&Mapping>) -> Option<Mapping> {
    let mut rest = line;
    let [range, permissions, _offset, device, inode] = [(); 5].map(|()| {
        let (word, after) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        rest = after.trim_start();
        word
    });
    let (start, end) = range.split_once('-')?;
    let start = u64::from_str_radix(start, 16).ok()?;
    u64::from_str_radix(end, 16).ok()?;
    (permissions.len() == 4 && device.contains(':') && inode.parse::<u64>().is_ok())
        .then_some(())?;
    let bits = [('r', 4), ('w', 2), ('x', 1), ('s', 128)];
    let protection = bits.iter().filter(|(c, _)| permissions.contains(*c)).map(|(_, b)| b).sum();
    let name = rest.trim_end();
    // A file's mappings come together, so they can share its name.
    let shared = previous.map(|mapping| &mapping.name).filter(|previous| ***previous == *name);
    Some(Mapping {
        start: Some(start),
        name: shared.cloned().unwrap_or_else(|| Arc::from(name)),
        protection: Some(protection),
        count: 1,
        usage: Usage::default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "1000-3000 rw-s 00000000 fe:01 77   /tmp/a b: c (deleted)\nName:  [anon:x-y]\n\
        Size: 8 kB\nRss: 4 kB\nNovel_Key: 3 parsecs\nVmFlags: rd wr\n\
        3000-4000 ---p 00000000 00:00 0 \nSize: 4 kB\n";

    #[test]
    fn names_are_the_rest_of_the_line_and_unknown_keys_are_ignored() {
        let (mappings, end) = parse(TEXT.as_bytes());
        assert_eq!(end, Ok(()));
        let names: Vec<_> = mappings.iter().map(|m| (&*m.name, m.protection)).collect();
        assert_eq!(names, [("/tmp/a b: c (deleted)", Some(134)), ("", Some(0))]);
        let total = Usage::total(&mappings);
        assert_eq!((total.size, total.rss, total.pss), (Some(12), Some(4), None));
    }

    #[test]
    fn files_as_users_save_them_read_like_clean_ones() {
        for ending in ["\r", "\r\n", "\r\r\n", "\n\n"] {
            let saved = format!("\u{feff}\n{}", TEXT.trim_end().replace('\n', ending));
            assert!(is_smaps(saved.as_bytes()));
            assert_eq!(parse(saved.as_bytes()), parse(TEXT.as_bytes()));
        }
    }

    #[test]
    fn a_name_from_the_kernel_may_hold_a_carriage_return() {
        let (mappings, end) = parse_from_kernel(TEXT.replace("a b", "a\rb").as_bytes());
        assert_eq!((&*mappings[0].name, end), ("/tmp/a\rb: c (deleted)", Ok(())));
    }

    #[test]
    fn a_number_cut_short_is_an_error() {
        let (mappings, end) = parse(format!("{TEXT}Rss: 12").as_bytes());
        assert_eq!((mappings[1].usage.rss, end), (None, Err(SmapsError::Value(9))));
    }
}
