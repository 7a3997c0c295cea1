//! `tracetop record --when`: waits for a trigger, and saves the time around it.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::args::RecordArgs;
use super::input::Extras;
use super::meter::Meter;
use super::reading::Reading;
use super::series::Series;
use super::trigger_advice::Advice;
use super::why::explain_hit;
use super::writing::{conclude, send_all};
use super::{incident_line, tell};
use crate::event::text::printable;
use crate::event::{Batch, Cursor, Feed, Hit, nanos};
use crate::model::{Model, Settings, Trigger, chosen_threads};
use crate::report::units::{self, clock};
use crate::report::{SCREEN_ROWS, answer_lines};
use crate::session::{Flight, FlightHistory, History, Output, Recorder, around_hit};
use crate::source::proc::{WatchSign, background_test};

const NOTHING_SAVED: &str = "nothing met the condition, so nothing was saved";
/// A wait that passes its limit has this long to end, or `--after` if that is longer.
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

pub fn save_one(args: &RecordArgs) -> Result<()> {
    let mut watch = Watch::start(args)?;
    let Some((hit, history)) = watch.wait_for_hit()? else {
        tell(NOTHING_SAVED);
        return Ok(());
    };
    let at = clock(hit.end - watch.model.start(), 3);
    tell(&format!("hit: {}, at {at} (trace time {} ns)", units::hit(&hit), hit.end));
    let time = hit.time_to_explain();
    let kept = time.start.max(history.start().unwrap_or(0)).min(time.end)..time.end;
    if let Some(answer) = explain_hit(&hit, &history.to_explain(&kept).evidence(kept)) {
        answer_lines(&answer, SCREEN_ROWS).iter().for_each(|line| tell(&line.text));
    }
    // The name was free when the wait began, perhaps days ago. The hit must not be lost if it is not now.
    let output = Output::create(&args.output, args.force).or_else(|cause| {
        let numbered = Series::new(&args.output, u64::MAX, false).and_then(|it| it.create_next());
        numbered.map(|(output, _)| output).map_err(|_| cause)
    })?;
    let mut recorder = watch.record(&hit, &history, output, args.max_size)?;
    drop(watch);
    conclude(&recorder.finish())
}

/// A `count` of 0 means that there is no limit.
pub fn save_many(args: &RecordArgs, count: u64) -> Result<()> {
    let series = Series::new(&args.output, args.max_total, args.keep_newest)?;
    let max_size = || series.room().map(|room| Some(args.max_size.unwrap_or(room).min(room)));
    max_size()?;
    let mut watch = Watch::start(args)?;
    for saved in 0.. {
        let Some((hit, history)) = watch.wait_for_hit()? else {
            if saved == 0 {
                tell(NOTHING_SAVED);
            }
            break;
        };
        let mut save = || {
            // Another run may have added to the series during the wait.
            let max_size = max_size()?;
            let (output, path) = series.create_next()?;
            complete(watch.record(&hit, &history, output, max_size)?, &path)?;
            anyhow::Ok(path)
        };
        let path = save().with_context(|| {
            format!("stopped at incident {}, and the earlier files are whole", saved + 1)
        })?;
        let line = incident_line::describe(&hit, &path, &mut watch.model);
        // A failure to print is ignored, because saving the files matters more than this line.
        let _ = writeln!(io::stdout(), "{}", printable(&format!("{}: {line}", path.display())));
        if saved + 1 == count {
            break;
        }
        // A series that has no room left ends now, and not at the next incident.
        max_size()?;
        watch.model.cool_down(watch.model.now().saturating_add(nanos(args.cooldown)));
    }
    Ok(())
}

fn complete(mut recorder: Recorder, path: &Path) -> Result<()> {
    let status = recorder.finish();
    let Some(error) = status.error else { return Ok(()) };
    // A file with no events is removed, because it would be mistaken for an incident.
    if status.written.events == 0 {
        let _ = std::fs::remove_file(path);
    }
    bail!(error)
}

struct Watch<'a> {
    args: &'a RecordArgs,
    reading: Reading,
    model: Model,
    flight: Flight,
    /// Where the last file ended, or 0.
    saved_until: u64,
    /// When the waits that are still going must next be looked at. `None` while there are none.
    next_look: Option<u64>,
    advice: Advice,
    /// Up while a live run can see.
    sign: Option<WatchSign>,
}

impl<'a> Watch<'a> {
    fn start(args: &'a RecordArgs) -> Result<Self> {
        let mut reading = match args.input.source {
            Some(_) => Reading::open(&args.input, Extras::default())?,
            None => Reading::watch(&args.input, &args.when, args.cgroup.clone())?,
        };
        // A file is read to its end first. It may reveal only later which process a thread belongs
        // to, or that switches are missing.
        let mut trigger_processes = args.input.pids.clone();
        if let Some(whole) = reading.read_through() {
            let threads = chosen_threads(whole.trackers().tasks(), &args.input.pids);
            trigger_processes.extend(threads.map(|thread| thread.id.tid.to_string()));
        }
        reading.cut_to_range()?;
        let is_live = args.input.source.is_none();
        let model = Model::new(Settings {
            triggers: args.when.clone(),
            trigger_processes,
            is_in_background_now: is_live.then(background_test).flatten(),
            keep_ended: 0,
            ..Settings::REPORT
        });
        Ok(Self {
            args,
            reading,
            flight: Flight::new(args.flight.flight_size as usize, &model),
            model,
            saved_until: 0,
            next_look: None,
            advice: Advice::default(),
            sign: None,
        })
    }

