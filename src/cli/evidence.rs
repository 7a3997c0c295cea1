//! Gathers the evidence for `why` and `profile`, from a source or from this machine.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::args::InputArgs;
use super::input::Extras;
use super::meter::Meter;
use super::near_matches::suggestion;
use super::reading::Reading;
use crate::event::{Batch, Feed, read_while};
use crate::model::Settings;
use crate::session::LateGaps;
use crate::source::ReadAhead;
use crate::track::Trackers;
use crate::why::{Evidence, Gatherer, NoMatch, Question};

const LIVE_DURATION: Duration = Duration::from_secs(3);

pub struct Gathered {
    pub evidence: Evidence,
    /// The threads that the arguments name.
    pub question: Question,
    /// What the source has said, and the user has been told.
    pub notices: Vec<String>,
}

/// `of_markers` says whether the question will be about slices.
pub fn gather(input: &InputArgs, cgroup: Option<String>, of_markers: bool) -> Result<Gathered> {
    let mut reading = match input.source {
        Some(_) => Reading::open(input, Extras::default())?,
        None => {
            let duration =
                input.duration.or(input.live.command.is_empty().then_some(LIVE_DURATION));
            Reading::explain(&InputArgs { duration, ..input.clone() }, of_markers, cgroup.clone())?
        }
    };
    let question = match (cgroup, reading.command_pid()) {
        (Some(glob), _) => Question::Cgroup(glob),
        _ if !input.pids.is_empty() => Question::Processes(input.pids.clone()),
        (_, Some(pid)) => Question::Command(pid),
        (_, None) => Question::Anyone,
    };
    let evidence = read(&mut reading);
    reading.check_range()?;
    // To stop reading would end the command.
    if reading.command_pid().is_some() {
        read_while(&mut reading, |_| true);
    }
    Ok(Gathered { evidence, question, notices: std::mem::take(&mut reading.notices) })
}

fn read(reading: &mut Reading) -> Evidence {
    let from_start = reading.decode_ahead();
    let new_trackers = || Trackers::for_evidence(Settings::REPORT.keep_ended);
    let range = reading.range().unwrap_or(0..u64::MAX);
    let mut gatherer = Gatherer::new(new_trackers(), range.clone());
    let mut batch = Batch::default();
    let mut meter = Meter::new();
    while reading.next(&mut batch) && gatherer.add(&batch) {
        meter.show(|| match reading.fraction() {
            Some(done) => format!("reading: {:.0}%", done * 100.0),
            None => "tracing".into(),
        });
    }
    let evidence = gatherer.finish();
    match from_start.and_then(|replay| LateGaps(evidence.gaps.clone()).announce_all_in(replay)) {
        Some(replay) => {
            drop(evidence);
            Gatherer::new(new_trackers(), range).read(&mut ReadAhead::new(replay))
        }
        None => evidence,
    }
}

pub fn refusal(NoMatch { what, wanted, names }: NoMatch, evidence: &Evidence) -> anyhow::Error {
    if evidence.is_cut_short {
        return anyhow!(
            "the trace is too long to explain whole, and its first part has no {what}; choose a part with --from and --to"
        );
    }
    let fix = suggestion(&wanted, names.iter().map(String::as_str));
    let fix =
        fix.unwrap_or_else(|| "`tracetop report` lists the processes, cgroups and markers".into());
    anyhow!("the trace has no {what}; {fix}")
}
