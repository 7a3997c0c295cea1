//! How a runtime lays objects out in memory, which HPROF records only in part.

use super::cursor::ValueType;
use crate::event::heap::ClassIndex;

/// What a class's objects are made of. With a layout and an object's length, it gives a size.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Instance {
        fields: Fields,
        /// The size that the file gives, which only Android means as the size in memory.
        recorded_bytes: u64,
        /// The nearest class in its lineage with fields or padding that the file leaves out.
        hidden_fields_from: Option<ClassIndex>,
    },
    /// The file does not describe the class. An object's length is that of its values, in bytes.
    Undescribed,
    Array(ValueType),
    /// The object that stands for a class, and holds its static fields.
    ClassObject(Fields),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Fields {
    primitive_bytes: u64,
    widest_primitive: u64,
    references: u64,
}

impl Fields {
    pub fn add(&mut self, value_type: ValueType) {
        match value_type {
            ValueType::Reference => self.references += 1,
            ValueType::Primitive(primitive) => {
                self.primitive_bytes += primitive.bytes;
                self.widest_primitive = self.widest_primitive.max(primitive.bytes);
            }
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            primitive_bytes: self.primitive_bytes + other.primitive_bytes,
            widest_primitive: self.widest_primitive.max(other.widest_primitive),
            references: self.references + other.references,
        }
    }

    pub fn bytes(self, reference_bytes: u64) -> u64 {
        self.primitive_bytes + self.references * reference_bytes
    }
}

/// Like Android's heap graphs, this omits padding.
pub fn android_size(shape: Shape, length: u64) -> u64 {
    const REFERENCE_BYTES: u64 = 4;
    const ARRAY_HEADER_BYTES: u64 = 12;
    match shape {
        Shape::Instance { recorded_bytes, .. } => recorded_bytes,
        Shape::Undescribed => length,
        Shape::Array(element) => {
            let element_bytes = element.bytes(REFERENCE_BYTES);
            ARRAY_HEADER_BYTES.next_multiple_of(element_bytes) + element_bytes * length
        }
        // Android lists a class object's header among its static fields.
        Shape::ClassObject(statics) => statics.bytes(REFERENCE_BYTES),
    }
}

/// One of the layouts that HotSpot's version and options choose between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HotSpot {
    pub header_bytes: u64,
    /// The size of an array's header, including its length field.
    array_header_bytes: u64,
    pub reference_bytes: u64,
    pub alignment: u64,
}

impl HotSpot {
    pub const USUAL_ALIGNMENT: u64 = 8;
    pub const MAX_ALIGNMENT: u64 = 256;

    /// Every layout of a JVM whose addresses take `id_bytes`, with the usual one first.
    pub fn all(id_bytes: u64, alignment: u64) -> Vec<Self> {
        const COMPRESSED_CLASS_POINTERS: (u64, u64) = (12, 16);
        const WIDE_CLASS_POINTERS: (u64, u64) = (16, 24);
        /// Newer JVMs no longer start an array's elements at a whole word.
        const WIDE_CLASS_POINTERS_UNPADDED: (u64, u64) = (16, 20);
        /// A 32-bit JVM's, and those of `UseCompactObjectHeaders`.
        const SMALL_HEADERS: (u64, u64) = (8, 12);
        let layout = |(header_bytes, array_header_bytes), reference_bytes| Self {
            header_bytes,
            array_header_bytes,
            reference_bytes,
            alignment,
        };
        if id_bytes == 4 {
            return vec![layout(SMALL_HEADERS, 4)];
        }
        let headers = [
            COMPRESSED_CLASS_POINTERS,
            WIDE_CLASS_POINTERS,
            WIDE_CLASS_POINTERS_UNPADDED,
            SMALL_HEADERS,
        ];
        headers.into_iter().flat_map(|headers| [layout(headers, 4), layout(headers, 8)]).collect()
    }

    pub fn usual(id_bytes: u64) -> Self {
        Self::all(id_bytes, Self::USUAL_ALIGNMENT)[0]
    }

    /// Returns an object's size, assuming that its fields are packed and that none is hidden.
    pub fn size(self, shape: Shape, length: u64) -> u64 {
        let unaligned = match shape {
            Shape::Instance { fields, .. } | Shape::ClassObject(fields) => {
                self.header_bytes + fields.bytes(self.reference_bytes)
            }
            Shape::Undescribed => self.header_bytes + length,
            Shape::Array(element) => {
                let element_bytes = element.bytes(self.reference_bytes);
                self.array_header_bytes.next_multiple_of(element_bytes) + element_bytes * length
            }
        };
        self.align(unaligned)
    }

    /// Returns the bytes that static fields add to a class object. References come first, and any
    /// alignment hole after them stays unused.
    pub fn static_bytes(self, statics: Fields) -> u64 {
        let references = statics.references * self.reference_bytes;
        let start = references.next_multiple_of(statics.widest_primitive.max(1));
        self.align(start + statics.primitive_bytes)
    }

    pub fn align(self, bytes: u64) -> u64 {
        bytes.next_multiple_of(self.alignment)
    }
}

/// Whether HotSpot injects fields into this class, or pads it because it is `@Contended`.
pub fn has_hidden_fields(class_name: &str) -> bool {
    const IN_JAVA_LANG: [&str; 11] = [
        "Class",
        "ClassLoader",
        "InternalError",
        "Module",
        "StackFrameInfo",
        "Thread",
        "VirtualThread",
        "invoke.CallSite",
        "invoke.MemberName",
        "invoke.MethodHandleNatives$CallSiteContext",
        "invoke.ResolvedMethodName",
    ];
    const IN_CONCURRENT: [&str; 7] = [
        "ConcurrentHashMap$CounterCell",
        "Exchanger$Node",
        "Exchanger$Slot",
        "ForkJoinPool",
        "ForkJoinPool$WorkQueue",
        "SubmissionPublisher$BufferedSubscription",
        "atomic.Striped64$Cell",
    ];
    let is_among = |package, names: &[&str]| {
        class_name.strip_prefix(package).is_some_and(|name| names.contains(&name))
    };
    is_among("java.lang.", &IN_JAVA_LANG) || is_among("java.util.concurrent.", &IN_CONCURRENT)
}
