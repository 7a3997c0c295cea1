//! The field numbers of `protos/heap_graph.proto`, a module for each message.

pub mod packet {
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE: u32 = 10;
    pub const HEAP_GRAPH: u32 = 56;
}

pub mod graph {
    pub const PID: u32 = 1;
    pub const OBJECTS: u32 = 2;
    pub const TYPE_NAMES: u32 = 3;
    pub const FIELD_NAMES: u32 = 4;
    pub const CONTINUED: u32 = 5;
    pub const INDEX: u32 = 6;
    pub const ROOTS: u32 = 7;
    pub const TYPES: u32 = 9;
}

pub mod name {
    pub const ID: u32 = 1;
    pub const TEXT: u32 = 2;
}

pub mod object {
    pub const ID: u32 = 1;
    pub const TYPE_ID: u32 = 2;
    pub const SELF_SIZE: u32 = 3;
    pub const FIELD_IDS: u32 = 4;
    pub const TARGET_IDS: u32 = 5;
    pub const TARGET_BASE: u32 = 6;
    pub const ID_DELTA: u32 = 7;
    pub const HEAP_TYPE: u32 = 9;
    pub const INTERNAL_IDS: u32 = 10;

    pub const HEAP_TYPE_ZYGOTE: u64 = 2;
    pub const HEAP_TYPE_BOOT_IMAGE: u64 = 3;
}

pub mod class {
    pub const ID: u32 = 1;
    pub const NAME: u32 = 3;
    pub const OBJECT_SIZE: u32 = 4;
    pub const SUPERCLASS_ID: u32 = 5;
    pub const FIELD_IDS: u32 = 6;
    pub const KIND: u32 = 7;
}

pub mod root {
    pub const OBJECT_IDS: u32 = 1;
    pub const KIND: u32 = 2;
}
