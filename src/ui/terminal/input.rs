//! Keys, the mouse and the terminal's signals, as one channel.
//!
//! crossterm's reader spins for ever once its terminal has gone, so the bytes are read here.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use signal_hook::consts::{SIGCONT, SIGTSTP, SIGWINCH};
use signal_hook::iterator::Signals;
use terminput::Event;

const ESCAPE: u8 = 0x1b;
/// How long to wait for the rest of an escape sequence. A slow link may split a key's bytes, and
/// the first byte alone is the Escape key.
const SEQUENCE_WAIT: Duration = Duration::from_millis(40);
const LONGEST_SEQUENCE: usize = 32;

nix::ioctl_read_bad!(bytes_waiting, nix::libc::FIONREAD, nix::libc::c_int);

pub enum Input {
    Event(Event),
    Resized,
    Suspend,
    Resumed,
    Gone,
}

pub fn listen(keyboard: File) -> io::Result<Receiver<Input>> {
    let (sender, inputs) = bounded(256);
    let mut signals = Signals::new([SIGWINCH, SIGTSTP, SIGCONT])?;
    let for_signals = sender.clone();
    thread::Builder::new().name("tracetop-tty".into()).spawn(move || {
        signals.forever().try_for_each(|signal| {
            for_signals.send(match signal {
                SIGWINCH => Input::Resized,
                SIGTSTP => Input::Suspend,
                _ => Input::Resumed,
            })
        })
    })?;
    thread::Builder::new().name("tracetop-keys".into()).spawn(move || {
        read_keys(&keyboard, &sender);
        sender.send(Input::Gone).ok()
    })?;
    Ok(inputs)
}

fn read_keys(keyboard: &File, sender: &Sender<Input>) -> Option<()> {
    let mut bytes = Vec::new();
    loop {
        let byte = read_byte(keyboard)?;
        // Escape followed by an ordinary key is two keys, not Alt.
        if bytes == [ESCAPE] && !b"[O".contains(&byte) {
            sender.send(Input::Event(Event::parse_from(&[ESCAPE]).ok()??)).ok()?;
            bytes.clear();
        }
        bytes.push(byte);
        if bytes == [ESCAPE] && has_more(keyboard) {
            continue;
        }
        match Event::parse_from(&bytes) {
            Ok(None) if bytes.len() < LONGEST_SEQUENCE && has_more(keyboard) => continue,
            Ok(Some(event)) => sender.send(Input::Event(event)).ok()?,
            _ => {}
        }
        bytes.clear();
    }
}

fn read_byte(mut keyboard: &File) -> Option<u8> {
    let mut byte = [0];
    loop {
        match keyboard.read_exact(&mut byte) {
            Ok(()) => return Some(byte[0]),
            // Another program that shares the terminal has made it non-blocking.
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => thread::sleep(SEQUENCE_WAIT),
            Err(_) => return None,
        }
    }
}

/// This can't use `poll`, which waits for VMIN bytes, and VMIN may have been raised.
fn has_more(keyboard: &File) -> bool {
    let is_waiting = || {
        let mut count = 0;
        // SAFETY: the kernel writes one `int`, and `count` outlives the call.
        unsafe { bytes_waiting(keyboard.as_raw_fd(), &raw mut count) }.is_ok() && count > 0
    };
    is_waiting() || {
        thread::sleep(SEQUENCE_WAIT);
        is_waiting()
    }
}
