//! Reads HPROF, as `am dumpheap` and `jcmd PID GC.heap_dump` write it.
//!
//! An instance cannot be decoded without its class, which may come later in the file. So one pass
//! takes stock of everything but the objects, and a second reads those. Their sizes come last, as
//! those depend on how all of them lie.

mod classes;
mod cursor;
mod finalizers;
mod layout;
mod lifecycle;
mod records;
mod sizes;
mod survey;

use anyhow::{Result, bail};

use self::classes::Classes;
use self::cursor::Damage;
use self::records::{Record, Records};
use self::survey::Survey;
use crate::event::Progress;
use crate::event::heap::{HeapBuilder, HeapDump, Slot};

pub fn is_hprof(bytes: &[u8]) -> bool {
    bytes.starts_with(records::MAGIC)
}

/// A file that is cut off or damaged gives what comes before that point, marked incomplete.
pub fn read(bytes: &[u8], progress: &Progress) -> Result<HeapDump> {
    let (header, mut records) = Records::open(bytes)?;
    // The first pass takes about a fifth of the time, and so does linking the objects afterwards.
    let fifth = bytes.len() / 5;
    let survey = Survey::take(&header, records.clone(), |at| progress.set(at / 5, bytes.len()));
    let mut builder = HeapBuilder::with_lifecycles();
    let mut classes = Classes::new(&survey, bytes.len(), &mut builder)?;

    let damage = loop {
        progress.set(fifth + records.offset() / 5 * 3, bytes.len());
        match records.next() {
            Ok(Some(record)) => add(record, &mut classes, &mut builder)?,
            Ok(None) => break None,
            Err(damage) => break Some(explain(damage, records.offset())),
        }
    };
    if let Some(reason) = &damage {
        builder.mark_incomplete(reason);
    }
    classes.finalizers.finish(&mut builder);
    let mut dump = builder.finish();
    if dump.objects().is_empty() {
        match damage {
            Some(reason) => bail!("no object could be read: {reason}"),
            None => bail!(
                "the HPROF file holds no heap dump; \
                 take one with `am dumpheap` or `jcmd PID GC.heap_dump`"
            ),
        }
    }
    sizes::assign(&mut dump, &classes.shapes, &survey);
    dump.ts = header.unix_ms.saturating_mul(1_000_000);
    progress.set(1, 1);
    Ok(dump)
}

fn add(record: Record, classes: &mut Classes, builder: &mut HeapBuilder) -> Result<()> {
    match record {
        Record::Root(root) => classes.finalizers.add_root(root, builder),
        Record::Class(class) => classes.add_class_object(&class, builder)?,
        Record::Instance { id, class_id, values } => {
            classes.add_instance(id, class_id, values, builder)?;
        }
        Record::ObjectArray { id, class_id, elements } => {
            let class = classes.object_array(class_id, builder)?;
            let length = elements.len() as u64;
            builder.add_object(id, class, length, (0..).map(Slot::Element).zip(elements.iter()))?;
        }
        Record::PrimitiveArray { id, element, length } => {
            let class = classes.primitive_array(element, builder);
            builder.add_object(id, class, length.into(), [])?;
        }
        Record::AnotherDump => builder.warn("the file holds several dumps; the first was read"),
        Record::Text { .. } | Record::ClassName { .. } | Record::Ignored => {}
    }
    Ok(())
}

fn explain(damage: Damage, offset: usize) -> String {
    match damage {
        Damage::CutOff => format!(
            "the file is cut off after byte {offset}; copy it again once the dump has finished"
        ),
        Damage::UnknownTag(tag) => format!(
            "the record at byte {offset} has the unknown tag {tag:#04x}, \
             so the rest is unreadable; take the dump again"
        ),
    }
}
