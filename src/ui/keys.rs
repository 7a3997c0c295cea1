//! The one keymap. Help and the key bar are made from it.

use terminput::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Help,
    Quit,
    Tab(usize),
    NextTab(isize),
    NextList,
    Move(isize),
    Open,
    Back,
    Filter,
    Sort(isize),
    Reverse,
    Threads,
    Baseline(bool),
    NextDump,
    Pause,
    Step(i64),
    ToStart,
    ToEnd,
    Speed(isize),
    Window,
    Record,
    Save,
    Repaint,
    Suspend,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    Code(KeyCode),
    Letter(char),
    Ctrl(char),
}

pub struct Binding {
    pub label: &'static str,
    /// For the key bar, and for help.
    pub short: &'static str,
    pub long: &'static str,
    keys: &'static [(Key, Action)],
}

const PAGE: isize = 10;
const FAR: isize = isize::MAX / 2;

use {Action::*, Key::*};

#[rustfmt::skip]
pub const BINDINGS: &[Binding] = &[
    Binding { label: "1-7 tab", short: "view", long: "choose a view", keys: &[
        (Letter('1'), Tab(0)), (Letter('2'), Tab(1)), (Letter('3'), Tab(2)), (Letter('4'), Tab(3)),
        (Letter('5'), Tab(4)), (Letter('6'), Tab(5)), (Letter('7'), Tab(6)),
        (Code(KeyCode::Tab), NextTab(1)),
    ] },
    Binding { label: "v", short: "next list", long: "this view's next list", keys: &[(Letter('v'), NextList)] },
    Binding { label: "↑↓ j k", short: "move", long: "move; also page up, down", keys: &[
        (Code(KeyCode::Up), Move(-1)), (Letter('k'), Move(-1)),
        (Code(KeyCode::Down), Move(1)), (Letter('j'), Move(1)),
        (Code(KeyCode::PageUp), Move(-PAGE)), (Ctrl('u'), Move(-PAGE)), (Ctrl('b'), Move(-PAGE)),
        (Code(KeyCode::PageDown), Move(PAGE)), (Ctrl('d'), Move(PAGE)), (Ctrl('f'), Move(PAGE)),
    ] },
    Binding { label: "g G", short: "ends", long: "first row, last row", keys: &[
        (Letter('g'), Move(-FAR)), (Code(KeyCode::Home), Move(-FAR)),
        (Letter('G'), Move(FAR)), (Code(KeyCode::End), Move(FAR)),
    ] },
    Binding { label: "enter", short: "open", long: "open, jump to or switch", keys: &[(Code(KeyCode::Enter), Open), (Ctrl('j'), Open)] },
    Binding { label: "esc", short: "back", long: "go back, or clear", keys: &[(Code(KeyCode::Esc), Back), (Code(KeyCode::Backspace), Back)] },
    Binding { label: "/", short: "filter", long: "filter by words", keys: &[(Letter('/'), Filter)] },
    Binding { label: "< >", short: "sort", long: "sort by another column", keys: &[(Letter('<'), Sort(-1)), (Letter('>'), Sort(1))] },
    Binding { label: "i", short: "invert", long: "invert the order", keys: &[(Letter('i'), Reverse)] },
    Binding { label: "t", short: "threads", long: "threads under processes", keys: &[(Letter('t'), Threads)] },
    Binding { label: "b", short: "baseline", long: "growth from now; B clears", keys: &[(Letter('b'), Baseline(true)), (Letter('B'), Baseline(false))] },
    Binding { label: "d", short: "dump", long: "next heap dump", keys: &[(Letter('d'), NextDump)] },
    Binding { label: "space", short: "pause", long: "pause, or go on", keys: &[(Letter(' '), Pause), (Letter('p'), Pause)] },
    Binding { label: "←→", short: "time", long: "step; also h l, H L by ten", keys: &[
        (Code(KeyCode::Left), Step(-1)), (Letter('h'), Step(-1)), (Letter('H'), Step(-10)),
        (Code(KeyCode::Right), Step(1)), (Letter('l'), Step(1)), (Letter('L'), Step(10)),
    ] },
    Binding { label: "0 $", short: "seek", long: "the start; the end, or live", keys: &[(Letter('0'), ToStart), (Letter('$'), ToEnd)] },
    Binding { label: "- +", short: "speed", long: "play slower, faster", keys: &[(Letter('-'), Speed(-1)), (Letter('+'), Speed(1)), (Letter('='), Speed(1))] },
    Binding { label: "w", short: "window", long: "sum 1 s, 10 s, 60 s or all", keys: &[(Letter('w'), Window)] },
    Binding { label: "r", short: "record", long: "start or stop recording", keys: &[(Letter('r'), Record)] },
    Binding { label: "s", short: "save", long: "save the last 30 s", keys: &[(Letter('s'), Save)] },
    Binding { label: "ctrl-l", short: "redraw", long: "redraw", keys: &[(Ctrl('l'), Repaint)] },
    Binding { label: "ctrl-z", short: "suspend", long: "suspend", keys: &[(Ctrl('z'), Suspend)] },
    Binding { label: "?", short: "help", long: "help and messages", keys: &[(Letter('?'), Help), (Code(KeyCode::F(1)), Help)] },
    Binding { label: "q", short: "quit", long: "quit", keys: &[(Letter('q'), Quit), (Ctrl('c'), Quit)] },
];

pub fn action(event: &KeyEvent) -> Option<Action> {
    let key = match event.code {
        KeyCode::Tab if event.modifiers.contains(KeyModifiers::SHIFT) => return Some(NextTab(-1)),
        KeyCode::Char(letter) if event.modifiers.contains(KeyModifiers::CTRL) => Ctrl(letter),
        KeyCode::Char(letter) => Letter(letter),
        code => Code(code),
    };
    BINDINGS
        .iter()
        .flat_map(|binding| binding.keys)
        .find(|bound| bound.0 == key)
        .map(|bound| bound.1)
}

pub fn binding(action: Action) -> Option<&'static Binding> {
    BINDINGS.iter().find(|binding| binding.keys.iter().any(|bound| bound.1 == action))
}
