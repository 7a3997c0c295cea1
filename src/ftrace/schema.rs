//! Where an event's fields lie in its payload, and how to read them.

use std::borrow::Cow;
use std::sync::Arc;

use super::Symbols;
use super::tables::KernelStrings;

/// One layout of one event.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub group: String,
    pub name: String,
    /// Without the `common_` fields.
    pub fields: Vec<Field>,
    /// Offset of `common_pid`.
    pub tid_offset: Option<u32>,
    /// Offset of `common_flags`.
    pub flags_offset: Option<u32>,
    /// Empty where the source did not keep it.
    pub print_fmt: String,
    /// Bytes in the kernel's `long`, 4 or 8, where the source keeps the kernel's sizes.
    pub long: Option<u8>,
    pub strings: Arc<KernelStrings>,
    pub symbols: Arc<Symbols>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub offset: u32,
    pub size: u32,
    pub signed: bool,
    pub place: Place,
    pub kind: Kind,
}

/// How a field's bytes are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Fixed,
    /// The low bytes of a register, which the kernel saved whole.
    Register,
    /// From its offset to the end of the record.
    Tail,
    /// A list whose number of items is the 32-bit value at this offset.
    Counted(u32),
    /// `__data_loc`: 16 bits of offset from the payload's start, then 16 of length.
    DataLoc,
    /// `__rel_loc`: the same, counted from the end of the field.
    RelLoc,
    /// 32 bits of offset and 32 of length, in payloads that we lay out ourselves.
    Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    /// An integer that reads best in hexadecimal.
    Address,
    /// A lone `char`, which often holds a letter.
    Char,
    Text,
    /// A kernel address, to look up in `printk_formats`.
    TextPointer,
    /// Integers of this many bytes each.
    List(u8),
    /// Strings: an array of `__data_loc`s, or a span in which each ends with a NUL.
    TextList,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    Int(i128),
    Text(Cow<'a, [u8]>),
    List { bytes: &'a [u8], width: u8, signed: bool },
    Texts(Vec<&'a [u8]>),
}

/// A thread name as the kernel stores it, cheap to copy and compare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Comm(pub [u8; 16]);

impl Comm {
    pub fn new(text: &[u8]) -> Self {
        let mut comm = Self::default();
        let len = text.len().min(16);
        comm.0[..len].copy_from_slice(&text[..len]);
        comm
    }

    pub fn bytes(&self) -> &[u8] {
        until_nul(&self.0)
    }
}

impl Schema {
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.group, self.name)
    }

    pub fn long_bytes(&self) -> u8 {
        self.long.unwrap_or(8)
    }

    pub fn is_system_call_entry(&self) -> bool {
        self.group == "syscalls" && self.name.starts_with("sys_enter_")
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The first of these fields that exists and is an integer.
    pub fn int(&self, names: &[&str]) -> Option<Field> {
        names.iter().filter_map(|name| self.field(name)).find(|field| field.is_int()).cloned()
    }

    /// The first of these fields that exists and is text held in the record.
    pub fn text(&self, names: &[&str]) -> Option<Field> {
        names.iter().filter_map(|name| self.field(name)).find(|f| f.kind == Kind::Text).cloned()
    }

    /// The offset of an integer field that [`u32_at`] can read.
    pub fn word(&self, name: &str) -> Option<u32> {
        self.int(&[name]).filter(|field| field.size >= 4).map(|field| field.offset)
    }

    /// The shortest payload that holds every field. Stack traces are declared longer than they
    /// are written, so lists don't count.
    pub fn min_len(&self) -> u32 {
        let whole = |f: &&Field| f.place != Place::Fixed || !matches!(f.kind, Kind::List(_));
        let ends = self.fields.iter().filter(whole).map(|field| field.offset + field.size);
        ends.chain(self.tid_offset.map(|offset| offset + 4)).max().unwrap_or(0)
    }

    /// The constant string at a kernel address, or else the address.
    pub fn string_at(&self, address: u64) -> Cow<'_, [u8]> {
        match self.strings.get(&address) {
            Some(text) => Cow::Borrowed(text),
            None => format!("{address:#x}").into_bytes().into(),
        }
    }

    pub fn value<'a>(&'a self, field: &Field, payload: &'a [u8]) -> Value<'a> {
        match field.kind {
            Kind::Int | Kind::Address | Kind::Char if field.signed => {
                Value::Int(i128::from(field.bits(payload) as i64))
            }
            Kind::Int | Kind::Address | Kind::Char => Value::Int(i128::from(field.bits(payload))),
            Kind::Text => Value::Text(field.text(payload).into()),
            Kind::TextPointer => Value::Text(self.string_at(field.bits(payload))),
            Kind::TextList => Value::Texts(field.texts(payload)),
            Kind::List(width) => {
                Value::List { bytes: field.bytes(payload), width, signed: field.signed }
            }
        }
    }
}

