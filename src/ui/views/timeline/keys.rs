//! The timeline's keys, and what its help says.

use terminput::KeyCode;

use crate::timeline::Direction::{self, Earlier, Later};
use crate::ui::keys::Key::{Code, Ctrl, Letter};
use crate::ui::keys::{Binding, Keymap};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Zoom {
        is_closer: bool,
    },
    /// Moves the cursor by this many columns.
    Step(i64),
    /// Pans by this many quarters of the screen.
    Pan(i64),
    Edge(Direction),
    Fit,
    LongWait(Direction),
    Culprit,
    Events,
    Flame,
    Mark,
    ClearMark,
    Fold,
    Pin,
    ShowIdle,
}

use Action::*;

const CLOSER: Action = Zoom { is_closer: true };
const FURTHER: Action = Zoom { is_closer: false };

#[rustfmt::skip]
pub const KEYS: Keymap<Action> = Keymap(&[
    Binding::new("n N", "next, previous long wait", &[
        (Letter('n'), LongWait(Later)), (Letter('N'), LongWait(Earlier)),
    ]).in_bar("next wait", 2),
    Binding::new("enter", "go to the culprit or waker", &[
        (Code(KeyCode::Enter), Culprit), (Ctrl('j'), Culprit),
    ]).in_bar("culprit", 3),
    Binding::new("+ -", "zoom in, out; or the wheel", &[
        (Letter('+'), CLOSER), (Letter('='), CLOSER), (Letter('-'), FURTHER),
    ]).in_bar("zoom", 2),
    Binding::new("←→", "move the cursor; also h l", &[
        (Code(KeyCode::Left), Step(-1)), (Letter('h'), Step(-1)),
        (Code(KeyCode::Right), Step(1)), (Letter('l'), Step(1)),
    ]).in_bar("move", 8),
    Binding::new("H L", "pan; or drag", &[(Letter('H'), Pan(-1)), (Letter('L'), Pan(1))]).in_bar("pan", 12),
    Binding::new("[ ]", "to a span's start, its end", &[
        (Letter('['), Edge(Earlier)), (Letter(']'), Edge(Later)),
    ]).in_bar("edges", 8),
    Binding::new("f", "fit the selection, then all", &[(Letter('f'), Fit)]).in_bar("fit", 7),
    Binding::new("e", "the raw events there", &[(Letter('e'), Events)]).in_bar("events", 9),
    Binding::new("u", "its user stacks' flame graph", &[(Letter('u'), Flame)]).in_bar("flame", 9),
    Binding::new("m", "mark each end of a range", &[(Letter('m'), Mark)]).in_bar("mark", 6),
    Binding::new("M", "clear the marked range", &[(Letter('M'), ClearMark)]),
    Binding::new("o", "fold or unfold", &[(Letter('o'), Fold)]).in_bar("fold", 10),
    Binding::new("P", "pin the track to the top", &[(Letter('P'), Pin)]).in_bar("pin", 13),
    Binding::new("a", "all tracks, even idle ones", &[(Letter('a'), ShowIdle)]).in_bar("all", 14),
]);

pub const NOTES: [&str; 4] = [
    "To find a stall, press n. It looks in the selected thread or process, and on any other row in \
     all of them. Enter then leads to whoever caused it, and Esc leads back.",
    "A column shows what filled most of it, and a low bar is a part. ! is a long wait that fills \
     little of its column; one of 16 ms or more always shows. Held up is a sleep on a lock, a disk or a read. \
     A wait for an answer in poll is drawn as asleep, and the bottom lines explain it.",
    "A CPU shows the thread that ran most, and is blank while idle. ▪ is a slice too short to name. \
     A counter shows its highest value. Under the times, ╳ is a gap in the trace.",
    "Once a range is marked, every table and y cover just that, and s saves it. / finds tracks by name \
     or id, or else the longest slice of that name.",
];
