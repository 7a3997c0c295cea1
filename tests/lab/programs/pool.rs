//! A healthy pool, in which four workers share one channel under a mutex.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

fn main() {
    let (sender, receiver) = mpsc::channel::<u64>();
    let receiver = Arc::new(Mutex::new(receiver));
    for _ in 0..4 {
        let receiver = receiver.clone();
        thread::spawn(move || loop {
            let steps = receiver.lock().unwrap().recv().unwrap();
            std::hint::black_box((0..steps).map(std::hint::black_box).sum::<u64>());
        });
    }
    println!("ready");
    loop {
        thread::sleep(Duration::from_millis(50));
        sender.send(10_000).unwrap();
    }
}
