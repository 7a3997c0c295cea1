//! Takes the kernel's addresses out of the events that the user did not choose.
//!
//! One address tells where the kernel lies in memory, which it keeps secret, and recordings are made to
//! be shared. Markers and probes hold the address of their own code, which nothing needs. Sockets and
//! a GPU's fences are told apart by their addresses, for which a number that is as unique does as well.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use super::tracer::Tracer;
use crate::event::sched::BLOCKED_REASON;
use crate::event::{Batch, PROBE_GROUP};
use crate::ftrace::{Field, Kind, Place, Schema, u32_at};

/// The events of these groups name the same sockets.
const SOCKET_GROUPS: [&str; 3] = ["sock", "tcp", PROBE_GROUP];

pub struct Addresses {
    /// The events that are on by default or when needed, as `group/name`.
    defaults: BTreeSet<String>,
    chosen: BTreeSet<String>,
    /// By schema.
    fields: Vec<Vec<(Field, Replacement)>>,
    secret: RandomState,
}

#[derive(Clone, Copy)]
enum Replacement {
    Zero,
    Hash,
    /// Zeroes the bytes after a socket's path. The path need not end in a NUL, and a kprobe then
    /// also copies the kernel stack that follows it. The number is the offset of the field that
    /// holds the size of the `sockaddr_un`.
    ZeroPastSize(u32),
}

impl Addresses {
    pub fn new(tracer: &Tracer) -> Self {
        let on_demand = tracer.on_demand.iter().flat_map(|group| group.switchable());
        let all = tracer.events_on().iter().cloned().chain(on_demand.map(String::from));
        Self {
            defaults: &BTreeSet::from_iter(all) - &tracer.chosen,
            chosen: tracer.chosen.clone(),
            fields: Vec::new(),
            secret: RandomState::new(),
        }
    }

    pub fn hide(&mut self, batch: &mut Batch) {
        for schema in batch.schemas.iter().skip(self.fields.len()) {
            self.fields.push(self.fields_to_hide(schema));
        }
        if self.fields.iter().all(Vec::is_empty) {
            return;
        }
        for record in &batch.records {
            for (field, replacement) in &self.fields[usize::from(record.schema)] {
                let payload = batch.payloads.get_mut(record);
                let number = match (replacement, field.bits(payload)) {
                    (&Replacement::ZeroPastSize(at), location) => {
                        let (start, length) =
                            (location as u16 as usize, (location >> 16) as u16 as usize);
                        let kept = usize::from(u32_at(payload, at) as u16)
                            .saturating_sub(size_of::<u16>());
                        payload
                            .iter_mut()
                            .skip(start)
                            .take(length)
                            .skip(kept)
                            .for_each(|byte| *byte = 0);
                        continue;
                    }
                    (Replacement::Zero, _) | (_, 0) => 0,
                    // Kernel addresses have the top bit set, so the shift keeps a hash from looking
                    // like one.
                    (Replacement::Hash, address) => self.secret.hash_one(address) >> 1,
                };
                let bytes =
                    payload.iter_mut().skip(field.offset as usize).take(field.size as usize);
                bytes.zip(number.to_le_bytes()).for_each(|(byte, new)| *byte = new);
            }
        }
    }

    fn fields_to_hide(&self, schema: &Schema) -> Vec<(Field, Replacement)> {
        let is_default = schema.group == PROBE_GROUP || self.defaults.contains(&schema.full_name());
        // The reader has replaced the address in that event with the number of its name.
        if !is_default || schema.name == BLOCKED_REASON {
            return Vec::new();
        }
        // A chosen event keeps its pointers, and the others of its group must still match them.
        let family = |group| if SOCKET_GROUPS.contains(&group) { SOCKET_GROUPS[0] } else { group };
        let mut chosen_groups = self.chosen.iter().filter_map(|event| event.split('/').next());
        let has_chosen_sibling = chosen_groups.any(|group| family(group) == family(&schema.group));
        let replacement = |field: &Field| match &*field.name {
            name if name == "ip" || name.starts_with("__probe_") => Some(Replacement::Zero),
            _ => (!has_chosen_sibling).then_some(Replacement::Hash),
        };
        // A kprobe declares a pointer as a number.
        let is_address = |it: &&Field| it.kind == Kind::Address || it.name == "skaddr";
        let addresses =
            schema.fields.iter().filter(is_address).filter(|it| it.place == Place::Fixed);
        let path = schema
            .field("path")
            .zip(schema.word("path_end"))
            .filter(|_| schema.group == PROBE_GROUP);
        let path = path.map(|(field, at)| (field.clone(), Replacement::ZeroPastSize(at)));
        addresses
            .filter_map(|field| Some((field.clone(), replacement(field)?)))
            .chain(path)
            .collect()
    }
}
