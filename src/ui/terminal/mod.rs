//! The terminal's modes, and putting them back. It needs no terminfo.

mod backend;
mod input;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::{env, panic};

use anyhow::{Context, Result, ensure};
use crossbeam_channel::Receiver;
use crossterm::cursor::{Hide, Show};
use crossterm::execute;
use crossterm::style::Print;
use crossterm::terminal::{DisableLineWrap, EnableLineWrap};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, raise, sigaction};
use nix::sys::termios::{self, SetArg, SpecialCharacterIndices, Termios};
use nix::unistd::Pid;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use self::backend::{Appearance, PlainBackend};
pub use self::input::Input;

/// Enables reports of clicks, drags and the wheel. Other motion is not reported, because it would
/// flood a slow link.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";

/// The keyboard and its original modes. This is set only while we have changed the modes.
static SAVED: Mutex<Option<(File, Termios)>> = Mutex::new(None);
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    screen: File,
    keyboard: File,
    mouse: bool,
    /// Holds the frame on screen, and works out what the next one changes.
    frames: ratatui::Terminal<PlainBackend>,
    needs_repaint: bool,
}

impl Terminal {
    pub fn open(ascii: bool, mouse: bool) -> Result<(Self, Receiver<Input>)> {
        let screen = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let keyboard = if io::stdin().is_terminal() {
            io::stdin().as_fd().try_clone_to_owned()?.into()
        } else {
            File::open("/dev/tty").or_else(|_| screen.try_clone())?
        };
        let appearance = Appearance {
            is_ascii: ascii || !locale_is_utf8(),
            has_colour: variable("NO_COLOR").is_none(),
        };
        let frames = ratatui::Terminal::new(PlainBackend::new(screen.try_clone()?, appearance))?;
        let mut terminal = Self { screen, keyboard, mouse, frames, needs_repaint: true };
        let inputs = input::listen(terminal.keyboard.try_clone()?)?;
        terminal.resume().context("cannot set up the terminal; use `tracetop report`")?;

        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
            // Whichever thread panicked, the signal makes the other threads shut down in an orderly
            // way.
            HAS_PANICKED.store(true, Relaxed);
            let _ = raise(Signal::SIGTERM);
        }));
        Ok((terminal, inputs))
    }

    pub fn resume(&mut self) -> io::Result<()> {
        let mut raw = save_modes(&self.keyboard)?;
        termios::cfmakeraw(&mut raw);
        // In `ssh box … | tracetop -`, ssh polls this terminal too. A poll waits for VMIN bytes and
        // a blocking read only for as many as it asks for, so the keys come to us.
        if !io::stdin().is_terminal() {
            raw.control_chars[SpecialCharacterIndices::VMIN as usize] = u8::MAX;
        }
        termios::tcsetattr(&self.keyboard, SetArg::TCSANOW, &raw)?;
        self.repaint();
        let mouse = if self.mouse { MOUSE_ON } else { "" };
        execute!(self.screen, EnterAlternateScreen, Hide, DisableLineWrap, Print(mouse))
    }

    /// Stops the whole job, as the terminal would. If there is no shell to resume the job, the
    /// kernel does not stop it.
    pub fn suspend(&mut self) {
        leave();
        let stop = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
        let ignore = SigAction::new(SigHandler::SigIgn, SaFlags::empty(), SigSet::empty());
        // SAFETY: neither action runs code of ours, and the handler put back is the one taken out.
        unsafe {
            if let Ok(ours) = sigaction(Signal::SIGTSTP, &ignore) {
                let _ = kill(Pid::from_raw(0), Signal::SIGTSTP);
                let _ = sigaction(Signal::SIGTSTP, &stop).and_then(|_| raise(Signal::SIGTSTP));
                let _ = sigaction(Signal::SIGTSTP, &ours);
            }
        }
        // If the terminal has hung up meanwhile, drawing the next frame detects that.
        let _ = self.resume();
    }

    /// Makes the next frame start from a blank screen.
    pub fn repaint(&mut self) {
        self.needs_repaint = true;
    }

    pub fn area(&self) -> Rect {
        self.frames.backend().screen_size().into()
    }

    /// Writes only what has changed.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        if std::mem::take(&mut self.needs_repaint) {
            self.frames.resize(self.area())?;
        }
        self.frames.autoresize()?;
        draw(self.frames.current_buffer_mut());
        // After a panic on another thread, a frame would cover the message.
        if !HAS_PANICKED.load(Relaxed) {
            self.frames.apply_buffer()?;
        }
        Ok(())
    }

    pub fn close(self) -> Result<()> {
        ensure!(!HAS_PANICKED.load(Relaxed), "that was a bug in tracetop; please report it");
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        leave();
    }
}

/// An environment variable that is set and not empty.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// adb sets no locale, and its terminals speak UTF-8.
fn locale_is_utf8() -> bool {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
    locale.is_none_or(|name| name.to_lowercase().replace('-', "").contains("utf8"))
}

/// Returns the modes that the keyboard had before we changed them.
fn save_modes(keyboard: &File) -> io::Result<Termios> {
    let mut saved = SAVED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, modes)) = &*saved {
        return Ok(modes.clone());
    }
    let modes = termios::tcgetattr(keyboard)?;
    *saved = Some((keyboard.try_clone()?, modes.clone()));
    Ok(modes)
}

fn leave() {
    if restore_modes() {
        let _ =
            execute!(io::stdout(), Print(MOUSE_OFF), EnableLineWrap, Show, LeaveAlternateScreen);
    }
}

/// Restores the terminal's modes, and returns whether they had been changed. This never blocks,
/// even on a terminal that has stalled.
pub fn restore_modes() -> bool {
    let saved = SAVED.lock().unwrap_or_else(PoisonError::into_inner).take();
    let Some((keyboard, modes)) = saved else { return false };
    // A terminal that has hung up has no modes to restore.
    let _ = termios::tcsetattr(keyboard, SetArg::TCSANOW, &modes);
    true
}
