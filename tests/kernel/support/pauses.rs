//! The emulator's host may stop the whole guest at any time, while the guest's clock goes on.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use nix::libc;

const MOST_REPEATS: usize = 4;
const TICK: Duration = Duration::from_millis(20);

/// Runs a check that a pause of `least_ms` would spoil. If it fails, and a real-time thread has seen such
/// a pause meanwhile, it is run again. Any other failure stands.
pub fn despite_pauses(least_ms: u64, mut check: impl FnMut()) {
    for _ in 0..MOST_REPEATS {
        let is_done = AtomicBool::new(false);
        let (result, pause) = thread::scope(|scope| {
            let witness = scope.spawn(|| longest_pause(&is_done));
            let result = catch_unwind(AssertUnwindSafe(&mut check));
            is_done.store(true, Relaxed);
            (result, witness.join().unwrap())
        });
        match result {
            Ok(()) => return,
            Err(cause) if pause < Duration::from_millis(least_ms) => resume_unwind(cause),
            Err(_) => println!("once more, as the guest stood still for {pause:?}"),
        }
    }
    check();
}

fn longest_pause(is_done: &AtomicBool) -> Duration {
    // SAFETY: the kernel only reads the structure, which outlives the call.
    let failed = unsafe {
        libc::sched_setscheduler(0, libc::SCHED_FIFO, &libc::sched_param { sched_priority: 1 })
    };
    assert_eq!(failed, 0);
    let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
    while !is_done.load(Relaxed) {
        thread::sleep(TICK);
        let now = Instant::now();
        (last, longest) = (now, longest.max((now - last).saturating_sub(TICK)));
    }
    longest
}
