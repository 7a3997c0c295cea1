//! Traces with user stacks.

use tracetop::internals::event::{SideEvent, StackSample, Taken, UserFrame, UserStack};
use tracetop::internals::perfetto::encode::{Chunk, Encoder, FileWriter};

use super::pipeline::{each_batch, open};

/// `calls` has the functions from the outermost, with commas between them.
pub fn sample(ts: u64, tid: i32, taken: Taken, calls: &str) -> StackSample {
    let frames = calls.rsplit(',').map(|name| UserFrame::new(name, "/usr/bin/shop".into()));
    StackSample { ts, pid: tid, tid, cpu: 0, taken, stack: UserStack(frames.collect()) }
}

/// Returns the chunks of a source, with each sample sent so much later than it was taken.
fn chunks(source: &[u8], samples: &[StackSample], delay_ns: u64) -> Vec<Chunk> {
    let (mut encoder, mut chunks, mut rest) = (Encoder::default(), Vec::new(), samples.to_vec());
    each_batch(&mut open(source).unwrap(), |batch| {
        let mut batch = batch.clone();
        let due = rest.extract_if(.., |it| it.ts <= batch.until);
        let sent = |it: StackSample| {
            ((it.ts + delay_ns).min(batch.until), SideEvent::UserStacks(vec![it]))
        };
        batch.side_events.extend(Vec::from_iter(due.map(sent)));
        batch.side_events.sort_by_key(|&(ts, _)| ts);
        encoder.add(&batch);
        chunks.push(encoder.take());
    });
    chunks
}

pub fn recording_with(source: &[u8], samples: &[StackSample], delay_ns: u64) -> Vec<u8> {
    let mut recording = Vec::new();
    let mut writer = FileWriter::new(&mut recording, None, false).unwrap();
    chunks(source, samples, delay_ns).iter().for_each(|chunk| _ = writer.write(chunk).unwrap());
    recording
}

/// Returns only the samples, as another recorder would write them: with no header, and not compressed.
pub fn samples_alone(samples: &[StackSample]) -> Vec<u8> {
    Chunk::of_side_events(&[(0, SideEvent::UserStacks(samples.to_vec()))], None).packets
}

pub fn seeds() -> Vec<Vec<u8>> {
    let switch = |ms: u64, prev, state, next| {
        format!(
            "t{prev}-{prev} [000] d..2 1.{ms:03}000: sched_switch: prev_comm=t{prev} prev_pid={prev} prev_prio=120 \
             prev_state={state} ==> next_comm=t{next} next_pid={next} next_prio=120\n"
        )
    };
    let text =
        [switch(0, 6, "S", 5), switch(10, 5, "D", 6), switch(50, 6, "R", 5), switch(90, 5, "S", 6)]
            .concat();
    let running = Taken::Running { period_ns: 20_000_000 };
    let samples = [
        (5, 5, running, "main,parse"),
        (10, 5, Taken::Waiting, "main,_ZN1a1bEv,fsync"),
        (30, 6, running, "main"),
    ];
    let samples = samples
        .map(|(ms, tid, taken, calls)| sample(1_000_000_001 + ms * 1_000_000, tid, taken, calls));
    let plain = chunks(text.as_bytes(), &samples, 0).into_iter().flat_map(|chunk| chunk.packets);
    vec![plain.collect(), samples_alone(&samples), recording_with(text.as_bytes(), &samples, 0)]
}
