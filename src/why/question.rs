//! Which stretches of which threads a question is about.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::advice::warnings;
use super::cause::Cause;
use super::conclusion::{Conclusion, Scope, conclude};
use super::critical_path::{PathStep, critical_path};
use super::crowds::explain_all;
use super::evidence::{Evidence, Slice, Thread, ThreadIndex};
use super::explain::{explain, explain_named};
use super::finding::Finding;
use super::frames::{explain_frame, explain_timed_frame, good_frames, worst_frames};
use super::kept::MARGIN;
use super::pieces::{Asked, Judge};
use super::ranking::{is_much, longest_unanswered, worst_off};
use super::remarks::of_flow;
use super::responses::{Responses, responses};
use super::starts::explain_startup;
use super::stories::{Story, explain_anr, unasked};
use super::times::{Time, common, length};
use crate::event::cgroup_path::{CgroupPattern, cgroup_name, lineage};
use crate::event::text::lossy;
use crate::model::NamePattern;
use crate::source::proc::is_chosen;
use crate::subjects::kills::Kill;
use crate::track::{Pattern, TaskId};

const MOST_SLICES: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// The threads that lost the most time.
    Anyone,
    /// The processes with these pids or names.
    Processes(Vec<String>),
    /// The process with this id, and all that it started.
    Command(i32),
    /// The longest slices of a name, in these processes or in any.
    Marker {
        name: String,
        processes: Vec<String>,
    },
    Process(TaskId),
    /// The threads in and beneath the cgroups that have this path or name, which may be a glob.
    Cgroup(String),
    /// One thread. If `born` is not given, this is the most recent thread that had the tid.
    Thread {
        tid: i32,
        born: Option<u64>,
    },
    /// The slice whose time is exactly the range, or whose first or last part is the range.
    Slice,
    /// The frame whose time is the range.
    Frame {
        process: TaskId,
        token: Option<i64>,
    },
    /// The worst janky frames of these processes, or of any.
    Frames(Vec<String>),
    /// The slowest launches of these processes, or of any.
    Startups(Vec<String>),
    /// The first ANRs of these processes, or of any.
    Anrs(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub range: Time,
    pub trace_start: u64,
    /// The findings that lost the most time come first. Among slices, the longest comes first.
    pub findings: Vec<Finding>,
    /// The findings again, with threads that are alike summed. The group that the conclusion is
    /// about comes first.
    pub groups: Vec<Finding>,
    /// The ANRs, frames and starts whose parts the findings begin with.
    pub stories: Vec<Story>,
    pub conclusion: Conclusion,
    /// It is `None` unless the threads in question have served some client.
    pub responses: Option<Responses>,
    /// For a command that has started others: the steps that determine its wall time.
    pub path: Vec<PathStep>,
    pub is_of_phone: bool,
    /// How many frames the apps drew, if nobody was named and none of those frames was janky.
    pub good_frames: u64,
    /// Whether nobody was named.
    pub is_of_machine: bool,
    /// The kills of the processes that the question is about, the oldest first.
    pub kills: Vec<Kill>,
    pub warnings: Vec<String>,
    /// Whether the trace showed enough that an answer with no findings means that nothing was
    /// wrong.
    pub is_well_seen: bool,
    /// How many threads that lost much are not listed, because they are at nice 19 or in SCHED_IDLE.
    pub waiting_in_background: usize,
}

/// The evidence has nothing that the question names.
#[derive(Debug)]
pub struct NoMatch {
    /// What was looked for, such as "process `shop`".
    pub what: String,
    /// The name that was asked for. The next field has the names that exist.
    pub wanted: String,
    pub names: Vec<String>,
}

