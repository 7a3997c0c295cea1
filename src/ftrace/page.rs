//! Ring-buffer pages: a header, then records that each carry a time delta.

use super::u32_at;

const LENGTH_MASK: u32 = (1 << 27) - 1;
const EVENTS_LOST: u32 = 1 << 31;
const COUNT_STORED: u32 = 1 << 30;
/// An absolute stamp holds the low 59 bits of the time.
const STAMP_SPAN: u64 = 1 << 59;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPage {
    #[error("the page is shorter than its header says")]
    Header,
    #[error("a record runs past the page's data")]
    Record,
    /// Some Android kernels commit zeros after the last record. Nothing is missing.
    #[error("the page's data ends in zeros")]
    Zeros,
}

#[derive(Debug)]
pub struct Page<'a> {
    /// Up to the end of the committed data.
    bytes: &'a [u8],
    data_start: usize,
    pub ts: u64,
    /// Whether events were lost just before this page.
    pub follows_loss: bool,
    /// How many events were lost, if the page had room to store the count.
    pub lost: Option<u64>,
}

impl<'a> Page<'a> {
    /// `long` is the size of the kernel's `long`.
    pub fn new(page: &'a [u8], long: usize) -> Result<Self, BadPage> {
        let data_start = 8 + long;
        let commit = u32_at(page, 8);
        let end = data_start + (commit & LENGTH_MASK) as usize;
        let bytes = page.get(..end).ok_or(BadPage::Header)?;
        let little_endian = |bytes: &[u8]| bytes.iter().rfold(0, |n, &b| n << 8 | u64::from(b));
        let follows_loss = commit & EVENTS_LOST != 0;
        let stored = page.get(end..end + long).filter(|_| commit & COUNT_STORED != 0);
        let lost = stored.filter(|_| follows_loss).map(little_endian);
        Ok(Self { bytes, data_start, ts: little_endian(&bytes[..8]), follows_loss, lost })
    }

    /// Bytes up to the end of the data.
    pub fn used(&self) -> usize {
        self.bytes.len()
    }

    pub fn events(&self) -> Events<'a> {
        Events { rest: &self.bytes[self.data_start..], at: self.data_start, ts: self.ts }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageEvent<'a> {
    pub ts: u64,
    /// The offset of the payload within the page.
    pub offset: usize,
    pub payload: &'a [u8],
}

/// A place in a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Events<'a> {
    rest: &'a [u8],
    at: usize,
    ts: u64,
}

impl<'a> Events<'a> {
    /// The fast path for the next record. Returns the event and the position after it, if the
    /// record is an event whose header holds its length and which has the common fields. Nearly all
    /// records qualify.
    #[inline(always)]
    pub fn peek_short(self) -> Option<(PageEvent<'a>, Self)> {
        let (header, rest) = self.rest.split_first_chunk()?;
        let header = u32::from_le_bytes(*header);
        let words = header as usize & 31;
        if !(2..=28).contains(&words) {
            return None;
        }
        let (payload, rest) = rest.split_at_checked(words * 4)?;
        let (ts, offset) = (self.ts.wrapping_add(u64::from(header >> 5)), self.at + 4);
        Some((PageEvent { ts, offset, payload }, Self { rest, at: offset + payload.len(), ts }))
    }

    /// The next event of any kind.
    pub fn take(&mut self) -> Result<Option<PageEvent<'a>>, BadPage> {
        while !self.rest.is_empty() {
            let header = self.take_word()?;
            let (kind, delta) = (header as usize & 31, u64::from(header >> 5));
            if (1..=28).contains(&kind) {
                return self.take_payload(delta, kind * 4).map(Some);
            } else if header == 29 {
                break;
            }
            let argument = self.take_word();
            if header == 0 && argument.unwrap_or(0) == 0 {
                return Err(BadPage::Zeros);
            }
            let argument = argument?;
            let extended = (u64::from(argument) << 27) + delta;
            // The length includes the four bytes of the length word itself.
            let len = (argument as usize).checked_sub(4).ok_or(BadPage::Record);
            match kind {
                0 => return self.take_payload(delta, len?).map(Some),
                // A discarded event still moved the clock that later deltas count from.
                29 => _ = self.take_payload(delta, len?)?,
                30 => self.ts = self.ts.wrapping_add(extended),
                _ => self.ts = absolute(self.ts, extended),
            }
        }
        Ok(None)
    }

    /// Calls `visit` for each event. If there is an error, the events before it are still valid.
    pub fn each(mut self, mut visit: impl FnMut(PageEvent<'a>)) -> Result<(), BadPage> {
        while let Some(event) = self.take()? {
            visit(event);
        }
        Ok(())
    }

    fn take_word(&mut self) -> Result<u32, BadPage> {
        let (word, rest) = self.rest.split_first_chunk().ok_or(BadPage::Record)?;
        (self.rest, self.at) = (rest, self.at + 4);
        Ok(u32::from_le_bytes(*word))
    }

    fn take_payload(&mut self, delta: u64, len: usize) -> Result<PageEvent<'a>, BadPage> {
        let payload = self.rest.split_off(..len).ok_or(BadPage::Record)?;
        let event = PageEvent { ts: self.ts.wrapping_add(delta), offset: self.at, payload };
        (self.at, self.ts) = (self.at + len, event.ts);
        Ok(event)
    }
}

