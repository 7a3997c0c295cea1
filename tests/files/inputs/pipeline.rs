//! Takes a file through all that the commands do with one, and checks what must always hold.

use std::sync::Arc;

use tracetop::internals::columns::groups::GroupBy;
use tracetop::internals::event::text::is_unsafe;
use tracetop::internals::event::{Batch, Progress, SideEvent};
use tracetop::internals::heap::Analysis;
use tracetop::internals::model::{Model, Query, Settings, Window};
use tracetop::internals::perfetto::encode::{Encoder, FileWriter};
use tracetop::internals::report::{EventStyle, EventWriter, Report, write_json, write_text};
use tracetop::internals::report::{Metrics, answer_lines, detail_lines, headline, write_answer};
use tracetop::internals::report::{write_folded, write_pprof};
use tracetop::internals::source::file::{self, Saved};
use tracetop::internals::track::Trackers;
use tracetop::internals::why::{Evidence, Gatherer, Profile, Question, WaitLog};

pub fn open(bytes: &[u8]) -> Option<Saved> {
    file::from_bytes(Arc::new(bytes.to_vec()), &Progress::default()).ok()
}

pub fn each_batch(saved: &mut Saved, mut visit: impl FnMut(&Batch)) {
    let mut batch = Batch::default();
    while saved.replay.next(&mut batch) {
        visit(&batch);
    }
}

/// The recording of a source, with a packet for each batch.
pub fn record(saved: &mut Saved) -> Vec<u8> {
    let (mut recording, mut encoder) = (Vec::new(), Encoder::default());
    let mut writer = FileWriter::new(&mut recording, None, !saved.heaps.is_empty()).unwrap();
    each_batch(saved, |batch| {
        encoder.add(batch);
        writer.write(&encoder.take()).unwrap();
    });
    for (dump, sequence) in saved.heaps.iter().zip(2..) {
        writer.write_heap(dump, sequence).unwrap();
    }
    writer.finish().unwrap();
    recording
}

/// Whether the file could be opened.
pub fn exercise(bytes: &[u8]) -> bool {
    let Some(mut saved) = open(bytes) else { return false };
    let mut again = Saved { replay: saved.replay.fork(), heaps: saved.heaps.clone(), duration: 0 };
    let mut models = [Settings::REPORT, Settings::to_play(saved.duration)].map(Model::new);
    let mut writers =
        [EventStyle::Fields, EventStyle::Pretty, EventStyle::Json].map(EventWriter::new);
    let mut lost = WaitLog::for_findings(&models[0]);
    let (mut tally, mut out) = (Tally::default(), Vec::new());
    let mut gatherer = Gatherer::new(Trackers::new(Settings::REPORT.keep_ended), 0..u64::MAX);
    each_batch(&mut saved, |batch| {
        tally.add(batch);
        gatherer.add(batch);
        lost.add(batch, &mut models[0]);
        models[1].add(batch);
        for writer in &mut writers {
            writer.write(batch, &mut out).unwrap();
            let lines = out.iter().filter(|&&byte| byte == b'\n').count();
            assert_eq!(lines, batch.records.len(), "one line an event");
            assert_printable(&mut out);
        }
    });

    let analyse = |dump| Analysis::new(dump, &Progress::default());
    let heaps: Vec<_> = saved.heaps.into_iter().map(analyse).collect();
    let screen = Query { window: Window::Second, exact: false, cpu: Some(0), ..Query::REPORT };
    let [totals, recent] = &mut models;
    let snapshot = totals.snapshot(&Query::REPORT);
    assert_eq!(snapshot.event_count(), tally.events);
    assert!(recent.snapshot(&screen).event_count() <= tally.events);
    for write in [write_text, write_json] {
        write(
            &mut out,
            &Report { snapshot: &snapshot, heaps: &heaps, group_by: Some(GroupBy::Cgroup) },
        )
        .unwrap();
        assert_printable(&mut out);
    }

    for finding in lost.findings(u64::MAX, totals.trackers()).findings {
        assert!(!headline(&finding).is_empty());
    }
    assert_printable(&mut Metrics::new(3).text(&snapshot, &lost, None).into_bytes());
    explain(&gatherer.finish());

    let mut replayed = open(&record(&mut again)).expect("our own recording opens");
    let mut tally_again = Tally::default();
    each_batch(&mut replayed, |batch| tally_again.add(batch));
    assert_eq!(tally_again.events, tally.events, "a recording keeps every event");
    assert_eq!(tally_again.notices, tally.notices, "a recording is undamaged");
    assert_eq!(replayed.heaps.len(), heaps.len());
    true
}

fn explain(evidence: &Evidence) {
    let (profile, mut out) = (Profile::of(evidence, &Question::Anyone, &[]).unwrap(), Vec::new());
    write_folded(&mut out, &profile).unwrap();
    assert_printable(&mut out);
    if profile.has_stacks() {
        write_pprof(&mut out, &profile).unwrap();
    }

    let of_threads = evidence.threads.iter().take(4);
    let of_threads = of_threads.map(|it| Question::Thread { tid: it.id.tid, born: None });
    let any_marker = Question::Marker { name: "*".into(), processes: Vec::new() };
    let questions = [Question::Anyone, any_marker].into_iter().chain(of_threads);
    for answer in questions.filter_map(|question| question.answer(evidence).ok()) {
        let mut lines = [24, usize::MAX].map(|rows| answer_lines(&answer, rows)).concat();
        for finding in &answer.findings {
            let sum: u64 = finding.causes.iter().map(|row| row.ns).sum();
            assert_eq!(sum, finding.time.end - finding.time.start, "causes add up");
            for row in finding.causes.iter().chain(finding.chain.iter().map(|step| &step.doing)) {
                for list in [&row.places.stacks, &row.places.functions] {
                    assert!(
                        list.iter().map(|it| it.ns).sum::<u64>() <= row.ns,
                        "stacks fit their cause"
                    );
                }
            }
            lines.extend(detail_lines(finding, answer.trace_start));
        }
        let mut out = Vec::from_iter(lines.iter().flat_map(|line| line.text.bytes()));
        write_answer(&mut out, &answer).unwrap();
        assert_printable(&mut out);
    }
}

#[derive(Default)]
struct Tally {
    events: u64,
    notices: usize,
    latest: u64,
}

impl Tally {
    fn add(&mut self, batch: &Batch) {
        for record in &batch.records {
            assert!(record.ts >= self.latest, "time runs forwards");
            self.latest = record.ts;
        }
        self.events += batch.records.len() as u64;
        for (_, side_event) in &batch.side_events {
            self.events += u64::from(matches!(side_event, SideEvent::Track(_)));
        }
        self.notices +=
            batch.side_events.iter().filter(|it| matches!(it.1, SideEvent::Notice(_))).count();
    }
}

/// Empties `out`.
fn assert_printable(out: &mut Vec<u8>) {
    let text = str::from_utf8(out).expect("output is UTF-8");
    assert_eq!(text.chars().find(|&c| c != '\n' && is_unsafe(c)), None, "in {text}");
    out.clear();
}
