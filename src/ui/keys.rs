//! Keymaps. A keymap both finds the action for a key and describes itself, so help and the key
//! bar can't disagree with what the keys do.

use std::borrow::Cow;

use terminput::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Code(KeyCode),
    Letter(char),
    Ctrl(char),
    ShiftTab,
}

impl From<&KeyEvent> for Key {
    fn from(event: &KeyEvent) -> Self {
        match event.code {
            KeyCode::Tab if event.modifiers.contains(KeyModifiers::SHIFT) => Self::ShiftTab,
            KeyCode::Char(letter) if event.modifiers.contains(KeyModifiers::CTRL) => {
                Self::Ctrl(letter)
            }
            KeyCode::Char(letter) => Self::Letter(letter),
            code => Self::Code(code),
        }
    }
}

/// Keys that share a line of help, each with its action of type `A`.
pub struct Binding<A: 'static> {
    label: &'static str,
    help: &'static str,
    keys: &'static [(Key, A)],
    in_bar: Option<BarEntry>,
    works_anywhere: bool,
}

#[derive(Clone, Copy)]
pub struct BarEntry {
    pub word: &'static str,
    /// The key bar lists the lowest ranks first, until it is full.
    pub rank: u8,
}

impl<A> Binding<A> {
    pub const fn new(label: &'static str, help: &'static str, keys: &'static [(Key, A)]) -> Self {
        Self { label, help, keys, in_bar: None, works_anywhere: false }
    }

    /// Lists the binding in the key bar as well as in help.
    pub const fn in_bar(mut self, word: &'static str, rank: u8) -> Self {
        self.in_bar = Some(BarEntry { word, rank });
        self
    }

    /// Lets a view's key reach it from other views that have no use for that key.
    pub const fn anywhere(mut self) -> Self {
        self.works_anywhere = true;
        self
    }
}

/// A binding without its actions, for help and the key bar.
pub struct KeyHint {
    pub label: Cow<'static, str>,
    pub help: &'static str,
    pub keys: Vec<Key>,
    /// `None` if the key bar should not offer the binding at the moment.
    pub in_bar: Option<BarEntry>,
    pub works_anywhere: bool,
}

pub struct Keymap<A: 'static>(pub &'static [Binding<A>]);

impl<A: Copy> Keymap<A> {
    pub fn action(&self, key: Key) -> Option<A> {
        let mut bound = self.0.iter().flat_map(|binding| binding.keys);
        bound.find(|(bound_key, _)| *bound_key == key).map(|(_, action)| *action)
    }

    /// A binding stays in the key bar only if `is_useful` returns true for its first action.
    pub fn hints(&self, is_useful: impl Fn(A) -> bool) -> Vec<KeyHint> {
        let hint = |binding: &Binding<A>| {
            let (_, first_action) = binding.keys[0];
            KeyHint {
                label: binding.label.into(),
                help: binding.help,
                keys: binding.keys.iter().map(|(key, _)| *key).collect(),
                in_bar: binding.in_bar.filter(|_| is_useful(first_action)),
                works_anywhere: binding.works_anywhere,
            }
        };
        self.0.iter().map(hint).collect()
    }
}
