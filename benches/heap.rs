//! Time and peak memory for large heaps: `cargo bench --bench heap`.

#[path = "../tests/heap/allocation.rs"]
mod allocation;

use std::sync::Arc;
use std::time::Instant;

use tracetop::internals::event::Progress;
use tracetop::internals::event::heap::{ClassKind, HeapBuilder, HeapDump, RootKind, Slot};
use tracetop::internals::heap::Analysis;

/// The ids that an object refers to, from its own id and the number of objects. 0 is null.
type Shape = fn(u64, u64) -> [u64; 3];

fn scramble(value: u64) -> u64 {
    let mixed = value.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 16
}

/// A tree of owners, where half also refer to a neighbour and an eighth to any object at all.
fn app(id: u64, count: u64) -> [u64; 3] {
    let other = match scramble(id) % 8 {
        0 => scramble(!id) % count,
        1..=4 => id.saturating_sub(scramble(!id) % 64),
        _ => 0,
    };
    [2 * id, 2 * id + 1, other]
}

/// Nearly every step misses the cache, which is as bad as a heap gets.
fn random(id: u64, count: u64) -> [u64; 3] {
    [id + 1, scramble(id) % count, scramble(!id) % (2 * count)]
}

/// A doubly linked list.
fn chain(id: u64, _: u64) -> [u64; 3] {
    [id + 1, id - 1, 0]
}

fn build(shape: Shape, count: u64) -> HeapDump {
    const CLASSES: u64 = 5000;
    let mut builder = HeapBuilder::default();
    for class in 0..CLASSES {
        builder.add_class(format!("com.example.Class{class}"), ClassKind::Normal);
    }
    let field = Slot::Field(builder.add_field("com.example.Base.field".into()));
    for id in 1..=count {
        let targets = shape(id, count).into_iter().filter(|&target| target <= count);
        let class = (scramble(id) % CLASSES) as u32;
        let size = 16 + scramble(id + count) % 16 * 8;
        builder.add_object(id, class, size, targets.map(|target| (field, target))).unwrap();
    }
    builder.add_root(1, RootKind::JniGlobal);
    builder.finish()
}

/// The result, seconds taken and most bytes held.
fn measure<T>(work: impl FnOnce() -> T) -> (T, f64, u64) {
    let start = Instant::now();
    let (result, bytes) = allocation::peak(work);
    (result, start.elapsed().as_secs_f64(), bytes as u64)
}

fn main() {
    println!("shape    objects  refs/obj  build s  build B/obj  analyse s  analyse B/obj  ns/obj");
    let shapes: [(&str, Shape, u64); 3] =
        [("app", app, 5_000_000), ("random", random, 5_000_000), ("chain", chain, 1_000_000)];
    for (name, shape, largest) in shapes {
        for count in [largest / 10, largest] {
            let (dump, build_seconds, build_bytes) = measure(|| build(shape, count));
            let references = dump.references(dump.objects().end - 1).end;
            // A copy made while measuring brings the graph itself into the peak.
            let ((analysis, seconds), _, bytes) = measure(|| {
                let (dump, start) = (Arc::new(dump.clone()), Instant::now());
                (Analysis::new(dump, &Progress::default()), start.elapsed().as_secs_f64())
            });
            assert_eq!(analysis.reachable_objects(), count);
            println!(
                "{name:<6} {count:>9} {:>9.1} {build_seconds:>8.2} {:>12} {seconds:>10.3} {:>14} {:>7.0}",
                f64::from(references) / count as f64,
                build_bytes / count,
                bytes / count,
                seconds * 1e9 / count as f64,
            );
        }
    }
}
