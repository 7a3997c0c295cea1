//! The fuzz targets on seeded changes to their own seeds, so that every test run tries them.

use proptest::prelude::*;
use proptest::sample::select;

use crate::inputs::targets::{self, Target};
use crate::mutation::{mutated, seeded};

fn holds_up(target: &Target) {
    let seeds = (target.seeds)();
    assert!(seeds.iter().all(|seed| (target.run)(seed)), "every seed opens");
    let changed = select(seeds).prop_flat_map(mutated);
    proptest!(seeded(400), |(input in changed)| {
        (target.run)(&input);
    });
}

#[test]
fn format_files() {
    holds_up(&targets::FORMAT_FILE);
}

#[test]
fn print_fmts() {
    holds_up(&targets::PRINT_FMT);
}

#[test]
fn pages() {
    holds_up(&targets::PAGES);
}

#[test]
fn trace_dat() {
    holds_up(&targets::TRACE_DAT);
}

#[test]
fn perfetto() {
    holds_up(&targets::PERFETTO);
}

#[test]
fn hprof() {
    holds_up(&targets::HPROF);
}

#[test]
fn smaps() {
    holds_up(&targets::SMAPS);
}

#[test]
fn text() {
    holds_up(&targets::TEXT);
}

#[test]
fn packed() {
    holds_up(&targets::PACKED);
}

#[test]
fn symbols() {
    holds_up(&targets::SYMBOLS);
}

#[test]
fn stacks() {
    holds_up(&targets::STACKS);
}

#[test]
fn track_events() {
    holds_up(&targets::TRACK_EVENTS);
}
