//! Gives each object its size.
//!
//! A JVM's dump does not state its layout, but its ids are addresses. An object's *room* is the
//! distance to the next one. That is its size, unless something that was not dumped lies between.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::layout::{HotSpot, Shape, android_size};
use super::survey::Survey;
use crate::event::heap::{ClassIndex, HeapDump};

/// Longer arrays tell no more about the layout than shorter ones do.
const LONGEST_ARRAY_COMPARED: u64 = 4096;
/// Evenly spaced ids fit some layout by chance, but not in this many different sizes.
const SIZES_THAT_PROVE_A_LAYOUT: usize = 4;
/// More room than this beyond an object's known fields is taken to be another object's.
const MAX_HIDDEN_BYTES: u64 = 1024;
/// A collector's regions are multiples of this, and each may end in a few unused bytes.
const SMALLEST_REGION: u64 = 256 << 10;

/// `shapes` is indexed by class. On entry, each object of `dump` has its length in place of its
/// size.
pub fn assign(dump: &mut HeapDump, shapes: &[Shape], survey: &Survey) {
    if survey.is_android {
        return dump.resize_objects(|class, length| android_size(shapes[class as usize], length));
    }
    let rooms = Rooms::measure(dump, shapes);
    let (layout, measured) = match rooms.proven_layout(survey.id_bytes) {
        Some(layout) => (layout, rooms.measured_sizes(layout)),
        None => (HotSpot::usual(survey.id_bytes), vec![None; shapes.len()]),
    };
    dump.resize_objects(|class, length| {
        measured[class as usize].unwrap_or_else(|| layout.size(shapes[class as usize], length))
    });
}

/// The least room that was found for each kind of object.
struct Rooms<'a> {
    shapes: &'a [Shape],
    /// The least room by class, for the classes whose objects all have one size.
    of_classes: Vec<Option<u64>>,
    /// By class and length.
    of_arrays: HashMap<(ClassIndex, u64), u64>,
    /// The highest power of two that divides every id.
    alignment: u64,
}

impl<'a> Rooms<'a> {
    fn measure(dump: &HeapDump, shapes: &'a [Shape]) -> Self {
        // The objects must be sorted: some collectors dump them in the order of references, and
        // class objects are always dumped separately.
        let mut by_address: Vec<_> = dump.objects().collect();
        by_address.sort_by_key(|&object| dump.id(object));

        let mut of_classes: Vec<Option<u64>> = vec![None; shapes.len()];
        let mut of_arrays = HashMap::new();
        for neighbours in by_address.windows(2) {
            let (object, next_id) = (neighbours[0], dump.id(neighbours[1]));
            if next_id.is_multiple_of(SMALLEST_REGION) {
                continue;
            }
            let room = next_id - dump.id(object);
            let (class, length) = (dump.class_index(object), dump.self_bytes(object));
            let least = match shapes[class as usize] {
                Shape::Instance { .. } | Shape::ClassObject(_) => {
                    of_classes[class as usize].get_or_insert(room)
                }
                Shape::Array(_) if length <= LONGEST_ARRAY_COMPARED => {
                    of_arrays.entry((class, length)).or_insert(room)
                }
                Shape::Array(_) | Shape::Undescribed => continue,
            };
            *least = room.min(*least);
        }
        let id_bits = dump.objects().fold(HotSpot::MAX_ALIGNMENT, |bits, it| bits | dump.id(it));
        Self { shapes, of_classes, of_arrays, alignment: 1 << id_bits.trailing_zeros() }
    }

    /// `None` if the ids are not addresses, or too few to tell.
    fn proven_layout(&self, id_bytes: u64) -> Option<HotSpot> {
        if self.alignment < HotSpot::USUAL_ALIGNMENT {
            return None;
        }
        let layouts = HotSpot::all(id_bytes, self.alignment).into_iter();
        let fits = layouts.map(|layout| (layout, self.fit(layout)));
        let (layout, fit) = fits.min_by_key(|(_, fit)| Reverse(fit.exact))?;
        let is_proven =
            fit.exact > fit.overlapping && fit.exact_sizes.len() >= SIZES_THAT_PROVE_A_LAYOUT;
        is_proven.then_some(layout)
    }

    fn fit(&self, layout: HotSpot) -> Fit {
        let mut fit = Fit::default();
        for (&shape, room) in self.shapes.iter().zip(&self.of_classes) {
            if let (Shape::Instance { hidden_fields_from: None, .. }, Some(room)) = (shape, room) {
                fit.add(layout.size(shape, 0), *room);
            }
        }
        for (&(class, length), &room) in &self.of_arrays {
            fit.add(layout.size(self.shapes[class as usize], length), room);
        }
        fit
    }

    /// Returns, by class, the sizes that are known better from the addresses than from the fields.
    fn measured_sizes(&self, layout: HotSpot) -> Vec<Option<u64>> {
        let smallest_object = layout.align(layout.header_bytes);
        let class_object_bytes = self.class_object_bytes(layout);
        let hidden_bytes = self.hidden_bytes(layout);
        let measure = |(&shape, &room): (&Shape, &Option<u64>)| match shape {
            // Spare room that is too small for any object belongs to this object, because older
            // JVMs leave holes among inherited fields.
            Shape::Instance { hidden_fields_from: None, .. } => {
                room.filter(|&room| room < layout.size(shape, 0) + smallest_object)
            }
            // Alignment absorbs more of the hidden bytes in one subclass than in another.
            Shape::Instance { hidden_fields_from: Some(ancestor), .. } => {
                let least = layout.size(shape, 0) + hidden_bytes.get(&ancestor)?;
                Some(room.filter(|&room| room <= least + layout.alignment).unwrap_or(least))
            }
            Shape::ClassObject(statics) => Some(class_object_bytes? + layout.static_bytes(statics)),
            Shape::Array(_) | Shape::Undescribed => None,
        };
        self.shapes.iter().zip(&self.of_classes).map(measure).collect()
    }

    /// For each class with hidden fields, the least spare room of it and its subclasses.
    fn hidden_bytes(&self, layout: HotSpot) -> HashMap<ClassIndex, u64> {
        let mut hidden_bytes = HashMap::new();
        for (&shape, room) in self.shapes.iter().zip(&self.of_classes) {
            if let Shape::Instance { hidden_fields_from: Some(ancestor), .. } = shape
                && let Some(spare) = room.and_then(|room| room.checked_sub(layout.size(shape, 0)))
                && spare < MAX_HIDDEN_BYTES
            {
                let least = hidden_bytes.entry(ancestor).or_insert(spare);
                *least = spare.min(*least);
            }
        }
        hidden_bytes
    }

    /// What a class object takes apart from its static fields.
    fn class_object_bytes(&self, layout: HotSpot) -> Option<u64> {
        let beside_statics = |(&shape, &room): (&Shape, &Option<u64>)| {
            let Shape::ClassObject(statics) = shape else { return None };
            room?.checked_sub(layout.static_bytes(statics))
        };
        let rooms = self.shapes.iter().zip(&self.of_classes).filter_map(beside_statics);
        rooms.min().filter(|&bytes| bytes < MAX_HIDDEN_BYTES)
    }
}

/// How well a layout explains the measured rooms. Each kind of object counts once.
#[derive(Default)]
struct Fit {
    exact: usize,
    exact_sizes: HashSet<u64>,
    overlapping: usize,
}

impl Fit {
    fn add(&mut self, size: u64, room: u64) {
        if size == room {
            self.exact += 1;
            self.exact_sizes.insert(size);
        }
        self.overlapping += usize::from(size > room);
    }
}
