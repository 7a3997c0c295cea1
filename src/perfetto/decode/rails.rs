//! The readings of a phone's power rails. The recorder names the rails once, and then gives only their numbers.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Damage;
use super::frames::has_true_time;
use super::rows::Rows;
use super::side_events::bounded;
use crate::event::{MILLISECOND, RailReading, SideEvent};
use crate::perfetto::proto::PowerRails;

/// A Pixel has 16 to 32.
const MAX_RAILS: usize = 1024;

#[derive(Default)]
pub struct Rails(FxHashMap<u32, (Arc<str>, Arc<str>)>);

impl Rails {
    /// Returns each reading with its time. A rail that has not been named goes by its number.
    pub fn read(
        &mut self,
        ts: u64,
        body: &[u8],
        rows: &mut Rows,
    ) -> Result<Vec<(u64, SideEvent)>, Damage> {
        let message: PowerRails = rows.decode(body)?;
        for rail in message.rail_descriptor.iter().take(MAX_RAILS.saturating_sub(self.0.len())) {
            let names = (bounded(rail.rail_name()).into(), bounded(rail.subsys_name()).into());
            self.0.insert(rail.index(), names);
        }
        let readings = message.energy_data.iter().filter_map(|reading| {
            let index = reading.index();
            let unnamed = || (format!("rail {index}").into(), Arc::default());
            let (name, subsystem) = self.0.get(&index).cloned().unwrap_or_else(unnamed);
            let ts = reading.timestamp_ms.map_or(ts, |ms| ms.saturating_mul(MILLISECOND));
            let reading = RailReading { index, name, subsystem, energy_uj: reading.energy? };
            has_true_time(ts).then_some((ts, SideEvent::Rail(reading)))
        });
        Ok(readings.collect())
    }
}
