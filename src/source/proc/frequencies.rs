//! Each CPU's `scaling_cur_freq`, read on a thread of its own.
//!
//! A read waits for the CPU's policy lock, and some drivers then ask the CPU or its firmware. That
//! can take long, or never end, and the sampler must not wait with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, bounded};

use super::machine::first_number;
use super::read_into;
use crate::source::wake_schedule::receive;

/// `read` waits this long for the thread. A frequency that arrives later is returned by the next
/// call.
const LONGEST_WAIT: Duration = Duration::from_millis(20);

pub struct Frequencies {
    /// Each request asks for one round of reads. The thread drops the request when that round is
    /// done.
    requests: Sender<Sender<()>>,
    /// The frequency of each CPU that has been read and not yet taken, or 0.
    khz: Arc<[AtomicU32]>,
}

impl Frequencies {
    /// `None` if none of that many CPUs in the folder has a frequency.
    pub fn open(folder: &Path, cpus: u32) -> Option<Self> {
        let path = |cpu| folder.join(format!("cpu{cpu}/cpufreq/scaling_cur_freq"));
        let paths: Vec<PathBuf> = (0..cpus).map(path).collect();
        if !paths.iter().any(|path| path.exists()) {
            return None;
        }
        let khz: Arc<[AtomicU32]> = paths.iter().map(|_| AtomicU32::new(0)).collect();
        let (requests, incoming) = bounded(1);
        let results = khz.clone();
        let serve = move || {
            let mut buffer = Vec::new();
            while let Ok(_dropped_when_done) = receive(&incoming, None) {
                for (path, result) in paths.iter().zip(results.iter()) {
                    let khz = read_into(path, &mut buffer).and_then(first_number);
                    result.store(khz.unwrap_or(0) as u32, Relaxed);
                }
            }
        };
        // The thread is never joined, as it may be stuck in a read.
        thread::Builder::new().name("tracetop-freq".into()).spawn(serve).ok()?;
        Some(Self { requests, khz })
    }

    /// In kHz by CPU, with 0 for each that has not answered since the last call.
    pub fn read(&self) -> Vec<u32> {
        let (request, done) = bounded(0);
        if self.requests.try_send(request).is_ok() {
            let _ = receive(&done, Some(Instant::now() + LONGEST_WAIT));
        }
        self.khz.iter().map(|khz| khz.swap(0, Relaxed)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use nix::sys::stat::Mode;

    use super::*;

    #[test]
    fn a_read_that_hangs_holds_nothing_up_and_gives_no_old_figure() {
        let folder = tempfile::tempdir().unwrap();
        assert!(Frequencies::open(folder.path(), 3).is_none());
        let [quick, stuck] = [1, 2].map(|cpu| {
            let cpufreq = folder.path().join(format!("cpu{cpu}/cpufreq"));
            fs::create_dir_all(&cpufreq).unwrap();
            cpufreq.join("scaling_cur_freq")
        });
        fs::write(quick, "1800000\n").unwrap();
        // Opening a named pipe waits for a writer.
        nix::unistd::mkfifo(&stuck, Mode::S_IRWXU).unwrap();

        let frequencies = Frequencies::open(folder.path(), 3).unwrap();
        while frequencies.read() != [0, 1_800_000, 0] {}
        assert_eq!([(); 3].map(|()| frequencies.read()), [[0; 3]; 3]);
        fs::write(stuck, "600000\n").unwrap();
        while frequencies.read()[2] != 600_000 {}
    }
}
