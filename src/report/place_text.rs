//! Where in its program a thread spent one cause's time, in words.

use crate::columns::units::percent;
use crate::event::UserFrame;
use crate::why::{CauseRow, StackTime};

/// One function with this share of the time is given with its callers, and no others are.
const MOST_OF_TIME: f64 = 0.8;
const LEAST_SHARE: f64 = 0.1;
/// Callers are added while the words stay this short, up to so many frames.
const ROOM: usize = 68;
const MOST_FRAMES: usize = 3;
const LONGEST_NAME: usize = 100;

/// Returns words such as `in flush ← rebuild`, or `in parse (62%), hash (20%)`.
pub fn place_words(row: &CauseRow) -> Option<String> {
    let share = |it: &StackTime| it.ns as f64 / row.ns.max(1) as f64;
    let main = row.places.functions.first()?;
    if share(main) >= MOST_OF_TIME {
        return Some(format!("in {}", with_callers(main, row)));
    }
    let large = row.places.functions.iter().filter(|it| share(it) >= LEAST_SHARE || *it == main);
    let words = |it: &StackTime| {
        Some(format!("{} ({})", name(it.stack.own_part().first()?), percent(share(it))))
    };
    Some(format!("in {}", Vec::from_iter(large.filter_map(words)).join(", ")))
}

/// A caller is given only if most of the function's time came through it.
fn with_callers(function: &StackTime, row: &CauseRow) -> String {
    let frames = function.stack.own_part();
    let mut words = frames.first().map(name).unwrap_or_default();
    for (depth, caller) in frames.iter().enumerate().take(MOST_FRAMES).skip(1) {
        let through_it = row
            .places
            .stacks
            .iter()
            .filter(|it| it.stack.own_part().starts_with(&frames[..=depth]));
        let is_main = through_it.map(|it| it.ns).sum::<u64>() > function.ns / 2;
        let is_telling = *caller != frames[depth - 1]
            && caller.is_own()
            && (depth == 1 || words.len() + caller.function.len() < ROOM);
        if !(is_main && is_telling) {
            break;
        }
        words += &format!(" ← {}", name(caller));
    }
    words
}

fn name(frame: &UserFrame) -> String {
    let end = frame.function.floor_char_boundary(LONGEST_NAME);
    format!("{}{}", &frame.function[..end], if end < frame.function.len() { "…" } else { "" })
}
