//! The text of `smaps` and `smaps_rollup`.

use std::sync::Arc;

use super::{Mapping, Usage};

/// As many as a recording's packet may hold. The kernel's default limit is 65,530.
const MAX_MAPPINGS: usize = 1_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SmapsError {
    #[error("line {0} is neither a mapping nor one of its `Key: value` lines")]
    Line(usize),
    #[error("line {0} is not a whole number of kB")]
    Value(usize),
    #[error("it has more than {MAX_MAPPINGS} mappings")]
    TooMany,
}

/// Whether the first line that isn't blank is a mapping's header.
pub fn is_smaps(text: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&text[..text.len().min(4096)]);
    lines(&start).next().is_some_and(|(_, line)| header(line, None).is_some())
}

/// The mappings up to the first bad line, and what was wrong with it.
pub fn parse(text: &[u8]) -> (Vec<Mapping>, Result<(), SmapsError>) {
    let mut mappings = Vec::new();
    let text = String::from_utf8_lossy(text);
    let end = lines(&text).try_for_each(|(number, line)| read_line(&mut mappings, number, line));
    (mappings, end)
}

fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    // adb on Windows writes CR CR LF.
    let trimmed = lines.map(|line| line.trim_start().trim_end_matches('\r'));
    (1..).zip(trimmed).filter(|(_, line)| !line.is_empty())
}

fn read_line(mappings: &mut Vec<Mapping>, number: usize, line: &str) -> Result<(), SmapsError> {
    let Some((key, value)) = line.split_once(':').filter(|(key, _)| !key.contains('-')) else {
        if mappings.len() == MAX_MAPPINGS {
            return Err(SmapsError::TooMany);
        }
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
        _ => return Ok(()),
    };
    // The unit proves that the number was not cut short.
    let kb = value.trim().strip_suffix("kB").and_then(|kb| kb.trim_end().parse().ok());
    *figure = Some(kb.ok_or(SmapsError::Value(number))?);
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
        for ending in ["\r\n", "\r\r\n", "\n\n"] {
            let saved = format!("\u{feff}\n{}", TEXT.trim_end().replace('\n', ending));
            assert!(is_smaps(saved.as_bytes()));
            assert_eq!(parse(saved.as_bytes()), parse(TEXT.as_bytes()));
        }
    }

    #[test]
    fn a_number_cut_short_is_an_error() {
        let (mappings, end) = parse(format!("{TEXT}Rss: 12").as_bytes());
        assert_eq!((mappings[1].usage.rss, end), (None, Err(SmapsError::Value(9))));
    }
}
