//! Where a process has code, and from which files.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// The place in the file that the first address shows.
    pub offset: u64,
    /// It is 0 for memory that is no file's.
    pub inode: u64,
    /// As the process sees it, or a name such as `[vdso]`.
    pub path: Arc<Path>,
}

impl Mapping {
    pub fn new(addresses: Range<u64>, offset: u64, inode: u64, path: &[u8]) -> Self {
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        Self { addresses, offset, inode, path: Path::new(OsStr::from_bytes(path)).into() }
    }

    /// Returns the mappings of code in the text of `/proc/PID/maps`.
    pub fn list(maps: &[u8]) -> impl Iterator<Item = Self> {
        maps.split(|&byte| byte == b'\n').filter_map(Self::of_line)
    }

    fn of_line(line: &[u8]) -> Option<Self> {
        let mut words = line.splitn(6, |&byte| byte == b' ');
        let mut word = || str::from_utf8(words.next()?).ok();
        let hexadecimal = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = word()?.split_once('-')?;
        word()?.contains('x').then_some(())?;
        let (offset, _device, inode) = (hexadecimal(word()?)?, word()?, word()?.parse().ok()?);
        let path = words.next().unwrap_or_default().trim_ascii_start();
        Some(Self::new(hexadecimal(start)?..hexadecimal(end)?, offset, inode, path))
    }
}

/// The mappings of one process, each with a value of type `T`. None overlaps another.
#[derive(Clone, Default)]
pub struct Mappings<T>(BTreeMap<u64, (Mapping, T)>);

impl<T: Clone + Default> Mappings<T> {
    /// The kernel's default limit is 65,530.
    const MAX_COUNT: usize = 1 << 17;

    /// The kernel does not report unmapping, so a new mapping takes the place of whatever it covers.
    pub fn add(&mut self, new: Mapping) {
        let Range { start, end } = new.addresses;
        if start >= end || self.0.len() >= Self::MAX_COUNT {
            return;
        }
        while let Some((&key, (last, _))) = self.0.range(..end).next_back()
            && last.addresses.end > start
            && let Some((old, value)) = self.0.remove(&key)
        {
            if old.addresses.end > end {
                let (addresses, offset) =
                    (end..old.addresses.end, old.offset.wrapping_add(end - key));
                self.0.insert(end, (Mapping { addresses, offset, ..old.clone() }, value.clone()));
            }
            if key < start {
                self.0.insert(key, (Mapping { addresses: key..start, ..old }, value));
            }
        }
        self.0.insert(start, (new, T::default()));
    }

    pub fn find(&mut self, address: u64) -> Option<&mut (Mapping, T)> {
        let (_, entry) = self.0.range_mut(..=address).next_back()?;
        entry.0.addresses.contains(&address).then_some(entry)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_code_is_listed_and_a_path_keeps_its_spaces() {
        let maps = b"1000-2000 r--p 00000000 fe:01 77    /a b\n2000-3000 r-xp 00001000 fe:01 77    /a b (deleted)\n\
                     7000-8000 rwxp 00000000 00:00 0 \n";
        let wanted = [
            Mapping::new(0x2000..0x3000, 0x1000, 77, b"/a b"),
            Mapping::new(0x7000..0x8000, 0, 0, b""),
        ];
        assert_eq!(Vec::from_iter(Mapping::list(maps)), wanted);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_address_shows_the_byte_of_the_last_mapping_over_it(
            list in prop::collection::vec((0..200u64, 0..60u64, 0..1000u64), 0..20),
        ) {
            let mut mappings = Mappings::<()>::default();
            for (inode, &(start, length, offset)) in (0..).zip(&list) {
                mappings.add(Mapping::new(start..start + length, offset, inode, b""));
            }
            for address in 0..260 {
                let last = list.iter().rposition(|&(start, length, _)| (start..start + length).contains(&address));
                let wanted = last.map(|at| (at as u64, list[at].2 + address - list[at].0));
                let found = mappings.find(address).map(|(it, ())| (it.inode, it.offset + address - it.addresses.start));
                prop_assert_eq!(found, wanted);
            }
        }
    }
}
