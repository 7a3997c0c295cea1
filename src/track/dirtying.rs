//! Who writes to the page cache. The kernel's own threads send those pages to the disk later.

use super::{Context, Labels, Sample, Tracker};
use crate::event::{Demand, Event, EventGroup};
use crate::ftrace::{Field, Schema};

#[derive(Clone, Default)]
pub struct Dirtying;

impl Tracker for Dirtying {
    /// The device's numbers as text, such as `8:0`.
    type Fields = Field;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "dirty pages",
        events: &["writeback/writeback_dirty_folio|writeback/writeback_dirty_page"],
        // Sampling one page in 64 is enough to show each writer's share. A file's first page is
        // left out, or else each small file would count as 64 pages.
        filter: Some("index > 0 && !(index & 63)"),
        is_default: false,
        on_demand: Some(Demand::Dirtying),
        ..EventGroup::DEFAULTS
    }];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Field> {
        schema.text(&["name"])
    }

    fn event(&mut self, name: &Field, event: Event, context: &mut Context) {
        let name = name.text(event.payload);
        if let Some(device) = device_named(name).or(name.starts_with(b"btrfs").then_some(0)) {
            let thread = context.own_thread();
            context.sample(Sample::Dirtied { device }, thread);
        }
    }
}

fn device_named(name: &[u8]) -> Option<u32> {
    let (major, minor) = str::from_utf8(name).ok()?.split_once(':')?;
    Some(major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?)
}