impl Field {
    pub fn is_int(&self) -> bool {
        matches!(self.kind, Kind::Int | Kind::Address | Kind::Char)
    }

    /// An integer field, sign-extended to 64 bits if it is signed.
    #[inline]
    pub fn bits(&self, payload: &[u8]) -> u64 {
        let start = self.offset as usize;
        widen(payload.get(start..start + self.size as usize).unwrap_or(&[]), self.signed)
    }

    /// Returns the field's bytes. Any part that lies outside the payload is left off.
    #[inline]
    pub fn bytes<'a>(&self, payload: &'a [u8]) -> &'a [u8] {
        let word = || u32_at(payload, self.offset);
        let (start, len) = match self.place {
            Place::Fixed | Place::Register => (self.offset, self.size),
            Place::Counted(at) => {
                let width = if let Kind::List(width) = self.kind { width } else { 1 };
                (self.offset, u32_at(payload, at).saturating_mul(width.into()))
            }
            Place::Tail => (self.offset, u32::MAX),
            Place::DataLoc => (word() & 0xffff, word() >> 16),
            Place::RelLoc => (self.offset + 4 + (word() & 0xffff), word() >> 16),
            Place::Span => (word(), u32_at(payload, self.offset + 4)),
        };
        let rest = payload.get(start as usize..).unwrap_or(&[]);
        &rest[..rest.len().min(len as usize)]
    }

    #[inline]
    pub fn text<'a>(&self, payload: &'a [u8]) -> &'a [u8] {
        until_nul(self.bytes(payload))
    }

    fn texts<'a>(&self, payload: &'a [u8]) -> Vec<&'a [u8]> {
        if self.place == Place::Span {
            return self.bytes(payload).split_inclusive(|&byte| byte == 0).map(until_nul).collect();
        }
        // Strings that overlap could otherwise make a small event huge.
        let mut room = payload.len();
        let text = |index| {
            let location = u32_at(payload, self.offset + 4 * index) as usize;
            let rest = payload.get(location & 0xffff..).unwrap_or_default();
            let text = until_nul(&rest[..rest.len().min(location >> 16).min(room)]);
            room -= text.len();
            text
        };
        (0..self.size / 4).map(text).collect()
    }

    #[inline(always)]
    pub fn comm(&self, payload: &[u8]) -> Comm {
        if self.place == Place::Fixed
            && self.size == 16
            && let Some(bytes) = payload.get(self.offset as usize..).and_then(<[u8]>::first_chunk)
        {
            return Comm(*bytes);
        }
        self.comm_from_text(payload)
    }

    #[inline(never)]
    fn comm_from_text(&self, payload: &[u8]) -> Comm {
        Comm::new(self.text(payload))
    }
}

impl<'a> Value<'a> {
    /// The integers of a list.
    pub fn items(&self) -> impl Iterator<Item = i128> + use<'a> {
        let (bytes, width, signed) = match *self {
            Value::List { bytes, width, signed } => (bytes, usize::from(width), signed),
            _ => (&[][..], 1, false),
        };
        bytes.chunks_exact(width).map(move |item| match widen(item, signed) {
            bits if signed => i128::from(bits as i64),
            bits => i128::from(bits),
        })
    }
}

/// The low 32 bits of a little-endian integer of four or more bytes.
#[inline(always)]
pub fn u32_at(payload: &[u8], offset: u32) -> u32 {
    let bytes = payload.get(offset as usize..offset as usize + 4);
    bytes.and_then(|bytes| bytes.try_into().ok()).map_or(0, u32::from_le_bytes)
}

#[inline]
pub(super) fn widen(bytes: &[u8], signed: bool) -> u64 {
    let (bits, unused) = match *bytes {
        [a] => (u64::from(a), 56),
        [a, b] => (u64::from(u16::from_le_bytes([a, b])), 48),
        [a, b, c, d] => (u64::from(u32::from_le_bytes([a, b, c, d])), 32),
        _ => (bytes.first_chunk().copied().map_or(0, u64::from_le_bytes), 0),
    };
    if signed { ((bits << unused) as i64 >> unused) as u64 } else { bits }
}

#[inline]
pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
