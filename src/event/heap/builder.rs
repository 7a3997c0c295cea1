//! Turns objects that name each other by id, in any order, into a [`HeapDump`].

use super::id_index::IdIndex;
use super::{
    Class, ClassIndex, ClassKind, FieldIndex, HeapDump, Lifecycle, PackedSlot, RootKind, Slot,
};

// The sum of these two limits fits in 32 bits, which the analysis relies on.
const MAX_OBJECTS: usize = 1_000_000_000;
const MAX_REFERENCES: usize = 3_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the heap has over 1 billion objects or 3 billion references; dump a smaller one")]
pub struct HeapTooBig;

#[derive(Debug, Default)]
pub struct HeapBuilder {
    dump: HeapDump,
    target_ids: Vec<u64>,
    root_ids: Vec<(u64, RootKind)>,
}

impl HeapBuilder {
    /// For a format with field values, whose reader calls `note_lifecycle`.
    pub fn with_lifecycles() -> Self {
        let dump = HeapDump { lifecycles: Some(Vec::new()), ..HeapDump::default() };
        Self { dump, ..Self::default() }
    }

    pub fn add_class(&mut self, name: String, kind: ClassKind) -> ClassIndex {
        self.dump.classes.push(Class { name, kind });
        (self.dump.classes.len() - 1) as u32
    }

    pub fn class_mut(&mut self, class: ClassIndex) -> &mut Class {
        &mut self.dump.classes[class as usize]
    }

    pub fn add_field(&mut self, name: String) -> FieldIndex {
        self.dump.field_names.push(name);
        (self.dump.field_names.len() - 1) as u32
    }

    pub fn field_mut(&mut self, field: FieldIndex) -> &mut String {
        &mut self.dump.field_names[field as usize]
    }

    /// Adds an object with the ids it refers to, of which 0 is null. An id's first use wins.
    pub fn add_object(
        &mut self,
        id: u64,
        class: ClassIndex,
        self_bytes: u64,
        references: impl IntoIterator<Item = (Slot, u64)>,
    ) -> Result<(), HeapTooBig> {
        let dump = &mut self.dump;
        if dump.ids.len() == MAX_OBJECTS {
            return Err(HeapTooBig);
        }
        let mut references = references.into_iter().filter(|&(_, target)| target != 0);
        let outcome = references.try_for_each(|(slot, target)| {
            if dump.slots.len() == MAX_REFERENCES {
                return Err(HeapTooBig);
            }
            dump.slots.push(PackedSlot::new(slot)?);
            self.target_ids.push(target);
            Ok(())
        });
        dump.ids.push(id);
        dump.object_classes.push(class);
        dump.sizes.push(self_bytes);
        dump.reference_ends.push(dump.slots.len() as u32);
        outcome
    }

    /// Records the lifecycle of the object that will be added next.
    pub fn note_lifecycle(&mut self, lifecycle: Lifecycle) {
        if let Some(lifecycles) = &mut self.dump.lifecycles {
            lifecycles.push((self.dump.ids.len() as u32, lifecycle));
        }
    }

    pub fn add_root(&mut self, id: u64, kind: RootKind) {
        self.root_ids.push((id, kind));
    }

    /// Notes that part of the dump is missing. A reason is kept once.
    pub fn mark_incomplete(&mut self, reason: &str) {
        self.dump.incomplete = true;
        self.warn(reason);
    }

    pub fn warn(&mut self, warning: &str) {
        if !self.dump.warnings.iter().any(|known| known == warning) {
            self.dump.warnings.push(warning.to_owned());
        }
    }

    /// Gives each object of size 0 the size of its class, for formats that list classes last.
    pub fn fill_sizes(&mut self, size_of: impl Fn(ClassIndex) -> u64) {
        for (size, &class) in self.dump.sizes.iter_mut().zip(&self.dump.object_classes) {
            if *size == 0 {
                *size = size_of(class);
            }
        }
    }

    /// Outside arrays, turns element N into the Nth field of the class, or else into `unnamed`.
    pub fn name_elements<Fields: Iterator<Item = FieldIndex>>(
        &mut self,
        fields_of: impl Fn(ClassIndex) -> Fields,
        unnamed: FieldIndex,
    ) {
        let dump = &mut self.dump;
        for object in dump.objects() {
            if dump.class(object).kind == ClassKind::Array {
                continue;
            }
            let mut fields = (0..).zip(fields_of(dump.class_index(object)));
            for reference in dump.references(object) {
                if let Slot::Element(position) = dump.slot(reference) {
                    let field = fields.find(|&(at, _)| at == position);
                    dump.slots[reference as usize] = PackedSlot(field.map_or(unnamed, |it| it.1));
                }
            }
        }
    }

