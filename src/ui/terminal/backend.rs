//! A ratatui backend that writes few bytes, and only codes that any terminal knows.
//!
//! ratatui's own backend for crossterm names even the basic colours by their places among 256,
//! has no ASCII mode, and writes something for every frame even when nothing has changed.

use std::env;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;

use crossterm::cursor::{MoveRight, MoveTo};
use nix::libc;
use ratatui::backend::{Backend, ClearType, WindowSize};
use ratatui::buffer::Cell;
use ratatui::layout::{Position, Size};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

/// For adb and serial lines, which report a size of 0 by 0.
const DEFAULT_SIZE: Size = Size::new(80, 24);
const LARGEST_SIDE: u16 = 1000;
const RESET_STYLE: &[u8] = b"\x1b[m";
const CLEAR_SCREEN: &[u8] = b"\x1b[2J";

nix::ioctl_read_bad!(read_window_size, libc::TIOCGWINSZ, libc::winsize);

pub struct Appearance {
    pub is_ascii: bool,
    pub has_colour: bool,
}

/// The parts of a cell's style that the dashboard uses.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct TextStyle {
    colour: Color,
    modifier: Modifier,
}

pub struct PlainBackend {
    screen: File,
    appearance: Appearance,
    /// A frame is written all at once, so that a slow link doesn't show half of it.
    pending: Vec<u8>,
}

impl PlainBackend {
    pub fn new(screen: File, appearance: Appearance) -> Self {
        Self { screen, appearance, pending: Vec::new() }
    }

    pub fn screen_size(&self) -> Size {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the kernel writes one `winsize`, and `size` outlives the call.
        let _ = unsafe { read_window_size(self.screen.as_raw_fd(), &raw mut size) };
        Size {
            width: side(size.ws_col, "COLUMNS", DEFAULT_SIZE.width),
            height: side(size.ws_row, "LINES", DEFAULT_SIZE.height),
        }
    }

    fn move_cursor(&mut self, from: Option<Position>, to: Position) -> io::Result<()> {
        match from {
            Some(from) if from == to => Ok(()),
            Some(from) if from.y == to.y && from.x < to.x => {
                write!(self.pending, "{}", MoveRight(to.x - from.x))
            }
            _ => write!(self.pending, "{}", MoveTo(to.x, to.y)),
        }
    }

    fn set_style(&mut self, style: TextStyle) {
        const MODIFIERS: [(Modifier, &str); 4] = [
            (Modifier::BOLD, ";1"),
            (Modifier::DIM, ";2"),
            (Modifier::UNDERLINED, ";4"),
            (Modifier::REVERSED, ";7"),
        ];
        self.pending.extend(b"\x1b[0");
        for (modifier, code) in MODIFIERS {
            if style.modifier.contains(modifier) {
                self.pending.extend(code.bytes());
            }
        }
        let colour_code = match style.colour {
            Color::Red => ";31",
            Color::Green => ";32",
            Color::Yellow => ";33",
            Color::Cyan => ";36",
            _ => "",
        };
        self.pending.extend(colour_code.bytes());
        self.pending.push(b'm');
    }

    /// Returns whether the symbol is certain to have moved the cursor by exactly one cell.
    fn write_symbol(&mut self, symbol: &str) -> bool {
        let ascii = match symbol.as_bytes() {
            [byte] => Some(*byte),
            _ => to_ascii(symbol),
        };
        if !self.appearance.is_ascii {
            self.pending.extend(symbol.bytes());
        } else if let Some(byte) = ascii {
            self.pending.push(byte);
        } else {
            // A blank follows a wide symbol's `?`. ratatui takes that cell to be blank, and would
            // not erase anything else there when the symbol goes.
            self.pending.push(b'?');
            self.pending.extend(std::iter::repeat_n(b' ', symbol.width().saturating_sub(1)));
        }
        ascii.is_some()
    }
}

impl Backend for PlainBackend {
    type Error = io::Error;

    fn draw<'a, I>(&mut self, changes: I) -> io::Result<()>
    where
        I: Iterator<Item = (u16, u16, &'a Cell)>,
    {
        let mut cursor = None;
        let mut current_style = TextStyle::default();
        for (x, y, cell) in changes {
            self.move_cursor(cursor, Position { x, y })?;
            let colour = if self.appearance.has_colour { cell.fg } else { Color::Reset };
            let style = TextStyle { colour, modifier: cell.modifier };
            if style != current_style {
                self.set_style(style);
                current_style = style;
            }
            // Terminals disagree about the width of some symbols, so the cursor is positioned
            // explicitly after such a symbol.
            let is_one_cell = self.write_symbol(cell.symbol());
            cursor = is_one_cell.then_some(Position { x: x + 1, y });
        }
        if current_style != TextStyle::default() {
            self.pending.extend(RESET_STYLE);
        }
        Ok(())
    }

    /// Does nothing, although ratatui calls it for every frame. The cursor is hidden and shown
    /// together with the terminal's modes.
    fn hide_cursor(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn show_cursor(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The terminal's answer would arrive among the keys, and a full screen has no need of it.
    fn get_cursor_position(&mut self) -> io::Result<Position> {
        Err(ErrorKind::Unsupported.into())
    }

    fn set_cursor_position<P: Into<Position>>(&mut self, position: P) -> io::Result<()> {
        self.move_cursor(None, position.into())
    }

    fn clear(&mut self) -> io::Result<()> {
        self.pending.extend(RESET_STYLE);
        self.pending.extend(CLEAR_SCREEN);
        Ok(())
    }

    fn clear_region(&mut self, region: ClearType) -> io::Result<()> {
        match region {
            ClearType::All => self.clear(),
            _ => Err(ErrorKind::Unsupported.into()),
        }
    }

    fn size(&self) -> io::Result<Size> {
        Ok(self.screen_size())
    }

    fn window_size(&mut self) -> io::Result<WindowSize> {
        Ok(WindowSize { columns_rows: self.screen_size(), pixels: Size::ZERO })
    }

    fn flush(&mut self) -> io::Result<()> {
        let written = self.screen.write_all(&self.pending);
        self.pending.clear();
        written
    }
}

/// The width or height of the screen: what the terminal reports, or else the environment variable,
/// or else `default`.
fn side(reported: u16, variable: &str, default: u16) -> u16 {
    let from_environment = || env::var(variable).ok()?.parse().ok().filter(|&side| side > 0);
    let side = if reported > 0 { reported } else { from_environment().unwrap_or(default) };
    side.min(LARGEST_SIDE)
}

/// ASCII replacements for the symbols that the dashboard itself draws.
fn to_ascii(symbol: &str) -> Option<u8> {
    Some(match symbol {
        "─" | "▂" => b'-',
        "│" | "┃" | "▐" | "├" | "┤" => b'|',
        "┌" | "┐" | "└" | "┘" | "▅" => b'+',
        "▁" => b'_',
        "▃" => b':',
        "▄" | "━" | "═" => b'=',
        "▆" | "●" => b'*',
        "▇" | "█" => b'#',
        "·" | "░" => b'.',
        "▪" => b'o',
        "▒" => b'%',
        "╳" | "×" => b'x',
        "…" => b'~',
        "µ" => b'u',
        "←" => b'<',
        "→" | "▸" => b'>',
        "↑" => b'^',
        "↓" | "▾" => b'v',
        _ => return None,
    })
}
