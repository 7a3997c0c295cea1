//! What `shop contend` does in C, in Rust.

use std::hint::black_box;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

static PRICES: Mutex<u64> = Mutex::new(0);

#[inline(never)]
fn hash_rows(sum: &mut u64) {
    let end = Instant::now() + Duration::from_millis(150);
    while Instant::now() < end {
        (0..200_000).for_each(|row| *sum = black_box(*sum ^ row));
    }
}

#[inline(never)]
fn rebuild_index() {
    hash_rows(&mut PRICES.lock().unwrap());
}

#[inline(never)]
fn lookup_price() {
    *PRICES.lock().unwrap() ^= 1;
}

fn repeat(name: &str, work: impl Fn() + Send + 'static, pause_ms: u64) {
    let forever = move || {
        loop {
            work();
            thread::sleep(Duration::from_millis(pause_ms));
        }
    };
    thread::Builder::new().name(name.into()).spawn(forever).unwrap();
}

fn main() {
    repeat("catalog", lookup_price, 10);
    repeat("indexer", rebuild_index, 15);
    println!("ready");
    thread::sleep(Duration::MAX);
}
