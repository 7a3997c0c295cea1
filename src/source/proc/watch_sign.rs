//! How a recorder that waits for a trigger shows that it does, so that `metrics` can count it.
//!
//! The sign is a sleeping thread with a known name. Unlike a file, it can't outlive its recorder,
//! and it is stopped when its recorder is.

use std::io;
use std::thread;

use crossbeam_channel::{Sender, bounded};

use super::stat::Stat;
use crate::event::ThreadState;

pub struct WatchSign {
    /// The thread ends when this is dropped.
    _keeps_thread: Sender<()>,
}

impl WatchSign {
    pub const THREAD_NAME: &str = "tracetop-watch";

    pub fn show() -> io::Result<Self> {
        let (sender, receiver) = bounded(0);
        thread::Builder::new().name(Self::THREAD_NAME.into()).spawn(move || receiver.recv())?;
        Ok(Self { _keeps_thread: sender })
    }

    /// Whether the thread with this id is a sign, of a recorder that has not been stopped.
    pub fn is_up(tid: i32) -> bool {
        Stat::of_thread(tid, tid).is_some_and(|stat| {
            stat.comm == Self::THREAD_NAME && stat.waiting_state != Some(ThreadState::Stopped)
        })
    }
}