/// Returns the answer about the server that was longest over a request, unless that answer is calm. A client
/// on another host has no thread here to lose time, but the machine can't be called calm while it waits.
fn of_slowest_server(evidence: &Evidence) -> Option<Answer> {
    let owed = evidence.threads.iter().flat_map(|thread| {
        let sure = thread.exchanges.owed.iter().filter(|it| it.facts.pattern <= Pattern::First);
        sure.map(|it| (length(&common(&it.time, &evidence.range)), thread.process))
    });
    let (_, server) = owed.max().filter(|&(ns, _)| is_much(0, ns, 0))?;
    Question::Process(server).answer(evidence).ok().filter(|it| it.conclusion != Conclusion::Calm)
}

impl Question {
    pub fn answer(&self, evidence: &Evidence) -> Result<Answer, NoMatch> {
        let mut judge = Judge::new(evidence);
        let mut waiting_in_background = 0;
        let (mut scope, mut served, mut path) = (Scope::Stretches, None, Vec::new());
        let stories = self.stories(&judge)?;
        let mut findings = match self {
            Self::Anyone => {
                scope = Scope::Machine;
                let mut findings;
                (findings, waiting_in_background) = worst_off(&judge);
                findings.extend(of_hit(&judge, &findings));
                findings.extend(findings.is_empty().then(|| longest_unanswered(&judge)).flatten());
                let has_other_news = !stories.is_empty() || !evidence.kills.listed.is_empty();
                if findings.is_empty()
                    && !has_other_news
                    && let Some(answer) = of_slowest_server(evidence)
                {
                    return Ok(answer);
                }
                findings
            }
            Self::Marker { name, processes } => {
                of_slices(&judge, longest_slices(evidence, name, processes)?)
            }
            &Self::Frame { process, token } if stories.is_empty() => some_of(
                explain_frame(&judge, process, token, &evidence.range),
                "sign of that frame's threads",
            )?,
            Self::Frame { .. } | Self::Frames(_) | Self::Startups(_) | Self::Anrs(_) => Vec::new(),
            Self::Slice => {
                let range = &evidence.range;
                let shares_an_edge =
                    |time: &Time| time.start == range.start || time.end == range.end;
                let is_it =
                    |it: &&Slice| common(&it.time, range) == *range && shares_an_edge(&it.time);
                let slice = evidence.slices.iter().filter(is_it).min_by_key(|it| length(&it.time));
                of_slices(&judge, vec![slice.ok_or_else(|| no_match("slice of one thread there"))?])
            }
            _ => {
                let threads = self.threads(evidence)?;
                (scope, served) = (Scope::Threads, responses(&judge, &threads));
                path = self.path(&judge, &threads).unwrap_or_default();
                let lives = threads
                    .into_iter()
                    .map(|it| (it, common(&evidence.thread(it).life(), &evidence.range)));
                let lives = Vec::from_iter(lives.filter(|(_, time)| !time.is_empty()));
                if lives.is_empty() {
                    return Err(no_match("sign of it in this time"));
                }
                explain_all(&mut judge, &lives)
            }
        };
        // The parts of a frame stay in the order of their starts, and the longest slice stays first.
        if !matches!(self, Self::Frame { .. } | Self::Marker { .. }) {
            findings.sort_by_key(|it| {
                let lost_ns = if scope == Scope::Machine { it.notable.ns } else { it.lost_ns };
                (Reverse(lost_ns), Reverse(it.states.running_ns), it.thread.id, it.time.start)
            });
        }
        findings.splice(..0, stories.iter().flat_map(|story| story.parts.iter().cloned()));
        let seen_ns = |time_slices: &Vec<(Time, _)>| {
            time_slices.iter().map(|it| length(&common(&it.0, &evidence.range))).sum::<u64>()
        };
        let least_seen_ns = evidence
            .time_slices
            .iter()
            .filter(|time_slices| !time_slices.is_empty())
            .map(seen_ns)
            .min();
        let is_in_question = |kill: &&Kill| {
            // A job that was short of memory has the same cause as a kill at that time.
            let is_near = |it: &Finding| {
                it.marker.is_some()
                    && it.ns_of(Cause::Memory) > it.whole_ns / 10
                    && (it.time.start.saturating_sub(MARGIN)..it.time.end.saturating_add(MARGIN))
                        .contains(&kill.ts)
            };
            *self == Self::Anyone
                || findings.iter().any(|it| it.thread.pid == kill.process.tid || is_near(it))
        };
        let mut answer = Answer {
            kills: evidence.kills.listed.iter().filter(is_in_question).cloned().collect(),
            range: evidence.range.clone(),
            trace_start: evidence.trace_start,
            warnings: warnings(evidence, &findings),
            is_well_seen: evidence.has_wakings
                && least_seen_ns.is_some_and(|ns| ns > length(&evidence.range) / 2),
            findings,
            stories,
            waiting_in_background,
            responses: served,
            path,
            is_of_phone: evidence.is_of_phone,
            is_of_machine: scope == Scope::Machine,
            good_frames: if scope == Scope::Machine { good_frames(evidence) } else { 0 },
            ..Answer::default()
        };
        conclude(&mut answer, scope, evidence);
        Ok(answer)
    }

