//! The file as one flat run of records, with those inside heap dump segments brought up a level.

use anyhow::{Result, bail, ensure};

use super::cursor::{Cursor, Damage, Ids, Primitive, ValueType, big_endian};
use crate::event::heap::RootKind;

pub const MAGIC: &[u8] = b"JAVA PROFILE ";

const TEXT: u8 = 0x01;
const LOAD_CLASS: u8 = 0x02;
const HEAP_DUMP: u8 = 0x0c;
const HEAP_DUMP_SEGMENT: u8 = 0x1c;
const HEAP_DUMP_END: u8 = 0x2c;

const CLASS: u8 = 0x20;
const INSTANCE: u8 = 0x21;
const OBJECT_ARRAY: u8 = 0x22;
const PRIMITIVE_ARRAY: u8 = 0x23;
const ANDROID_UNREACHABLE: u8 = 0x90;
const ANDROID_ARRAY_WITHOUT_DATA: u8 = 0xc3;
const ANDROID_HEAP_INFO: u8 = 0xfe;

pub struct Header {
    pub android: bool,
    pub id_bytes: u64,
    pub unix_ms: u64,
}

pub struct Field {
    pub name_id: u64,
    pub value_type: ValueType,
}

pub struct ClassRecord {
    pub id: u64,
    pub superclass_id: u64,
    pub loader_id: u64,
    pub signers_id: u64,
    pub protection_domain_id: u64,
    pub instance_bytes: u64,
    pub statics: Vec<(Field, u64)>,
    /// The instance fields that this class declares, without inherited ones.
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy)]
pub struct Root {
    pub id: u64,
    pub kind: RootKind,
    /// The serial number of the thread that this root is, or of the thread whose stack holds it.
    pub thread: Option<u64>,
}

pub enum Record<'a> {
    Text { id: u64, text: &'a [u8] },
    ClassName { class_id: u64, name_id: u64 },
    Root(Root),
    Class(Box<ClassRecord>),
    Instance { id: u64, class_id: u64, values: &'a [u8] },
    ObjectArray { id: u64, class_id: u64, elements: Ids<'a> },
    PrimitiveArray { id: u64, element: Primitive, length: u32 },
    AnotherDump,
    Ignored,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    BeforeDump,
    BetweenSegments,
    AfterDump,
}

#[derive(Clone)]
pub struct Records<'a> {
    cursor: Cursor<'a>,
    file_bytes: usize,
    /// The offset at which the current segment ends.
    segment_end: u64,
    stage: Stage,
}

impl<'a> Records<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<(Header, Self)> {
        let Some(rest) = bytes.strip_prefix(MAGIC) else {
            bail!("not an HPROF file: it does not start with \"JAVA PROFILE\"");
        };
        let mut cursor = Cursor { rest, id_bytes: 0 };
        let (Ok(version), Ok(id_bytes), Ok(unix_ms)) =
            (cursor.take(6), cursor.number(4), cursor.number(8))
        else {
            bail!("the file is cut off in its header; copy it again once the dump has finished");
        };
        ensure!(
            matches!(version, b"1.0.1\0" | b"1.0.2\0" | b"1.0.3\0"),
            "HPROF version \"{}\" is not one of 1.0.1 to 1.0.3; \
             take the dump with `am dumpheap` or `jcmd PID GC.heap_dump`",
            version[..5].escape_ascii()
        );
        ensure!(
            matches!(id_bytes, 4 | 8),
            "the header gives ids {id_bytes} bytes, not 4 or 8; take the dump again"
        );
        cursor.id_bytes = id_bytes;
        let header = Header { android: version == b"1.0.3\0", id_bytes, unix_ms };
        let stage = Stage::BeforeDump;
        Ok((header, Self { cursor, file_bytes: bytes.len(), segment_end: 0, stage }))
    }

    /// Where the last good record ends.
    pub fn offset(&self) -> usize {
        self.file_bytes - self.cursor.rest.len()
    }

    pub fn next(&mut self) -> Result<Option<Record<'a>>, Damage> {
        let mut cursor = self.cursor;
        // A record may run past the end of its segment, as other readers allow.
        let record = if (self.offset() as u64) < self.segment_end {
            heap_record(&mut cursor)?
        } else if cursor.rest.is_empty() && self.stage != Stage::BetweenSegments {
            return Ok(None);
        } else {
            self.outer_record(&mut cursor)?
        };
        self.cursor = cursor;
        Ok(Some(record))
    }

    fn outer_record(&mut self, cursor: &mut Cursor<'a>) -> Result<Record<'a>, Damage> {
        let tag = cursor.tag()?;
        let _time = cursor.take(4)?;
        let length = cursor.number(4)?;
        if matches!(tag, HEAP_DUMP | HEAP_DUMP_SEGMENT) && self.stage != Stage::AfterDump {
            self.segment_end = (self.file_bytes - cursor.rest.len()) as u64 + length;
            self.stage = if tag == HEAP_DUMP { Stage::AfterDump } else { Stage::BetweenSegments };
            return Ok(Record::Ignored);
        }
        let mut body = Cursor { rest: cursor.take(length)?, ..*cursor };
        Ok(match tag {
            TEXT => Record::Text { id: body.id()?, text: body.rest },
            LOAD_CLASS => {
                let _serial = body.take(4)?;
                let class_id = body.id()?;
                let _stack = body.take(4)?;
                Record::ClassName { class_id, name_id: body.id()? }
            }
            HEAP_DUMP | HEAP_DUMP_SEGMENT => Record::AnotherDump,
            HEAP_DUMP_END => {
                self.stage = Stage::AfterDump;
                Record::Ignored
            }
            _ => Record::Ignored,
        })
    }
}

