//! `tracetop why`.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Result;

use super::args::WhyArgs;
use super::evidence::{Gathered, gather, refusal};
use super::tell;
use crate::columns::units::{self, offset};
use crate::event::Hit;
use crate::event::text::printable;
use crate::report::{SCREEN_ROWS, answer_lines, rows_of, write_answer};
use crate::track::Frame;
use crate::why::{Answer, Conclusion, Evidence, Question};

pub fn run(args: &WhyArgs) -> Result<()> {
    let input = &args.input;
    let of_markers = args.marker.is_some() || args.frames || args.starts || args.anrs;
    let Gathered { evidence, question, notices } = gather(input, args.cgroup.clone(), of_markers)?;
    let processes = input.pids.clone();
    let question = match args.marker.clone() {
        _ if args.frames => Question::Frames(processes),
        _ if args.starts => Question::Startups(processes),
        _ if args.anrs => Question::Anrs(processes),
        Some(name) => Question::Marker { name, processes },
        None => question,
    };
    let mut answer = question.answer(&evidence).map_err(|no_match| refusal(no_match, &evidence))?;
    let mut out = BufWriter::new(io::stdout().lock());
    if !args.json {
        let hit = evidence.hit.as_ref().filter(|_| question == Question::Anyone);
        let recorded = hit.map(|hit| format!("Recorded because {}.", printable(&units::hit(hit))));
        let next =
            next_command(&answer, hit, input.source.as_deref()).map(|it| format!("Next: {it}"));
        let closing = Vec::from_iter(recorded.into_iter().chain(next));
        let taken: usize = closing.iter().chain(&answer.warnings).map(|it| rows_of(it)).sum();
        let most_rows =
            if args.all { usize::MAX } else { SCREEN_ROWS - taken.min(SCREEN_ROWS / 3) };
        let lines = answer_lines(&answer, most_rows).into_iter().map(|line| line.text);
        lines.chain(closing).try_for_each(|line| writeln!(out, "{line}"))?;
        out.flush()?;
    }
    answer.warnings.iter().for_each(|warning| tell(warning));
    if args.json {
        answer.warnings.splice(..0, notices);
        write_answer(&mut out, &answer)?;
    }
    Ok(out.flush()?)
}

/// The command that explains just the hit that a file was recorded for. Without one, it explains the
/// worst finding's longest wait, if that is a small part of it. Live, it asks about the culprit.
fn next_command(answer: &Answer, hit: Option<&Hit>, source: Option<&Path>) -> Option<String> {
    let Some(source) = source else {
        let lead = answer.groups.first().filter(|_| answer.conclusion == Conclusion::HeldUp)?;
        let culprit = lead.chain.last().filter(|step| step.thread.pid != lead.thread.pid)?;
        return Some(format!("tracetop why --pid {}", culprit.thread.pid));
    };
    let of_hit = hit.filter(|hit| hit.tid > 0).map(|hit| (hit.tid, hit.time_to_explain()));
    let (tid, wait) = of_hit.or_else(|| {
        let finding = answer.groups.first().filter(|_| answer.stories.is_empty())?;
        let wait = finding.longest_lost_wait()?.time.clone();
        let is_small = wait.end - wait.start < (finding.time.end - finding.time.start) / 2;
        let is_worth_it = wait.end - wait.start > (finding.time.end - finding.time.start) / 100;
        (is_small && is_worth_it).then_some((finding.thread.id.tid, wait))
    })?;
    let path = source.to_str().filter(|path| *path != "-" && printable(path) == *path)?;
    let path = if path.starts_with('-') { format!("./{path}") } else { path.into() };
    let path = shlex::try_quote(&path).ok()?;
    let [from, to] = [wait.start, wait.end].map(|ts| offset(ts.saturating_sub(answer.trace_start)));
    Some(format!("tracetop why --pid {tid} --from {from} --to {to} {path}"))
}

/// Why the thread that met a trigger took so long, given the evidence of that time.
pub fn explain_hit(hit: &Hit, evidence: &Evidence) -> Option<Answer> {
    let as_thread = || Question::Thread { tid: hit.tid, born: None }.answer(evidence);
    let frame = evidence.frames.iter().find(|it| hit.what == Frame::NAME && it.start == hit.start);
    let question = frame.map_or(Question::Slice, |it| Question::Frame {
        process: it.process,
        token: it.frame.token,
    });
    let question = if hit.is_anr() { Question::Anrs(vec![hit.tid.to_string()]) } else { question };
    let answer = question.answer(evidence).or_else(|_| as_thread());
    answer.ok().filter(|answer| !answer.findings.is_empty())
}