    /// Returns whether it is about slices, frames, starts or ANRs, and not about all that some threads did.
    pub fn is_of_jobs(&self) -> bool {
        use Question::{Anrs, Frame, Frames, Marker, Slice, Startups};
        matches!(self, Marker { .. } | Slice | Frame { .. } | Frames(_) | Startups(_) | Anrs(_))
    }

    fn stories(&self, judge: &Judge) -> Result<Vec<Story>, NoMatch> {
        let evidence = judge.evidence;
        match self {
            Self::Anyone => Ok(unasked(judge)),
            // A frame that is still being drawn has no interval.
            Self::Frame { process, .. } => {
                let frame = evidence
                    .frames
                    .iter()
                    .find(|it| (it.process, it.start) == (*process, evidence.range.start));
                Ok(Vec::from_iter(frame.and_then(|frame| explain_timed_frame(judge, frame))))
            }
            Self::Frames(processes) => some_of(
                worst_frames(judge, &process_filter(evidence, processes)?, MOST_SLICES),
                "frame with its threads",
            ),
            Self::Startups(processes) => {
                let is_chosen = process_filter(evidence, processes)?;
                let mut startups = Vec::from_iter(
                    evidence.startups.iter().filter(|it| it.main_thread.is_some_and(&is_chosen)),
                );
                startups.sort_by_key(|it| Reverse(it.ns));
                let stories = startups
                    .into_iter()
                    .take(MOST_SLICES)
                    .filter_map(|it| explain_startup(judge, it));
                some_of(stories.collect(), "app start with its main thread")
            }
            Self::Anrs(processes) => {
                let is_chosen = process_filter(evidence, processes)?;
                let anrs =
                    evidence.anrs.listed.iter().filter(|it| it.main_thread.is_some_and(&is_chosen));
                some_of(
                    anrs.filter_map(|it| explain_anr(judge, it)).take(MOST_SLICES).collect(),
                    "ANR with its main thread",
                )
            }
            _ => Ok(Vec::new()),
        }
    }

    /// A server's children end one by one too, so only a process that has ended is taken for a command.
    fn path(&self, judge: &Judge, threads: &[ThreadIndex]) -> Option<Vec<PathStep>> {
        let evidence = judge.evidence;
        let root = *threads
            .iter()
            .min_by_key(|&&it| (evidence.thread(it).id.born, evidence.thread(it).id.tid))?;
        let first = evidence.thread(root);
        let is_command = match self {
            Self::Command(_) => true,
            Self::Processes(_) | Self::Process(_) => {
                first.ended_at.is_some_and(|at| at <= evidence.range.end)
            }
            _ => false,
        };
        is_command.then(|| critical_path(judge, root, &descendants(evidence, first.process.tid)))
    }

