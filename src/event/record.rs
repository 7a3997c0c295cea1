//! An event as the bytes that the kernel wrote, and the memory that holds those.

/// The kernel's own largest `NR_CPUS`.
pub const MAX_CPUS: usize = 8192;
/// The thread of an event whose source doesn't say.
pub const NO_TID: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub ts: u64,
    pub offset: u32,
    pub len: u32,
    pub tid: i32,
    pub cpu: u16,
    pub schema: u16,
}

impl Record {
    /// Returns a placeholder record with no thread, for a sample that comes from a side event.
    pub fn placeholder(ts: u64) -> Self {
        Self { ts, offset: 0, len: 0, tid: NO_TID, cpu: 0, schema: 0 }
    }
}

/// Bytes that are added at the end. Cleared space is reused without being zeroed again, so the
/// kernel can copy pages straight in.
#[derive(Debug, Default)]
pub struct Arena {
    bytes: Vec<u8>,
    used: usize,
}

impl Clone for Arena {
    fn clone(&self) -> Self {
        Self { bytes: self.bytes[..self.used].to_vec(), used: self.used }
    }
}

impl Arena {
    pub fn used(&self) -> usize {
        self.used
    }

    pub fn shrink_to_fit(&mut self) {
        self.bytes.truncate(self.used);
        self.bytes.shrink_to_fit();
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.used]
    }

    pub fn clear(&mut self) {
        self.used = 0;
    }

    /// Room at the end, with arbitrary contents, that `commit` makes part of the arena.
    #[inline]
    pub fn spare(&mut self, len: usize) -> &mut [u8] {
        if self.bytes.len() < self.used + len {
            self.bytes.resize((self.used + len).next_multiple_of(4096), 0);
        }
        &mut self.bytes[self.used..self.used + len]
    }

    /// Returns the offset of the bytes committed.
    #[inline]
    pub fn commit(&mut self, len: usize) -> u32 {
        self.used += len;
        (self.used - len) as u32
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> u32 {
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.commit(bytes.len())
    }

    #[inline(always)]
    pub fn get(&self, record: &Record) -> &[u8] {
        &self.bytes[record.offset as usize..record.offset as usize + record.len as usize]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, record: &Record) -> &mut [u8] {
        &mut self.bytes[record.offset as usize..record.offset as usize + record.len as usize]
    }
}