    /// References and roots that name no object are dropped: sound JVM dumps have them too.
    pub fn finish(mut self) -> HeapDump {
        let index = self.index_without_repeats();
        self.resolve_references(&index);
        self.resolve_roots(&index);
        drop(index);
        if !self.dump.has_roots {
            self.warn("the dump names no roots, so unreferenced objects stand in for them");
        }
        let mut dump = self.dump;
        dump.ids.shrink_to_fit();
        dump.object_classes.shrink_to_fit();
        dump.sizes.shrink_to_fit();
        dump.reference_ends.shrink_to_fit();
        dump.targets.shrink_to_fit();
        dump.slots.shrink_to_fit();
        dump.roots.shrink_to_fit();
        dump
    }

    fn index_without_repeats(&mut self) -> IdIndex {
        let index = IdIndex::new(&self.dump.ids);
        let count = index.repeats().count();
        if count == 0 {
            return index;
        }
        self.mark_incomplete(&format!(
            "objects that reuse an id were left out ({count}); take the dump again"
        ));
        let mut is_kept = vec![true; self.dump.ids.len()];
        index.repeats().for_each(|object| is_kept[object as usize] = false);
        drop(index);
        self.keep_objects(&is_kept);
        IdIndex::new(&self.dump.ids)
    }

    /// Removes the objects that are not kept, together with their references and lifecycles, and
    /// compacts the arrays.
    fn keep_objects(&mut self, is_kept: &[bool]) {
        let dump = &mut self.dump;
        let noted = dump.lifecycles.as_mut().map(std::mem::take).unwrap_or_default();
        let mut noted = noted.into_iter().peekable();
        let (mut objects, mut references, mut start) = (0, 0, 0);
        for (object, &is_kept) in is_kept.iter().enumerate() {
            let end = dump.reference_ends[object] as usize;
            let own = std::mem::replace(&mut start, end)..end;
            let lifecycle = noted.next_if(|&(of, _)| of as usize == object);
            if !is_kept {
                continue;
            }
            if let (Some(lifecycles), Some((_, lifecycle))) = (&mut dump.lifecycles, lifecycle) {
                lifecycles.push((objects as u32, lifecycle));
            }
            dump.slots.copy_within(own.clone(), references);
            self.target_ids.copy_within(own.clone(), references);
            references += own.len();
            dump.ids[objects] = dump.ids[object];
            dump.object_classes[objects] = dump.object_classes[object];
            dump.sizes[objects] = dump.sizes[object];
            dump.reference_ends[objects] = references as u32;
            objects += 1;
        }
        dump.ids.truncate(objects);
        dump.object_classes.truncate(objects);
        dump.sizes.truncate(objects);
        dump.reference_ends.truncate(objects);
        dump.slots.truncate(references);
        self.target_ids.truncate(references);
    }

    fn resolve_references(&mut self, index: &IdIndex) {
        let dump = &mut self.dump;
        let target_ids = std::mem::take(&mut self.target_ids);
        dump.targets.reserve_exact(target_ids.len());
        let mut start = 0;
        for end in &mut dump.reference_ends {
            for reference in start..*end {
                if let Some(target) = index.find(target_ids[reference as usize]) {
                    dump.slots[dump.targets.len()] = dump.slots[reference as usize];
                    dump.targets.push(target);
                }
            }
            start = std::mem::replace(end, dump.targets.len() as u32);
        }
        dump.slots.truncate(dump.targets.len());
    }

    fn resolve_roots(&mut self, index: &IdIndex) {
        let known = |&(id, kind): &(u64, RootKind)| Some((index.find(id)?, kind));
        let mut roots: Vec<_> = self.root_ids.iter().filter_map(known).collect();
        roots.sort_by_key(|&(object, kind)| (object, kind.precedence()));
        roots.dedup_by_key(|&mut (object, _)| object);
        self.dump.has_roots = !roots.is_empty();
        self.dump.roots = roots;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(objects: &[(u64, &[u64], bool)]) -> HeapDump {
        let mut builder = HeapBuilder::with_lifecycles();
        for &(id, targets, is_noted) in objects {
            if is_noted {
                builder.note_lifecycle(Lifecycle::Unknown);
            }
            let references = targets.iter().map(|&target| (Slot::Element(target as u32), target));
            builder.add_object(id, targets.len() as u32, id * 8, references).unwrap();
        }
        builder.add_root(3, RootKind::JniGlobal);
        builder.finish()
    }

    #[test]
    fn an_object_that_reuses_an_id_leaves_only_a_warning() {
        let [five, seven, three] = [(5, &[3][..], false), (7, &[5, 3], true), (3, &[7], true)];
        let sound = build(&[five, seven, three]);
        let repeated = build(&[five, (5, &[7, 7, 7], true), seven, three, (7, &[], true)]);
        assert!(repeated.incomplete && repeated.warnings[0].contains("left out (2)"));
        assert_eq!(HeapDump { incomplete: false, warnings: Vec::new(), ..repeated }, sound);
    }
}