    pub(super) fn threads(&self, evidence: &Evidence) -> Result<Vec<ThreadIndex>, NoMatch> {
        let those = |is_wanted: &dyn Fn(&Thread) -> bool| {
            Vec::from_iter(evidence.indices().filter(|&index| is_wanted(evidence.thread(index))))
        };
        Ok(match *self {
            Self::Processes(ref words) => return chosen(evidence, words),
            Self::Command(pid) => descendants(evidence, pid),
            Self::Cgroup(ref glob) => return in_cgroup(evidence, glob),
            Self::Process(process) => those(&|thread| thread.process == process),
            Self::Thread { tid, born: Some(born) } => {
                those(&|thread| thread.id == TaskId { tid, born })
            }
            Self::Thread { tid, born: None } => Vec::from_iter(evidence.find(tid)),
            _ => Vec::new(),
        })
    }
}

pub(super) fn no_match(what: &str) -> NoMatch {
    NoMatch { what: what.into(), wanted: String::new(), names: Vec::new() }
}

/// Explains the trigger hit for which the file was recorded, unless its thread already has a
/// finding. The hit may be too short to stand out in the whole file.
fn of_hit(judge: &Judge, others: &[Finding]) -> Option<Finding> {
    let evidence = judge.evidence;
    let hit = evidence.hit.as_ref()?;
    let index =
        evidence.find(hit.tid).filter(|_| others.iter().all(|it| it.thread.id.tid != hit.tid))?;
    let time =
        common(&common(&hit.time_to_explain(), &evidence.thread(index).life()), &evidence.range);
    (!time.is_empty()).then(|| explain(judge, index, time))
}

fn in_cgroup(evidence: &Evidence, glob: &str) -> Result<Vec<ThreadIndex>, NoMatch> {
    let pattern = CgroupPattern::new(glob);
    let paths = || evidence.labels.cgroups.texts();
    let is_inside = Vec::from_iter(paths().map(|path| pattern.covers(path)));
    if !is_inside.contains(&true) {
        let names =
            paths().flat_map(lineage).flat_map(|path| [path.into(), cgroup_name(path)]).collect();
        return Err(NoMatch { what: format!("cgroup `{glob}`"), wanted: glob.into(), names });
    }
    let is_member = |&index: &ThreadIndex| {
        let stays = evidence.thread(index).stays(&evidence.range);
        stays.into_iter().any(|(cgroup, _)| cgroup.is_some_and(|id| is_inside[id.0 as usize]))
    };
    Ok(evidence.indices().filter(is_member).collect())
}

/// The threads of the processes that `words` name. A word that matches no process may match threads
/// instead.
fn chosen(evidence: &Evidence, words: &[String]) -> Result<Vec<ThreadIndex>, NoMatch> {
    let comm = |thread: &Thread| lossy(thread.comm.bytes());
    let mut threads = Vec::new();
    for word in words.chunks(1) {
        let leads_chosen =
            |it: &&Thread| it.id == it.process && is_chosen(word, it.id.tid, &comm(it));
        let by_comm =
            FxHashSet::from_iter(evidence.threads.iter().filter(leads_chosen).map(|it| it.id));
        let in_process = |it: &Thread| {
            by_comm.contains(&it.process) || is_chosen(word, it.process.tid, &it.process_name)
        };
        let has_process = evidence.threads.iter().any(in_process);
        let is_wanted = |it: &Thread| {
            if has_process { in_process(it) } else { is_chosen(word, it.id.tid, &comm(it)) }
        };
        let count = threads.len();
        threads.extend(evidence.indices().filter(|&index| is_wanted(evidence.thread(index))));
        if threads.len() == count {
            let names_of = |it: &Thread| [it.process_name.to_string(), comm(it)];
            let names = evidence.threads.iter().flat_map(names_of).collect();
            return Err(NoMatch {
                what: format!("process or thread `{}`", word[0]),
                wanted: word[0].clone(),
                names,
            });
        }
    }
    threads.sort_unstable();
    threads.dedup();
    Ok(threads)
}