    /// Where the recording of the present hit ends.
    fn stop_at(&self) -> Option<u64> {
        // A wait that did not end is found only after its time has passed.
        Some(self.model.hit()?.end.saturating_add(nanos(self.args.after)).max(self.model.now()))
    }

    fn patience_ns(&self) -> u64 {
        nanos(self.args.after.max(LEAST_PATIENCE))
    }

    /// Gives the model the next batch, except for the part that comes after the end of the current
    /// hit's recording.
    fn next(&mut self, batch: &mut Batch) -> bool {
        if !self.reading.next(batch) {
            return false;
        }
        let mut cursor = Cursor::default();
        loop {
            let (next_time, patience_ns) = (batch.time_at(&cursor), self.patience_ns());
            // Any future hit ends at the next event or later, so its recording reaches at least
            // this time.
            let least_end = || Some(next_time?.saturating_add(nanos(self.args.after)));
            let limit = self.stop_at().or_else(least_end).unwrap_or(u64::MAX);
            // No wait can begin before the next event.
            let of_new_waits = next_time.map(|ts| ts.saturating_add(patience_ns));
            let look_at = self.next_look.into_iter().chain(of_new_waits).min();
            if let Some(item) = batch.next(&mut cursor, limit.min(look_at.unwrap_or(limit))) {
                self.model.add_item(batch, item);
                let after_item = self.model.now().saturating_add(patience_ns);
                self.next_look = look_at.or(Some(after_item));
            } else if let Some(ts) = look_at.filter(|&ts| ts <= limit && ts < batch.until) {
                self.model.reach(ts);
                self.next_look = self.model.check_open_waits(patience_ns);
            } else {
                break;
            }
        }
        if let Some(stop_at) = self.stop_at().filter(|&stop_at| stop_at < batch.until) {
            self.reading.put_back(batch.split_off(&cursor));
            batch.end_at(stop_at);
        }
        self.model.reach(batch.until);
        self.model.forget_if_due();
        let is_watching =
            self.args.input.source.is_none() && self.model.trackers().has_seen_all_lately();
        if is_watching != self.sign.is_some() {
            self.sign = is_watching.then(WatchSign::show).and_then(Result::ok);
        }
        true
    }

    /// Returns a hit with its history. That starts where the last file ended, so that an incident is
    /// not saved twice, unless the hit itself began earlier.
    fn wait_for_hit(&mut self) -> Result<Option<(Hit, FlightHistory)>> {
        let mut batch = Batch::default();
        let mut meter = Meter::new();
        let describe = |it: &Trigger| match it.over_ns {
            Some(ns) => format!("{} over {}", it.subject, units::duration(ns)),
            None => format!("a kill ({})", it.subject),
        };
        let awaited = Vec::from_iter(self.args.when.iter().map(describe)).join(" or ");
        while self.next(&mut batch) {
            let model = &self.model;
            if model.hit().is_some() {
                self.advice.give(self.args, model);
                return Ok(self.hit_with_history(&batch));
            }

            self.flight.add(&batch, model);
            self.advice.give(self.args, model);
            let waited = || clock(model.now() - model.start(), 0);
            meter.show(|| format!("waiting for {}: {}", printable(&awaited), waited()));
        }
        self.advice.give_of_markers(self.args, &self.model);
        // The source has ended, so no wait has any more time to.
        self.model.check_open_waits(0);
        batch.clear();
        batch.until = self.model.now();
        Ok(self.hit_with_history(&batch))
    }

    /// `batch` is the last that the model has seen, and the flight recorder has not.
    fn hit_with_history(&mut self, batch: &Batch) -> Option<(Hit, FlightHistory)> {
        let hit = self.model.hit()?;
        let from = self.saved_until.min(hit.time_to_explain().start);
        self.flight.keep(batch, &self.model);
        Some((hit.clone(), self.flight.history().since(from)))
    }

    /// Returns once the recorder has been sent everything.
    fn record(
        &mut self,
        hit: &Hit,
        history: &FlightHistory,
        output: Output,
        max_size: Option<u64>,
    ) -> Result<Recorder> {
        let wants_more = !self.args.after.is_zero();
        let opening = around_hit::opening(history, hit, self.model.start(), max_size, wants_more)?;
        if let Some(warning) = opening.warning {
            tell(warning);
        }
        let heaps = std::mem::take(&mut self.reading.heaps);
        let recorder = Recorder::start(output, max_size, opening.chunks, heaps)?;
        if let Some(mut chunker) = opening.chunker {
            send_all(&self.args.output, &recorder, |batch| {
                // A batch may claim to reach the end of time.
                let is_due = Some(self.model.now().min(u64::MAX - 1)) < self.stop_at();
                (is_due && self.next(batch)).then(|| {
                    self.flight.add(batch, &self.model);
                    (chunker.add(batch), self.reading.fraction())
                })
            });
            recorder.send(chunker.cut());
        }
        self.flight.start_segment(&self.model);
        self.saved_until = self.model.now();
        Ok(recorder)
    }
}
