//! The difference between two frames, in few bytes and in codes that any terminal knows.

use std::io::{self, Write};

use crossterm::cursor::{MoveRight, MoveTo};
use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

pub struct Painter {
    pub ascii: bool,
    pub colour: bool,
}

impl Painter {
    pub fn paint(&self, shown: &Buffer, next: &Buffer, out: &mut Vec<u8>) -> io::Result<()> {
        let (mut cursor, mut pen) = (None, (Color::Reset, Modifier::empty()));
        for (x, y, cell) in changes(shown, next) {
            match cursor {
                Some(at) if at == (x, y) => {}
                Some((from, row)) if row == y && from < x => {
                    write!(out, "{}", MoveRight(x - from))?
                }
                _ => write!(out, "{}", MoveTo(x, y))?,
            }
            let wanted = (if self.colour { cell.fg } else { Color::Reset }, cell.modifier);
            if wanted != std::mem::replace(&mut pen, wanted) {
                set_pen(out, wanted);
            }
            // Terminals disagree about the width of some symbols, so the next is placed afresh.
            cursor = self.put(out, cell).then_some((x + 1, y));
        }
        if pen != (Color::Reset, Modifier::empty()) {
            out.extend(b"\x1b[m");
        }
        Ok(())
    }

    /// Returns whether the symbol is sure to be one cell wide.
    fn put(&self, out: &mut Vec<u8>, cell: &Cell) -> bool {
        let symbol = cell.symbol();
        let plain = if let [byte] = symbol.as_bytes() { Some(*byte) } else { to_ascii(symbol) };
        match plain {
            _ if !self.ascii => out.extend_from_slice(symbol.as_bytes()),
            Some(byte) => out.push(byte),
            None => out.extend(std::iter::repeat_n(b'?', symbol.width())),
        }
        plain.is_some()
    }
}

/// Most lines are as they were, and comparing cells is far cheaper than diffing them.
fn changes<'a>(shown: &'a Buffer, next: &'a Buffer) -> impl Iterator<Item = (u16, u16, &'a Cell)> {
    let width = usize::from(next.area.width);
    let lines = (0..).zip(shown.content.chunks(width).zip(next.content.chunks(width)));
    lines.flat_map(|(y, (before, after))| {
        // A wide symbol covers the next cell, and leaves it unknown when it goes.
        let (mut covered, mut spoiled) = (0, 0);
        (0..).zip(before.iter().zip(after)).filter_map(move |(x, (before, after))| {
            let is_same = after.fg == before.fg
                && after.modifier == before.modifier
                && same(after.symbol(), before.symbol());
            let is_due = x >= covered && (!is_same || x < spoiled);
            if x >= covered && after.symbol().len() > 1 {
                covered = x + cells(after.symbol());
            }
            if !is_same {
                spoiled = spoiled.max(x + cells(before.symbol()));
            }
            is_due.then_some((x, y, after))
        })
    })
}

/// Spares a call to `memcmp` for a byte or three.
fn same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b)
}

fn cells(symbol: &str) -> u16 {
    // Box drawing and blocks, which are most of what is not ASCII.
    if matches!(symbol.as_bytes(), [_] | [0xe2, 0x94..=0x96, _]) {
        1
    } else {
        symbol.width() as u16
    }
}

/// crossterm would name even these colours by their places among 256.
fn set_pen(out: &mut Vec<u8>, (colour, modifier): (Color, Modifier)) {
    let modifiers = [
        (Modifier::BOLD, ";1"),
        (Modifier::DIM, ";2"),
        (Modifier::UNDERLINED, ";4"),
        (Modifier::REVERSED, ";7"),
    ];
    let colours =
        [(Color::Red, ";31"), (Color::Green, ";32"), (Color::Yellow, ";33"), (Color::Cyan, ";36")];
    out.extend(b"\x1b[0");
    out.extend(modifiers.iter().filter(|it| modifier.contains(it.0)).flat_map(|it| it.1.bytes()));
    out.extend(colours.iter().filter(|it| colour == it.0).flat_map(|it| it.1.bytes()));
    out.push(b'm');
}

/// For the symbols that the dashboard itself draws.
fn to_ascii(symbol: &str) -> Option<u8> {
    Some(match symbol {
        "─" | "▂" => b'-',
        "│" | "┃" => b'|',
        "┌" | "┐" | "└" | "┘" | "▅" => b'+',
        "▁" => b'_',
        "▃" => b':',
        "▄" | "━" => b'=',
        "▆" | "●" => b'*',
        "▇" | "█" => b'#',
        "·" => b'.',
        "…" => b'~',
        "µ" => b'u',
        "←" => b'<',
        "→" | "▸" => b'>',
        "↑" => b'^',
        "↓" | "▾" => b'v',
        _ => return None,
    })
}
