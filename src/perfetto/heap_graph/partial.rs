//! One dump in the middle of being read. Names and types come last, so they are applied last.

use std::collections::HashMap;
use std::iter::successors;

use super::numbers::{class, graph, name, object, root};
use crate::event::heap::{
    ClassIndex, ClassKind, FieldIndex, HeapBuilder, HeapDump, MAX_CLASS_DEPTH, RootKind, Slot,
};
use crate::perfetto::wire::{self, Malformed, Wire};

const DAMAGED: &str = "part of the dump is damaged and was left out; record it again";
const UNPLACED: &str = "objects after a gap in the dump were left out, as their ids depend on it";
const UNTYPED: &str = "some types are not described, so their names and sizes are missing";

/// Perfetto's name for a reference that the runtime holds outside any field.
const INTERNAL_FIELD: &str = "runtimeInternalObjects";
const UNNAMED_FIELD: &str = "?";

#[derive(Debug, Default)]
struct Type {
    described: bool,
    has_instances: bool,
    object_size: u64,
    superclass: Option<ClassIndex>,
    fields: Vec<FieldIndex>,
}

/// The lists of one object. They are reused for the next object, to avoid allocations.
#[derive(Debug, Default)]
struct Lists {
    field_ids: Vec<u64>,
    target_ids: Vec<u64>,
    internal_ids: Vec<u64>,
    references: Vec<(Slot, u64)>,
}

#[derive(Debug, Default)]
pub struct PartialDump {
    builder: HeapBuilder,
    class_by_id: HashMap<u64, ClassIndex>,
    field_by_id: HashMap<u64, FieldIndex>,
    internal_field: Option<FieldIndex>,
    /// Parallel to the builder's classes.
    types: Vec<Type>,
    last_id: u64,
    /// Set from a gap until the next absolute id. In that time, id deltas would name the wrong
    /// objects.
    last_id_is_lost: bool,
    heap_type: u64,
    lists: Lists,
}

impl PartialDump {
    pub fn read(&mut self, message: &[u8]) {
        for field in wire::fields(message) {
            let outcome = field.and_then(|field| match field {
                (graph::OBJECTS, Wire::Bytes(bytes)) => self.read_object(bytes),
                (graph::TYPES, Wire::Bytes(bytes)) => self.read_type(bytes),
                (graph::TYPE_NAMES, Wire::Bytes(bytes)) => self.read_type_name(bytes),
                (graph::FIELD_NAMES, Wire::Bytes(bytes)) => self.read_field_name(bytes),
                (graph::ROOTS, Wire::Bytes(bytes)) => self.read_root(bytes),
                _ => Ok(()),
            });
            if outcome.is_err() {
                self.note_gap(DAMAGED);
            }
        }
    }

    pub fn note_gap(&mut self, reason: &str) {
        self.builder.mark_incomplete(reason);
        self.last_id_is_lost = true;
    }

    pub fn finish(mut self) -> HeapDump {
        let types = &self.types;
        if types.iter().any(|it| it.has_instances && !it.described) {
            self.builder.mark_incomplete(UNTYPED);
        }
        self.builder.fill_sizes(|class| types[class as usize].object_size);
        let fields_of = |class| {
            successors(Some(class), |&class: &ClassIndex| types[class as usize].superclass)
                .take(MAX_CLASS_DEPTH)
                .flat_map(|class| types[class as usize].fields.iter().copied())
        };
        let unnamed = self.builder.add_field(UNNAMED_FIELD.to_owned());
        self.builder.name_elements(fields_of, unnamed);
        self.builder.finish()
    }

    fn read_object(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let mut id = 0;
        let mut delta = 0;
        let mut type_id = 0;
        let mut size = 0;
        let mut base = 0;
        let lists = &mut self.lists;
        lists.field_ids.clear();
        lists.target_ids.clear();
        lists.internal_ids.clear();
        for field in wire::fields(message) {
            match field? {
                (object::ID, Wire::Int(value)) => id = value,
                (object::ID_DELTA, Wire::Int(value)) => delta = value,
                (object::TYPE_ID, Wire::Int(value)) => type_id = value,
                (object::SELF_SIZE, Wire::Int(value)) => size = value,
                (object::TARGET_BASE, Wire::Int(value)) => base = value,
                (object::HEAP_TYPE, Wire::Int(value)) => self.heap_type = value,
                (object::FIELD_IDS, value) => append(&mut lists.field_ids, value)?,
                (object::TARGET_IDS, value) => append(&mut lists.target_ids, value)?,
                (object::INTERNAL_IDS, value) => append(&mut lists.internal_ids, value)?,
                _ => {}
            }
        }
        if delta != 0 {
            if self.last_id_is_lost {
                self.builder.mark_incomplete(UNPLACED);
                return Ok(());
            }
            id = self.last_id.wrapping_add(delta);
        }
        self.last_id = id;
        self.last_id_is_lost = false;

        if !lists.field_ids.is_empty() && lists.field_ids.len() != lists.target_ids.len() {
            // This is not a gap, because the base of the next delta is still known.
            self.builder.mark_incomplete(DAMAGED);
            return Ok(());
        }
        self.pair_references(base);
        let class = self.class(type_id);
        self.types[class as usize].has_instances = true;
        let references = self.lists.references.drain(..);
        if let Err(too_big) = self.builder.add_object(id, class, size, references) {
            self.builder.mark_incomplete(&too_big.to_string());
        }
        if matches!(self.heap_type, object::HEAP_TYPE_ZYGOTE | object::HEAP_TYPE_BOOT_IMAGE) {
            self.builder.add_root(id, RootKind::VmInternal);
        }
        Ok(())
    }

