//! The fields of one track event, read in place.

use crate::event::Flow;
use crate::perfetto::number::{COUNTER, EXTENSION, INSTANT, SLICE_BEGIN, SLICE_END};
use crate::perfetto::wire::{self, Malformed, Wire};

#[derive(Default)]
pub struct Fields<'a> {
    pub kind: Option<Kind>,
    pub track_uuid: Option<u64>,
    pub name: Option<&'a [u8]>,
    pub name_iid: Option<u64>,
    pub category: Option<&'a [u8]>,
    pub category_iid: Option<u64>,
    pub value: i64,
    pub real_value: Option<f64>,
    /// On the monotonic clock. It takes the place of the packet's time.
    pub time_us: Option<u64>,
    pub flows: Vec<Flow>,
    pub legacy: Legacy,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Begin,
    End,
    Instant,
    Counter,
    /// A whole slice, whose length is `Legacy::duration_us`.
    Complete,
    Loss,
}

/// What Chrome's older macros write, in the terms of its JSON format.
#[derive(Default)]
pub struct Legacy {
    pub duration_us: u64,
    /// The two ends of an asynchronous slice share this, and have no track.
    pub async_id: Option<u64>,
    /// Whether that id holds only within its process.
    pub is_id_local: bool,
}

impl<'a> Fields<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, Malformed> {
        let mut fields = Self::default();
        for field in wire::fields(message) {
            match field? {
                (3, Wire::Int(iid)) => fields.category_iid = Some(iid),
                (6, Wire::Bytes(legacy)) => fields.add_legacy(legacy)?,
                (9, Wire::Int(number)) => fields.kind = kind_of_type(number).or(fields.kind),
                (10, Wire::Int(iid)) => fields.name_iid = Some(iid),
                (11, Wire::Int(uuid)) => fields.track_uuid = Some(uuid),
                (16, Wire::Int(us)) => fields.time_us = Some(us),
                (22, Wire::Bytes(category)) => fields.category = Some(category),
                (23, Wire::Bytes(name)) => fields.name = Some(name),
                (30, Wire::Int(value)) => fields.value = value as i64,
                (44, Wire::Int(bits)) => fields.real_value = Some(f64::from_bits(bits)),
                (36 | 47, Wire::Int(id)) => fields.flows.push(Flow { id, is_last: false }),
                (42 | 48, Wire::Int(id)) => fields.flows.push(Flow { id, is_last: true }),
                (EXTENSION, Wire::Int(1)) => fields.kind = Some(Kind::Loss),
                _ => {}
            }
        }
        Ok(fields)
    }

    fn add_legacy(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let (mut phase, mut id) = (0, None);
        for field in wire::fields(message) {
            match field? {
                (1, Wire::Int(iid)) => self.name_iid = self.name_iid.or(Some(iid)),
                (2, Wire::Int(letter)) => phase = letter as u8,
                (3, Wire::Int(us)) => self.legacy.duration_us = us,
                (number @ (6 | 10 | 11), Wire::Int(value)) => {
                    (id, self.legacy.is_id_local) = (Some(value), number == 10)
                }
                _ => {}
            }
        }
        self.legacy.async_id = id.filter(|_| b"benSFTp".contains(&phase));
        self.kind = self.kind.or(match phase {
            b'B' | b'b' | b'S' => Some(Kind::Begin),
            b'E' | b'e' | b'F' => Some(Kind::End),
            b'I' | b'i' | b'R' | b'n' | b'T' | b'p' => Some(Kind::Instant),
            b'X' => Some(Kind::Complete),
            _ => None,
        });
        Ok(())
    }
}

fn kind_of_type(number: u64) -> Option<Kind> {
    Some(match u32::try_from(number).ok()? {
        SLICE_BEGIN => Kind::Begin,
        SLICE_END => Kind::End,
        INSTANT => Kind::Instant,
        COUNTER => Kind::Counter,
        _ => return None,
    })
}