/// Restores the top five bits of an absolute stamp from the running time.
fn absolute(running: u64, stamp: u64) -> u64 {
    let top = running & !(STAMP_SPAN - 1);
    let ts = top | stamp;
    if top != 0 && ts < running { ts.wrapping_add(STAMP_SPAN) } else { ts }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(long: usize, ts: u64, flags: u32, words: &[u32]) -> Vec<u8> {
        let commit = i64::from((flags | (words.len() as u32 * 4)) as i32);
        let mut bytes = [&ts.to_le_bytes()[..], &commit.to_le_bytes()[..long]].concat();
        bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        bytes.extend(77u64.to_le_bytes());
        bytes
    }

    /// Whenever `peek_short` returns an event, it must agree with `take`.
    fn events(bytes: &[u8], long: usize) -> (Vec<(u64, usize)>, Result<(), BadPage>) {
        let (mut seen, mut events) = (Vec::new(), Page::new(bytes, long).unwrap().events());
        loop {
            let (short, taken) = (events.peek_short(), events.take());
            if let Some((event, after)) = short {
                assert_eq!((Ok(Some(event)), after), (taken, events));
            }
            match taken {
                Ok(Some(event)) => seen.push((event.ts, event.payload.len())),
                end => return (seen, end.map(drop)),
            }
        }
    }

    #[test]
    fn every_record_type_on_both_word_sizes() {
        let words = [
            &[5 << 5 | 1, 0xaa][..],
            &[3 << 5 | 30, 1],
            &[2 << 5, 12, 0xbb, 0xbb],
            &[10 << 5 | 29, 8, 0xcc],
            &[1, 0xdd],
            &[7 << 5 | 31, 2],
            &[1 << 5 | 1, 0xee],
            &[29, 1, 0xff],
        ]
        .concat();
        for long in [4, 8] {
            let extended = 100 + 5 + (1 << 27) + 3 + 2;
            let want = vec![(105, 4), (extended, 8), (extended + 10, 4), ((2 << 27) + 8, 4)];
            assert_eq!(events(&page(long, 100, 0, &words), long), (want, Ok(())));
        }
    }

    #[test]
    fn an_absolute_stamp_keeps_the_top_bits() {
        let bytes = page(8, 3 << 59 | 5, 0, &[9 << 5 | 31, 0, 1, 0]);
        assert_eq!(events(&bytes, 8).0, [(3 << 59 | 9, 4)]);
    }

    #[test]
    fn loss_is_flagged_with_or_without_a_count() {
        for long in [4, 8] {
            let lost = |flags| {
                let bytes = page(long, 0, flags, &[1, 0]);
                Page::new(&bytes, long).map(|page| (page.follows_loss, page.lost))
            };
            assert_eq!(lost(0), Ok((false, None)));
            assert_eq!(lost(EVENTS_LOST), Ok((true, None)));
            assert_eq!(lost(EVENTS_LOST | COUNT_STORED), Ok((true, Some(77))));
        }
    }

    #[test]
    fn events_before_damage_are_kept() {
        let good = vec![(0, 4)];
        assert_eq!(events(&page(8, 0, 0, &[1, 0, 0, 0]), 8), (good.clone(), Err(BadPage::Zeros)));
        assert_eq!(events(&page(8, 0, 0, &[1, 0, 9, 0]), 8), (good, Err(BadPage::Record)));
        assert_eq!(Page::new(&page(8, 0, 4000, &[]), 8).unwrap_err(), BadPage::Header);
    }
}