fn descendants(evidence: &Evidence, pid: i32) -> Vec<ThreadIndex> {
    let mut by_birth = Vec::from_iter(evidence.indices());
    by_birth.sort_by_key(|&index| evidence.thread(index).id.born);
    let first = by_birth.iter().map(|&index| evidence.thread(index).id).find(|id| id.tid == pid);
    let mut family = FxHashSet::from_iter(first);
    // A list from /proc can name a thread before the creation of its parent is read, so one pass
    // may not be enough.
    loop {
        let count = family.len();
        for thread in by_birth.iter().map(|&index| evidence.thread(index)) {
            if family.contains(&thread.process)
                || thread.parent.is_some_and(|it| family.contains(&it))
            {
                family.insert(thread.id);
            }
        }
        if family.len() == count {
            by_birth.retain(|&index| family.contains(&evidence.thread(index).id));
            return by_birth;
        }
    }
}

/// Returns them with the longest first.
pub(super) fn longest_slices<'a>(
    evidence: &'a Evidence,
    name: &str,
    processes: &[String],
) -> Result<Vec<&'a Slice>, NoMatch> {
    let threads = chosen(evidence, processes)?;
    let is_in_process =
        |it: &&Slice| processes.is_empty() || threads.binary_search(&it.thread).is_ok();
    let pattern = NamePattern::new(name);
    let is_named = Vec::from_iter(evidence.labels.slices.texts().map(|text| pattern.covers(text)));
    let in_range = |slice: &Slice| common(&slice.time, &evidence.range);
    let is_in_range =
        |it: &&Slice| !in_range(it).is_empty() || evidence.range.contains(&it.time.start);
    let slices = evidence.slices.iter().filter(is_in_process).filter(is_in_range);
    let mut found = Vec::from_iter(slices.clone().filter(|slice| is_named[slice.name.0 as usize]));
    if found.is_empty() {
        let ids = FxHashSet::from_iter(slices.map(|slice| slice.name));
        let names = ids.into_iter().map(|id| evidence.labels.slices[id].text.to_string()).collect();
        let thread = match processes {
            [] => "any thread".into(),
            _ => format!("a thread of `{}`", processes.join("` or `")),
        };
        return Err(NoMatch {
            what: format!("slice `{name}` on {thread}"),
            wanted: name.into(),
            names,
        });
    }
    found.sort_by_key(|slice| (Reverse(length(&in_range(slice))), slice.time.start));
    Ok(found)
}

fn some_of<T>(found: Vec<T>, what: &str) -> Result<Vec<T>, NoMatch> {
    if found.is_empty() { Err(no_match(what)) } else { Ok(found) }
}

/// Returns a test for the processes that `words` name. With no words, every process passes.
pub(super) fn process_filter(
    evidence: &Evidence,
    words: &[String],
) -> Result<impl Fn(TaskId) -> bool + use<>, NoMatch> {
    let threads = chosen(evidence, words)?.into_iter();
    let processes = FxHashSet::from_iter(threads.map(|index| evidence.thread(index).process));
    Ok(move |process| processes.is_empty() || processes.contains(&process))
}

fn of_slices(judge: &Judge, slices: Vec<&Slice>) -> Vec<Finding> {
    let evidence = judge.evidence;
    let of_slice = |slice: &Slice| {
        let (name, time) = (
            evidence.labels.slices[slice.name].text.to_string(),
            common(&slice.time, &evidence.range),
        );
        let mut finding = explain_named(judge, slice.thread, Asked::Throughout, time, name);
        finding.remarks.extend((!slice.is_whole).then(|| evidence.words_for_unended(slice)));
        finding.remarks.extend(of_flow(evidence, slice));
        finding
    };
    slices.into_iter().take(MOST_SLICES).map(of_slice).collect()
}
