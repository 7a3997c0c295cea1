//! Where in its program a thread spent one cause's time, in words.

use crate::columns::units::percent;
use crate::event::UserFrame;
use crate::why::{CauseRow, SliceTime, StackTime};

/// If one function has this share of the time, it is shown with its callers, and no other function
/// is shown.
const MOST_OF_TIME: f64 = 0.8;
const LEAST_SHARE: f64 = 0.1;
/// Callers are added while the words stay this short, up to so many frames.
const ROOM: usize = 68;
const MOST_FRAMES: usize = 3;
const LONGEST_NAME: usize = 100;

/// Returns words such as `in flush ← rebuild`, or `in parse (62%), hash (20%)`. Slices stand in where there are no stacks.
pub fn place_words(row: &CauseRow) -> Option<String> {
    let share = |it: &StackTime| it.ns as f64 / row.ns.max(1) as f64;
    let Some(main) = row.places.functions.first() else { return in_slices(row) };
    if share(main) >= MOST_OF_TIME {
        return Some(format!("in {}", with_callers(main, row)));
    }
    if share(main) < LEAST_SHARE / 2.0 {
        return in_slices(row);
    }
    let large = row.places.functions.iter().filter(|it| share(it) >= LEAST_SHARE || *it == main);
    // The rest of the time was not sampled, or is spread thin.
    if share(main) > 0.5 && large.clone().count() == 1 {
        return Some(format!("in {} ({})", with_callers(main, row), percent(share(main))));
    }
    let words = |it: &StackTime| {
        Some(format!("{} ({})", name(it.stack.own_part().first()?), percent(share(it))))
    };
    Some(format!("in {}", Vec::from_iter(large.filter_map(words)).join(", ")))
}

fn in_slices(row: &CauseRow) -> Option<String> {
    const MOST_SLICES: usize = 3;
    let share = |it: &SliceTime| it.ns as f64 / row.ns.max(1) as f64;
    if let Some(main) = row.slices.first().filter(|it| share(it) >= MOST_OF_TIME) {
        return Some(format!("in {}", slice_words(main)));
    }
    let large = row.slices.iter().filter(|it| share(it) >= LEAST_SHARE).take(MOST_SLICES);
    let words =
        Vec::from_iter(large.map(|it| format!("{} ({})", slice_words(it), percent(share(it)))));
    (!words.is_empty()).then(|| format!("in {}", words.join(", ")))
}

/// Returns words such as `inflate`, or `VerifyClass … ×400`.
pub fn slice_words(slice: &SliceTime) -> String {
    const LONGEST_SLICE_NAME: usize = 60;
    let name = shortened(&slice.name, LONGEST_SLICE_NAME);
    if slice.count > 1 { format!("{name} ×{}", slice.count) } else { name }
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
    shortened(&frame.function, LONGEST_NAME)
}

fn shortened(name: &str, most_bytes: usize) -> String {
    let end = name.floor_char_boundary(most_bytes);
    format!("{}{}", &name[..end], if end < name.len() { "…" } else { "" })
}