fn heap_record<'a>(cursor: &mut Cursor<'a>) -> Result<Record<'a>, Damage> {
    let tag = cursor.tag()?;
    let id_and_stack = |cursor: &mut Cursor| cursor.id().and_then(|id| cursor.take(4).map(|_| id));
    Ok(match tag {
        CLASS => Record::Class(Box::new(class_record(id_and_stack(cursor)?, cursor)?)),
        INSTANCE => {
            let id = id_and_stack(cursor)?;
            let class_id = cursor.id()?;
            let length = cursor.number(4)?;
            Record::Instance { id, class_id, values: cursor.take(length)? }
        }
        OBJECT_ARRAY => {
            let id = id_and_stack(cursor)?;
            let length = cursor.number(4)?;
            let class_id = cursor.id()?;
            Record::ObjectArray { id, class_id, elements: cursor.ids(length)? }
        }
        PRIMITIVE_ARRAY | ANDROID_ARRAY_WITHOUT_DATA => {
            let id = id_and_stack(cursor)?;
            let length = cursor.number(4)?;
            let element = cursor.primitive()?;
            if tag == PRIMITIVE_ARRAY {
                cursor.take(length * element.bytes)?;
            }
            Record::PrimitiveArray { id, element, length: length as u32 }
        }
        // This record names the heap that the next objects are in. That is not needed, because the
        // runtime also lists each zygote and image object as a root.
        ANDROID_HEAP_INFO => cursor.take(4 + cursor.id_bytes).map(|_| Record::Ignored)?,
        ANDROID_UNREACHABLE => cursor.id().map(|_| Record::Ignored)?,
        _ => root_record(tag, cursor)?,
    })
}

fn root_record<'a>(tag: u8, cursor: &mut Cursor) -> Result<Record<'a>, Damage> {
    let (kind, detail_bytes) = match tag {
        0x01 => (RootKind::JniGlobal, cursor.id_bytes),
        0x02 => (RootKind::JniLocal, 8),
        0x03 => (RootKind::JavaFrame, 8),
        0x04 => (RootKind::NativeStack, 4),
        0x05 => (RootKind::StickyClass, 0),
        0x06 => (RootKind::ThreadBlock, 4),
        0x07 => (RootKind::MonitorUsed, 0),
        0x08 => (RootKind::ThreadObject, 8),
        0x89 => (RootKind::InternedString, 0),
        0x8a => (RootKind::Finalizing, 0),
        0x8b => (RootKind::Debugger, 0),
        0x8c => (RootKind::ReferenceCleanup, 0),
        0x8d => (RootKind::VmInternal, 0),
        0x8e => (RootKind::JniMonitor, 8),
        0xff => (RootKind::Unknown, 0),
        _ => return Err(Damage::UnknownTag(tag)),
    };
    let id = cursor.id()?;
    let details = cursor.take(detail_bytes)?;
    let thread = details.get(..4).filter(|_| kind != RootKind::JniGlobal).map(big_endian);
    Ok(Record::Root(Root { id, kind, thread }))
}

fn class_record(id: u64, cursor: &mut Cursor) -> Result<ClassRecord, Damage> {
    let superclass_id = cursor.id()?;
    let loader_id = cursor.id()?;
    let signers_id = cursor.id()?;
    let protection_domain_id = cursor.id()?;
    let _reserved = cursor.ids(2)?;
    let instance_bytes = cursor.number(4)?;
    for _constant in 0..cursor.number(2)? {
        let _index = cursor.take(2)?;
        let value_type = cursor.value_type()?;
        cursor.value(value_type)?;
    }
    let field =
        |cursor: &mut Cursor| Ok(Field { name_id: cursor.id()?, value_type: cursor.value_type()? });
    let statics = (0..cursor.number(2)?)
        .map(|_| {
            let field = field(cursor)?;
            cursor.value(field.value_type).map(|value| (field, value))
        })
        .collect::<Result<_, _>>()?;
    let fields = (0..cursor.number(2)?).map(|_| field(cursor)).collect::<Result<_, _>>()?;
    Ok(ClassRecord {
        id,
        superclass_id,
        loader_id,
        signers_id,
        protection_domain_id,
        instance_bytes,
        statics,
        fields,
    })
}
