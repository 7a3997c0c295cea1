//! The terminal's modes and size, and putting them back. It needs no terminfo.

mod input;
mod paint;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::{env, panic};

use anyhow::{Context, Result, ensure};
use crossbeam_channel::Receiver;
use crossterm::cursor::{Hide, Show};
use crossterm::execute;
use crossterm::style::Print;
use crossterm::terminal::{Clear, ClearType, DisableLineWrap, EnableLineWrap};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, raise, sigaction};
use nix::sys::termios::{self, SetArg, SpecialCharacterIndices, Termios};
use nix::unistd::Pid;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

pub use self::input::Input;
use self::paint::Painter;

/// Clicks and the wheel, but not motion, which would flood a slow link.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";
/// What adb and serial lines get, which report 0 by 0.
const USUAL_SIZE: (u16, u16) = (80, 24);
const LARGEST_SIDE: u16 = 1000;

/// The keyboard and its modes as they were, while we have changed them.
static SAVED: Mutex<Option<(File, Termios)>> = Mutex::new(None);
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

nix::ioctl_read_bad!(window_size, libc::TIOCGWINSZ, libc::winsize);

pub struct Terminal {
    screen: File,
    keyboard: File,
    mouse: bool,
    painter: Painter,
    /// What is on the screen, and room for the next frame.
    shown: Buffer,
    next: Buffer,
    is_wiped: bool,
}

impl Terminal {
    pub fn open(ascii: bool, mouse: bool) -> Result<(Self, Receiver<Input>)> {
        let screen = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let keyboard = match io::stdin().is_terminal() {
            true => io::stdin().as_fd().try_clone_to_owned()?.into(),
            false => File::open("/dev/tty").or_else(|_| screen.try_clone())?,
        };
        let is_set = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        // adb sets no locale, and its terminals speak UTF-8.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(is_set);
        let ascii = ascii
            || locale.is_some_and(|name| !name.to_lowercase().replace('-', "").contains("utf8"));
        let painter = Painter { ascii, colour: is_set("NO_COLOR").is_none() };
        let (shown, next) = Default::default();
        let mut terminal = Self { screen, keyboard, mouse, painter, shown, next, is_wiped: true };
        let inputs = input::listen(terminal.keyboard.try_clone()?)?;
        terminal.resume().context("cannot set up the terminal; use `tracetop report`")?;

        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
            // Whichever thread it was, the others end in order.
            HAS_PANICKED.store(true, Relaxed);
            let _ = raise(Signal::SIGTERM);
        }));
        Ok((terminal, inputs))
    }

    pub fn resume(&mut self) -> io::Result<()> {
        let mut saved = SAVED.lock().unwrap_or_else(PoisonError::into_inner);
        let mut raw = match &*saved {
            Some((_, modes)) => modes.clone(),
            None => saved
                .insert((self.keyboard.try_clone()?, termios::tcgetattr(&self.keyboard)?))
                .1
                .clone(),
        };
        drop(saved);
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

    /// Stops the whole job, as the terminal would. With no shell to resume it, the kernel declines.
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
        // If the terminal has gone meanwhile, the next frame finds out.
        let _ = self.resume();
    }

    /// Makes the next frame start from a blank screen.
    pub fn repaint(&mut self) {
        self.is_wiped = true;
    }

    pub fn area(&self) -> Rect {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the kernel writes one `winsize`, and `size` outlives the call.
        let _ = unsafe { window_size(self.screen.as_raw_fd(), &raw mut size) };
        let side = |told: u16, name: &str, usual| {
            let hinted = || env::var(name).ok()?.parse().ok().filter(|&side| side > 0);
            (told > 0).then_some(told).or_else(hinted).unwrap_or(usual).min(LARGEST_SIDE)
        };
        Rect::new(
            0,
            0,
            side(size.ws_col, "COLUMNS", USUAL_SIZE.0),
            side(size.ws_row, "LINES", USUAL_SIZE.1),
        )
    }

    /// Writes only what has changed.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let (area, mut out) = (self.area(), Vec::new());
        if std::mem::take(&mut self.is_wiped) || area != self.shown.area {
            (self.shown, self.next) = (Buffer::empty(area), Buffer::empty(area));
            write!(out, "\x1b[m{}", Clear(ClearType::All))?;
        }
        self.next.reset();
        draw(&mut self.next);
        self.painter.paint(&self.shown, &self.next, &mut out)?;
        std::mem::swap(&mut self.shown, &mut self.next);
        if HAS_PANICKED.load(Relaxed) { Ok(()) } else { self.screen.write_all(&out) }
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

fn leave() {
    if restore_modes() {
        let _ =
            execute!(io::stdout(), Print(MOUSE_OFF), EnableLineWrap, Show, LeaveAlternateScreen);
    }
}

/// Never blocks, even on a terminal that has stalled. Returns whether they had been changed.
pub fn restore_modes() -> bool {
    let saved = SAVED.lock().unwrap_or_else(PoisonError::into_inner).take();
    saved.map(|(keyboard, modes)| termios::tcsetattr(keyboard, SetArg::TCSANOW, &modes)).is_some()
}
