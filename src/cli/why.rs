//! `tracetop why`.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::args::{InputArgs, WhyArgs};
use super::input::Extras;
use super::meter::Meter;
use super::near_matches::suggestion;
use super::reading::Reading;
use super::tell;
use crate::columns::units::{self, offset};
use crate::event::text::printable;
use crate::event::{Batch, Feed, Hit, read_while};
use crate::model::Settings;
use crate::report::{answer_lines, write_answer};
use crate::session::LateGaps;
use crate::source::ReadAhead;
use crate::track::{Frame, Trackers};
use crate::why::{Answer, Evidence, Gatherer, NoMatch, Question};

const LIVE_DURATION: Duration = Duration::from_secs(3);

pub fn run(args: &WhyArgs) -> Result<()> {
    let input = &args.input;
    let mut reading = match input.source {
        Some(_) => Reading::open(input, Extras::default())?,
        None => {
            let duration =
                input.duration.or(input.live.command.is_empty().then_some(LIVE_DURATION));
            let input = InputArgs { duration, ..input.clone() };
            let of_markers = args.marker.is_some() || args.frames || args.starts;
            Reading::explain(&input, of_markers, args.cgroup.clone())?
        }
    };
    let processes = input.pids.clone();
    let question = match (args.marker.clone(), args.cgroup.clone(), reading.command_pid()) {
        _ if args.frames => Question::Frames(processes),
        _ if args.starts => Question::Startups(processes),
        (Some(name), ..) => Question::Marker { name, processes },
        (_, Some(glob), _) => Question::Cgroup(glob),
        _ if !processes.is_empty() => Question::Processes(processes),
        (.., Some(pid)) => Question::Command(pid),
        (.., None) => Question::Anyone,
    };
    let evidence = gather(&mut reading);
    reading.check_range()?;
    // To stop reading would end the command.
    if reading.command_pid().is_some() {
        read_while(&mut reading, |_| true);
    }
    let notices = std::mem::take(&mut reading.notices);
    drop(reading);

    let mut answer = question.answer(&evidence).map_err(|no_match| refusal(no_match, &evidence))?;
    let mut out = BufWriter::new(io::stdout().lock());
    if !args.json {
        let hit = evidence.hit.as_ref().filter(|_| question == Question::Anyone);
        if let Some(hit) = hit {
            writeln!(out, "Recorded because {}.\n", printable(&units::hit(hit)))?;
        }
        answer_lines(&answer).iter().try_for_each(|line| writeln!(out, "{}", line.text))?;
        if let Some(command) = input.source.as_deref().and_then(|it| next_command(&answer, hit, it))
        {
            writeln!(out, "Next: {command}")?;
        }
        out.flush()?;
    }
    answer.warnings.iter().for_each(|warning| tell(warning));
    if args.json {
        answer.warnings.splice(..0, notices);
        write_answer(&mut out, &answer)?;
    }
    Ok(out.flush()?)
}

fn gather(reading: &mut Reading) -> Evidence {
    let from_start = reading.decode_ahead();
    let new_trackers = || Trackers::new(Settings::REPORT.keep_ended);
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

/// The command that explains just the hit that a file was recorded for. Without one, it explains the
/// worst finding's longest wait, if that is a small part of it.
fn next_command(answer: &Answer, hit: Option<&Hit>, source: &Path) -> Option<String> {
    let of_hit = hit.filter(|hit| hit.tid > 0).map(|hit| (hit.tid, hit.time_to_explain()));
    let (tid, wait) = of_hit.or_else(|| {
        let finding = answer.findings.first()?;
        let wait = finding.longest_lost_wait()?.time.clone();
        let is_small = wait.end - wait.start < (finding.time.end - finding.time.start) / 2;
        is_small.then_some((finding.thread.id.tid, wait))
    })?;
    let path = source.to_str().filter(|path| *path != "-" && printable(path) == *path)?;
    let path = if path.starts_with('-') { format!("./{path}") } else { path.into() };
    let path = shlex::try_quote(&path).ok()?;
    let [from, to] = [wait.start, wait.end].map(|ts| offset(ts.saturating_sub(answer.trace_start)));
    Some(format!("tracetop why --pid {tid} --from {from} --to {to} {path}"))
}

fn refusal(NoMatch { what, wanted, names }: NoMatch, evidence: &Evidence) -> anyhow::Error {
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

/// Why the thread that met a trigger took so long, given the evidence of that time.
pub fn explain_hit(hit: &Hit, evidence: &Evidence) -> Option<Answer> {
    let as_thread = || Question::Thread { tid: hit.tid, born: None }.answer(evidence);
    let frame = evidence.frames.iter().find(|it| hit.what == Frame::NAME && it.start == hit.start);
    let question = frame.map_or(Question::Slice, |it| Question::Frame {
        process: it.process,
        token: it.frame.token,
    });
    let answer = question.answer(evidence).or_else(|_| as_thread());
    answer.ok().filter(|answer| !answer.findings.is_empty())
}
