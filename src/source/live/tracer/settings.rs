//! The buffer's size and clock.

use std::io::ErrorKind;

use anyhow::{Result, anyhow, ensure};
use nix::time::ClockId;

use super::{Buffer, Tracer, kind_of};
use crate::source::live::{access, starvation};

impl Tracer {
    pub(super) fn set_size(&mut self, chosen: Option<u64>) -> Result<()> {
        const MOST_IN_ALL_KB: u64 = 128 << 10;
        let cpus = self.files.cpus().len().max(1) as u64;
        self.buffer_kb = chosen.unwrap_or((MOST_IN_ALL_KB / cpus).clamp(512, 2048));
        // A size that nobody else would pick shows later whether someone has set it since.
        let odd_kb = if self.is_top_level() { 68 } else { 0 };
        let promised_kb = self.top.promised_size_kb();
        let sized = self.set("buffer_size_kb", &(self.buffer_kb + odd_kb).to_string());
        // Older kernels have one "has grown" flag for all buffers. Sizing our instance sets it, and
        // the next user of the top-level buffer would be left with two pages a CPU.
        if !self.is_top_level()
            && let Some(kb) = promised_kb
            && self.top.promised_size_kb().is_none()
        {
            let _ = self.top.write("buffer_size_kb", &kb);
        }
        sized.map_err(|cause| match kind_of(&cause) {
            Some(ErrorKind::PermissionDenied) => anyhow!("{cause:#}; {}", access::more_rights()),
            Some(ErrorKind::ResourceBusy) => {
                anyhow!("{cause:#}; stop whoever is reading the buffer")
            }
            _ => anyhow!("{cause:#}; try a smaller --buffer-kb"),
        })
    }

    /// Keeps the buffer's current size, because resizing would block for as long as those CPUs are
    /// starved.
    pub(super) fn keep_size(&mut self, starved: &[u16]) -> Result<()> {
        let cause = starvation::describe(starved);
        // The first event to be switched on resizes a buffer that has never been used. Older kernels
        // do that to the top-level buffer for an instance's event, and then the instance says so too.
        ensure!(
            self.files.promised_size_kb().is_none(),
            "the kernel can't set up its trace buffer while {cause}; {}",
            starvation::FIX
        );
        let kb = self.files.size_kb().unwrap_or(1);
        self.buffer_kb = kb;
        self.notices.push(format!("{cause}, so the buffer stays at {kb} kB a CPU"));
        if let Buffer::TopLevel(top) = &mut self.buffer {
            top.keep_size();
        }
        Ok(())
    }

    pub(super) fn set_clock(&mut self) -> Result<()> {
        if self.set("trace_clock", self.clock_name()).is_ok() {
            return Ok(());
        }
        self.clock = ClockId::CLOCK_MONOTONIC;
        self.set("trace_clock", self.clock_name()).map_err(|cause| match kind_of(&cause) {
            Some(ErrorKind::PermissionDenied) => anyhow!("{cause:#}; {}", access::more_rights()),
            _ => anyhow!("{cause:#}; live tracing needs Linux 3.17 or later"),
        })
    }

    pub fn clock_name(&self) -> &'static str {
        if self.clock == ClockId::CLOCK_MONOTONIC { "mono" } else { "boot" }
    }
}