    /// Pairs each reference target with its slot. If there are no field ids, the slot is the
    /// target's position, until `finish` runs.
    fn pair_references(&mut self, base: u64) {
        let mut lists = std::mem::take(&mut self.lists);
        for (position, &target) in lists.target_ids.iter().enumerate() {
            if target != 0 {
                let slot = match lists.field_ids.get(position) {
                    Some(&id) => Slot::Field(self.field(id)),
                    None => Slot::Element(u32::try_from(position).unwrap_or(u32::MAX)),
                };
                lists.references.push((slot, target.wrapping_add(base)));
            }
        }
        for &target in lists.internal_ids.iter().filter(|&&target| target != 0) {
            let add = || self.builder.add_field(INTERNAL_FIELD.to_owned());
            let field = *self.internal_field.get_or_insert_with(add);
            lists.references.push((Slot::Field(field), target));
        }
        self.lists = lists;
    }

    fn read_type(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let mut id = 0;
        let mut object_size = 0;
        let mut superclass_id = 0;
        let mut kind = 0;
        let mut name = &[][..];
        let mut field_ids = Vec::new();
        for field in wire::fields(message) {
            match field? {
                (class::ID, Wire::Int(value)) => id = value,
                (class::NAME, Wire::Bytes(bytes)) => name = bytes,
                (class::OBJECT_SIZE, Wire::Int(value)) => object_size = value,
                (class::SUPERCLASS_ID, Wire::Int(value)) => superclass_id = value,
                (class::KIND, Wire::Int(value)) => kind = value,
                (class::FIELD_IDS, value) => append(&mut field_ids, value)?,
                _ => {}
            }
        }
        let class = self.name_class(id, name);
        self.builder.class_mut(class).kind = ClassKind::from_number(kind);
        let superclass = (superclass_id != 0).then(|| self.class(superclass_id));
        let fields = field_ids.into_iter().map(|id| self.field(id)).collect();
        let described = &mut self.types[class as usize];
        *described = Type { object_size, superclass, fields, ..*described };
        Ok(())
    }

    fn read_type_name(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let (id, name) = read_name(message)?;
        self.name_class(id, name);
        Ok(())
    }

    fn read_field_name(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let (id, text) = read_name(message)?;
        let text = String::from_utf8_lossy(text);
        let name = text.split_once(' ').map_or(&*text, |(_type, name)| name);
        if !name.is_empty() {
            let field = self.field(id);
            name.clone_into(self.builder.field_mut(field));
        }
        Ok(())
    }

    fn read_root(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let mut ids = Vec::new();
        let mut kind = RootKind::Unknown;
        for field in wire::fields(message) {
            match field? {
                (root::OBJECT_IDS, value) => append(&mut ids, value)?,
                (root::KIND, Wire::Int(number)) => kind = RootKind::from_number(number),
                _ => {}
            }
        }
        for id in ids {
            self.builder.add_root(id, kind);
        }
        Ok(())
    }

    fn name_class(&mut self, id: u64, name: &[u8]) -> ClassIndex {
        let class = self.class(id);
        self.builder.class_mut(class).name = String::from_utf8_lossy(name).into_owned();
        self.types[class as usize].described = true;
        class
    }

    fn class(&mut self, id: u64) -> ClassIndex {
        *self.class_by_id.entry(id).or_insert_with(|| {
            self.types.push(Type::default());
            self.builder.add_class(format!("<type {id}>"), ClassKind::Normal)
        })
    }

    fn field(&mut self, id: u64) -> FieldIndex {
        let add = || self.builder.add_field(UNNAMED_FIELD.to_owned());
        *self.field_by_id.entry(id).or_insert_with(add)
    }
}

fn read_name(message: &[u8]) -> Result<(u64, &[u8]), Malformed> {
    let mut id = 0;
    let mut text = &[][..];
    for field in wire::fields(message) {
        match field? {
            (name::ID, Wire::Int(value)) => id = value,
            (name::TEXT, Wire::Bytes(bytes)) => text = bytes,
            _ => {}
        }
    }
    Ok((id, text))
}

/// Adds one occurrence of a repeated integer field, packed or not.
fn append(list: &mut Vec<u64>, value: Wire) -> Result<(), Malformed> {
    match value {
        Wire::Int(value) => list.push(value),
        Wire::Bytes(mut packed) => {
            while !packed.is_empty() {
                list.push(wire::varint(&mut packed)?);
            }
        }
    }
    Ok(())
}
