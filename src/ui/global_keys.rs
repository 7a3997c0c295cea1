//! The keys that work in every view, unless the view has its own use for one.

use terminput::KeyCode;

use super::keys::Key::{Code, Ctrl, Letter, ShiftTab};
use super::keys::{Binding, Key, KeyHint, Keymap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    ShowView(usize),
    NextView(isize),
    ListViews,
    Back,
    Why,
    Flame,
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
    Help,
    Quit,
}

use Action::*;

#[rustfmt::skip]
const KEYS: Keymap<Action> = Keymap(&[
    Binding::new("1-9 tab", "choose a view", &[
        (Code(KeyCode::Tab), NextView(1)), (ShiftTab, NextView(-1)),
    ]),
    Binding::new("V", "list all views, with keys", &[(Letter('V'), ListViews)]).in_bar("views", 19),
    Binding::new("esc", "go back, or clear", &[
        (Code(KeyCode::Esc), Back), (Code(KeyCode::Backspace), Back),
    ]).in_bar("back", 2),
    Binding::new("y", "why it lost time", &[(Letter('y'), Why)]).in_bar("why", 3),
    Binding::new("f", "its flame graph", &[(Letter('f'), Flame)]).in_bar("flame", 3),
    Binding::new("space", "pause, or go on", &[
        (Letter(' '), Pause), (Letter('p'), Pause),
    ]).in_bar("pause", 20),
    Binding::new("←→", "step; also h l, H L by ten", &[
        (Code(KeyCode::Left), Step(-1)), (Letter('h'), Step(-1)), (Letter('H'), Step(-10)),
        (Code(KeyCode::Right), Step(1)), (Letter('l'), Step(1)), (Letter('L'), Step(10)),
    ]).in_bar("time", 21),
    Binding::new("0 $", "the start; the end, or live", &[
        (Letter('0'), ToStart), (Letter('$'), ToEnd),
    ]).in_bar("start, end", 18),
    Binding::new("- +", "play slower, faster", &[
        (Letter('-'), Speed(-1)), (Letter('+'), Speed(1)), (Letter('='), Speed(1)),
    ]).in_bar("speed", 40),
    Binding::new("w", "sum 1 s, 10 s, 60 s or all", &[(Letter('w'), Window)]).in_bar("window", 31),
    Binding::new("r", "start or stop recording", &[(Letter('r'), Record)]).in_bar("record", 22),
    Binding::new("s", "save a range, or last 30 s", &[(Letter('s'), Save)]).in_bar("save", 23),
    Binding::new("ctrl-l", "redraw", &[(Ctrl('l'), Repaint)]),
    Binding::new("ctrl-z", "suspend", &[(Ctrl('z'), Suspend)]),
    Binding::new("?", "help and messages", &[
        (Letter('?'), Help), (Code(KeyCode::F(1)), Help),
    ]).in_bar("help", 0),
    Binding::new("q", "quit", &[(Letter('q'), Quit), (Ctrl('c'), Quit)]).in_bar("quit", 1),
]);

const TAKEN_CAPITALS: &str = "BGHLMNPV";

/// The first nine views have the digits. Each of the others has the first letter of its name that no earlier
/// view has and that no view uses for something else, as a capital.
pub fn view_keys(names: &[&str]) -> impl Iterator<Item = char> + use<> {
    let mut keys = Vec::new();
    for (number, name) in (1..).zip(names) {
        let letter = name
            .chars()
            .map(|it| it.to_ascii_uppercase())
            .find(|it| !keys.contains(it) && !TAKEN_CAPITALS.contains(*it));
        keys.push(char::from_digit(number, 10).or(letter).unwrap_or_default());
    }
    keys.into_iter()
}

/// `views` holds the names of the views that can have a tab.
pub fn action(key: Key, views: &[&str]) -> Option<Action> {
    view_keys(views).position(|it| key == Letter(it)).map(ShowView).or_else(|| KEYS.action(key))
}

pub fn hints(is_useful: impl Fn(Action) -> bool) -> Vec<KeyHint> {
    KEYS.hints(is_useful)
}
