//! From the times in a file's pages to those that `trace-cmd report` prints.

/// The conversion of timestamps. Its steps are applied in the order of the fields.
#[derive(Default)]
pub struct TimeMap {
    pub to_host: GuestClock,
    pub scale: Option<Scale>,
    pub offset_ns: i64,
}

/// How a guest's clock was found to differ from its host's.
#[derive(Default)]
pub struct GuestClock {
    /// By CPU, each in order of time, with no two at one time.
    pub samples: Vec<Vec<ClockSample>>,
    pub is_interpolated: bool,
}

#[derive(Clone, Copy)]
pub struct ClockSample {
    pub time: u64,
    pub offset: i64,
    /// A fixed-point ratio.
    pub scaling: u64,
    pub fraction_bits: u64,
}

/// Turns a counter's ticks into nanoseconds.
#[derive(Clone, Copy)]
pub struct Scale {
    pub multiplier: u32,
    pub shift: u32,
}

impl TimeMap {
    pub fn changes_nothing(&self) -> bool {
        self.to_host.samples.is_empty() && self.scale.is_none() && self.offset_ns == 0
    }

    /// Time 0 means "before everything", so it is left unchanged. No other time is mapped to 0.
    pub fn apply(&self, cpu: u16, ts: u64) -> u64 {
        if ts == 0 {
            return 0;
        }
        let mut ts = self.to_host.apply(cpu, ts);
        if let Some(Scale { multiplier, shift }) = self.scale {
            ts = scaled(ts, multiplier.into(), shift.into());
        }
        ts.saturating_add_signed(self.offset_ns).max(1)
    }
}

impl GuestClock {
    fn apply(&self, cpu: u16, ts: u64) -> u64 {
        let samples = self.samples.get(usize::from(cpu)).map_or(&[][..], Vec::as_slice);
        let (before, after) = match samples {
            [] => return ts,
            [only] => return ts.saturating_add_signed(only.offset),
            // Outside the samples, the nearest two serve.
            _ => {
                let next = samples.partition_point(|sample| sample.time <= ts);
                let next = next.clamp(1, samples.len() - 1);
                (samples[next - 1], samples[next])
            }
        };
        let mut offset = i128::from(before.offset);
        if self.is_interpolated {
            let period = i128::from(after.time - before.time);
            let elapsed = i128::from(ts) - i128::from(before.time);
            let drift = elapsed.saturating_mul(i128::from(after.offset) - offset);
            offset = offset.saturating_add(drift.saturating_add(period / 2) / period);
        }
        let ts = i128::from(scaled(ts, before.scaling, before.fraction_bits));
        ts.saturating_add(offset).clamp(0, u64::MAX.into()) as u64
    }
}

fn scaled(ts: u64, multiplier: u64, shift: u64) -> u64 {
    ((u128::from(ts) * u128::from(multiplier)) >> shift.min(127)) as u64
}
