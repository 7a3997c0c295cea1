//! The outer fields of an `FtraceEvent`, which is any event that is not in the compact form.

use crate::event::{NO_TID, Record};
use crate::perfetto::number;
use crate::perfetto::wire::{self, Malformed, Wire};

pub struct FullEvent<'a> {
    /// The event's time, thread and CPU. The rest is filled in when its payload has been laid out.
    pub record: Record,
    /// The kernel's `common_flags`, or 0 where the recorder left them out.
    pub flags: u8,
    /// The field number of the event's message, which identifies the kind of event.
    pub number: u32,
    pub body: &'a [u8],
}

impl<'a> FullEvent<'a> {
    /// Returns `None` for an event that holds no message.
    #[inline]
    pub fn parse(bytes: &'a [u8], cpu: u16) -> Result<Option<Self>, Malformed> {
        let mut record = Record { ts: 0, offset: 0, len: 0, tid: 0, cpu, schema: 0 };
        let mut flags = 0;
        let mut message = None;
        for field in wire::fields(bytes) {
            match field? {
                (number::EVENT_TIMESTAMP, Wire::Int(ts)) => record.ts = ts,
                (number::EVENT_TID, Wire::Int(tid)) => record.tid = (tid as i32).max(NO_TID),
                (number::EVENT_FLAGS | number::EVENT_OWN_FLAGS, Wire::Int(bits)) => {
                    flags = bits as u8
                }
                (number, Wire::Bytes(body)) if message.is_none() => message = Some((number, body)),
                _ => {}
            }
        }
        Ok(message.map(|(number, body)| Self { record, flags, number, body }))
    }
}
