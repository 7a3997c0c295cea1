//! The names that a runtime gives to the code that it generates, in `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::event::MAX_NAME_BYTES;

#[derive(Default)]
pub struct JitMap {
    text: Vec<u8>,
    /// By start, each function's end and the place of its name in the text. None overlaps another.
    functions: BTreeMap<u64, (u64, Range<usize>)>,
}

impl JitMap {
    /// A line is a start and a size in hexadecimal, and a name. A runtime uses its memory again, so a
    /// later line takes the place of those that it overlaps. A last line that has no end yet is left out.
    pub fn new(text: Vec<u8>) -> Self {
        let mut functions = BTreeMap::<u64, (u64, Range<usize>)>::new();
        let mut line_start = 0;
        for line_end in memchr::memchr_iter(b'\n', &text) {
            let line = text[line_start..line_end].trim_ascii_end();
            if let Some((code, name_len)) = parse_line(line) {
                while let Some((&earlier, (end, _))) = functions.range(..code.end).next_back()
                    && *end > code.start
                {
                    functions.remove(&earlier);
                }
                let name = line_start + line.len() - name_len;
                functions.insert(code.start, (code.end, name..name + name_len.min(MAX_NAME_BYTES)));
            }
            line_start = line_end + 1;
        }
        Self { text, functions }
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + 48 * self.functions.len()
    }

    pub fn find(&self, address: u64) -> Option<String> {
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then(|| String::from_utf8_lossy(&self.text[name.clone()]).into())
    }
}

/// Returns where the code lies, and the length of the name that ends the line.
fn parse_line(line: &[u8]) -> Option<(Range<u64>, usize)> {
    let mut words = line.splitn(3, |&byte| byte == b' ');
    let mut number = || {
        let word = str::from_utf8(words.next()?).ok()?;
        u64::from_str_radix(word.strip_prefix("0x").unwrap_or(word), 16).ok()
    };
    let (start, size) = (number()?, number().filter(|&size| size > 0)?);
    Some((start..start.checked_add(size)?, words.next()?.trim_ascii_start().len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn both_forms_of_line_are_read_and_an_unfinished_one_is_not() {
        let text =
            "10 8 JS:*parse /a b.js:1\r\n0x0020 0x0004 int Shop.price(int)\nnonsense\n30 4 hal";
        let map = JitMap::new(text.into());
        let names = [0x17, 0x18, 0x20, 0x30].map(|address| map.find(address).unwrap_or_default());
        assert_eq!(names, ["JS:*parse /a b.js:1", "", "int Shop.price(int)", ""]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_address_has_the_name_of_a_line_that_no_later_line_overlaps(
            lines in prop::collection::vec((0..200u64, 1..30u64), 0..30),
        ) {
            let line = |(index, (start, size))| format!("{start:x} {size:x} f{index}\n");
            let map = JitMap::new(String::from_iter(lines.iter().copied().enumerate().map(line)).into());
            for address in 0..240 {
                let last = lines.iter().rposition(|&(start, size)| (start..start + size).contains(&address));
                let stands = |&index: &usize| {
                    let (start, size) = lines[index];
                    lines[index + 1..].iter().all(|&(other, len)| other + len <= start || start + size <= other)
                };
                prop_assert_eq!(map.find(address), last.filter(stands).map(|index| format!("f{index}")));
            }
        }
    }
}
