//! How much memory an object takes, which HPROF records only in part.

/// The layout of objects in the runtime that wrote the dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizes {
    /// Android records each class's true instance size. Like its heap graphs, these omit padding.
    Android,
    /// A JVM records only field values, so the rest is HotSpot's usual layout.
    HotSpot { header_bytes: u64, reference_bytes: u64 },
}

impl Sizes {
    pub const HOTSPOT_32: Self = Self::HotSpot { header_bytes: 8, reference_bytes: 4 };
    pub const HOTSPOT_COMPRESSED: Self = Self::HotSpot { header_bytes: 12, reference_bytes: 4 };
    pub const HOTSPOT_WIDE: Self = Self::HotSpot { header_bytes: 12, reference_bytes: 8 };

    pub fn reference_bytes(self) -> u64 {
        match self {
            Self::Android => 4,
            Self::HotSpot { reference_bytes, .. } => reference_bytes,
        }
    }

    /// `recorded` is the size that the file gives, and `field_bytes` the sum of the fields.
    pub fn instance(self, recorded: u64, field_bytes: u64) -> u64 {
        match self {
            Self::Android => recorded,
            Self::HotSpot { header_bytes, .. } => (header_bytes + field_bytes).next_multiple_of(8),
        }
    }

    /// Android lists a class object's header among its static fields.
    pub fn class_object(self, static_bytes: u64) -> u64 {
        self.instance(static_bytes, static_bytes)
    }

    pub fn array(self, element_bytes: u64, length: u64) -> u64 {
        const LENGTH_BYTES: u64 = 4;
        let (header_bytes, alignment) = match self {
            Self::Android => (8, 1),
            Self::HotSpot { header_bytes, .. } => (header_bytes, 8),
        };
        let start = (header_bytes + LENGTH_BYTES).next_multiple_of(element_bytes);
        (start + element_bytes * length).next_multiple_of(alignment)
    }
}

/// Finds whether a 64-bit JVM compressed its references, which the file does not say.
///
/// Ids are addresses and neighbours are mostly dumped in turn, so the distance from an array of
/// references to the next object is that array's size.
#[derive(Default)]
pub struct WidthPoll {
    last_array: Option<(u64, u64)>,
    lead_of_wide: i64,
}

impl WidthPoll {
    /// `references` is the object's length, if it is an array of them.
    pub fn see(&mut self, id: u64, references: Option<u64>) {
        if let Some((array_id, length)) = self.last_array {
            let fits = |sizes: Sizes| {
                i64::from(id.wrapping_sub(array_id) == sizes.array(sizes.reference_bytes(), length))
            };
            self.lead_of_wide += fits(Sizes::HOTSPOT_WIDE) - fits(Sizes::HOTSPOT_COMPRESSED);
        }
        self.last_array = references.map(|length| (id, length));
    }

    pub fn winner(&self) -> Sizes {
        if self.lead_of_wide > 0 { Sizes::HOTSPOT_WIDE } else { Sizes::HOTSPOT_COMPRESSED }
    }
}
