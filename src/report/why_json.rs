//! `why --json`.

use std::io::{self, Write};

use serde::Serialize;

use super::objects::Object;
use super::why_summary::summary;
use super::write_pretty;
use crate::subjects::kills;
use crate::track::Frame;
use crate::track::clusters::cluster_name;
use crate::why::{
    Answer, CauseRow, Culprit, Finding, PathStep, Rival, SliceTime, StackTime, Step, Wait,
};

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    summary: String,
    verdict: &'static str,
    start_ns: u64,
    duration_ns: u64,
    warnings: &'a [String],
    findings: Vec<FindingObject<'a>>,
    kills: Vec<Object<'a>>,
    responses: Option<ResponsesObject<'a>>,
    path: Vec<PathObject<'a>>,
}

#[derive(Serialize)]
struct ResponsesObject<'a> {
    address: &'a str,
    count: usize,
    p50_ns: Option<u64>,
    max_ns: Option<u64>,
    owed_ns: Option<u64>,
}

#[derive(Serialize)]
struct PathObject<'a> {
    pid: i32,
    process: &'a str,
    command: &'a str,
    start_ns: u64,
    duration_ns: u64,
    doing: CauseObject<'a>,
}

#[derive(Serialize)]
struct StretchObject<'a> {
    start_ns: u64,
    duration_ns: u64,
    cpu_ns: u64,
    functions: Vec<FunctionObject<'a>>,
}

#[derive(Serialize)]
struct RivalObject<'a> {
    pid: i32,
    process: &'a str,
    cgroup: Option<&'a str>,
    share: f64,
}

#[derive(Serialize)]
struct FindingObject<'a> {
    tid: i32,
    thread: &'a str,
    pid: i32,
    process: &'a str,
    command: &'a str,
    marker: Option<&'a str>,
    context: Option<&'a str>,
    start_ns: u64,
    duration_ns: u64,
    lost_ns: u64,
    similar: usize,
    states: States,
    causes: Vec<CauseObject<'a>>,
    chain: Vec<StepObject<'a>>,
    longest_waits: Vec<WaitObject<'a>>,
    longest_stretch: Option<StretchObject<'a>>,
    slices: Vec<SliceObject<'a>>,
    frame: Option<FrameObject>,
    phases: Vec<PhaseObject<'a>>,
    remarks: &'a [String],
}

#[derive(Serialize)]
struct FrameObject {
    token: Option<i64>,
    late_start_ns: Option<i64>,
    overrun_ns: Option<i64>,
    gpu_ns: Option<u64>,
}

#[derive(Serialize)]
struct PhaseObject<'a> {
    name: &'a str,
    start_ns: u64,
    ns: u64,
    largest: Option<SliceObject<'a>>,
}

#[derive(Serialize)]
struct CpuObject {
    cluster: Option<String>,
    khz: Option<u32>,
    ns: u64,
}

#[derive(Serialize)]
struct SliceObject<'a> {
    name: &'a str,
    self_ns: u64,
    count: u64,
}

#[derive(Serialize)]
struct States {
    cpu_ns: u64,
    runnable_ns: u64,
    sleeping_ns: u64,
    blocked_ns: u64,
    stopped_ns: u64,
    unknown_ns: u64,
}

#[derive(Serialize)]
struct CauseObject<'a> {
    cause: &'static str,
    ns: u64,
    count: u64,
    max_ns: u64,
    detail: Option<&'a str>,
    by: Option<By<'a>>,
    address: Option<&'a str>,
    rivals: Vec<RivalObject<'a>>,
    functions: Vec<FunctionObject<'a>>,
    stacks: Vec<StackObject<'a>>,
    slices: Vec<SliceObject<'a>>,
    cpus: Vec<CpuObject>,
}

#[derive(Serialize)]
struct FunctionObject<'a> {
    name: &'a str,
    file: &'a str,
    ns: u64,
}

#[derive(Serialize)]
struct StackObject<'a> {
    ns: u64,
    frames: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum By<'a> {
    Thread { name: &'a str, tid: i32, pid: i32, process: &'a str },
    Cgroup { name: &'a str },
    Disk { name: &'a str },
    Irq { name: &'a str },
    Address { name: &'a str },
}

#[derive(Serialize)]
struct StepObject<'a> {
    tid: i32,
    thread: &'a str,
    serving_pid: Option<i32>,
    #[serde(flatten)]
    doing: CauseObject<'a>,
}

#[derive(Serialize)]
struct WaitObject<'a> {
    start_ns: u64,
    duration_ns: u64,
    cause: &'static str,
    stack: &'a [String],
}

pub fn write_answer(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    let document = Document {
        version: 1,
        summary: summary(answer).join(" "),
        verdict: answer.conclusion.verdict(),
        start_ns: answer.range.start,
        duration_ns: answer.range.end - answer.range.start,
        warnings: &answer.warnings,
        findings: answer.findings.iter().map(finding).collect(),
        kills: Object::list(&kills::columns::kills(answer.trace_start), &answer.kills),
        responses: answer.responses.as_ref().map(|it| ResponsesObject {
            address: &it.address,
            count: it.count,
            p50_ns: (it.count > 0).then_some(it.median_ns),
            max_ns: (it.count > 0).then_some(it.longest_ns),
            owed_ns: it.owed_ns,
        }),
        path: answer.path.iter().map(path_step).collect(),
    };
    write_pretty(out, &document)
}

fn finding(finding: &Finding) -> FindingObject<'_> {
    let states = finding.states;
    FindingObject {
        tid: finding.thread.id.tid,
        thread: &finding.thread.thread,
        pid: finding.thread.pid,
        process: &finding.thread.process,
        command: &finding.thread.command,
        marker: finding.marker.as_deref(),
        context: finding.context.as_deref(),
        start_ns: finding.time.start,
        duration_ns: finding.time.end - finding.time.start,
        lost_ns: finding.lost_ns,
        similar: finding.similar,
        states: States {
            cpu_ns: states.running_ns,
            runnable_ns: states.runnable_ns,
            sleeping_ns: states.sleeping_ns,
            blocked_ns: states.blocked_ns,
            stopped_ns: states.stopped_ns,
            unknown_ns: states.unknown_ns,
        },
        causes: finding.causes.iter().map(cause).collect(),
        chain: finding.chain.iter().map(step).collect(),
        longest_waits: finding.longest_waits.iter().map(wait).collect(),
        longest_stretch: finding.longest_stretch.as_ref().map(|it| StretchObject {
            start_ns: it.time.start,
            duration_ns: it.time.end - it.time.start,
            cpu_ns: it.running.ns,
            functions: it.running.places.functions.iter().filter_map(function).collect(),
        }),
        slices: finding.slices.iter().map(slice).collect(),
        frame: finding.frame.map(|Frame { token, late_start_ns, overrun_ns, gpu_ns, .. }| {
            FrameObject { token, late_start_ns, overrun_ns, gpu_ns }
        }),
        phases: Vec::from_iter(finding.phases.iter().map(|it| PhaseObject {
            name: it.name,
            start_ns: it.start,
            ns: it.ns,
            largest: it.largest.as_ref().map(slice),
        })),
        remarks: &finding.remarks,
    }
}

fn slice(it: &SliceTime) -> SliceObject<'_> {
    SliceObject { name: &it.name, self_ns: it.ns, count: it.count }
}

fn cause(row: &CauseRow) -> CauseObject<'_> {
    let by = row.by.as_ref().map(|by| match by {
        Culprit::Thread(it) => {
            By::Thread { name: &it.thread, tid: it.id.tid, pid: it.pid, process: &it.process }
        }
        Culprit::Cgroup(name) => By::Cgroup { name },
        Culprit::Disk(name) => By::Disk { name },
        Culprit::Irq(name) => By::Irq { name },
        Culprit::Address(name) => By::Address { name },
    });
    let CauseRow { ns, count, longest_ns: max_ns, .. } = *row;
    CauseObject {
        cause: row.cause.name(),
        ns,
        count,
        max_ns,
        detail: row.detail.as_deref(),
        by,
        address: row.address.as_deref(),
        rivals: row.rivals.iter().map(rival).collect(),
        functions: row.places.functions.iter().filter_map(function).collect(),
        stacks: row.places.stacks.iter().map(stack).collect(),
        slices: row.slices.iter().map(slice).collect(),
        cpus: Vec::from_iter(row.cpus.iter().map(|it| CpuObject {
            cluster: it.cluster.map(cluster_name),
            khz: it.khz,
            ns: it.ns,
        })),
    }
}

fn rival(it: &Rival) -> RivalObject<'_> {
    RivalObject {
        pid: it.pid,
        process: &it.process,
        cgroup: it.cgroup.as_deref(),
        share: it.share(),
    }
}

fn path_step(PathStep { thread, start, ns, doing }: &PathStep) -> PathObject<'_> {
    let (process, command) = (&thread.process, &thread.command);
    PathObject {
        pid: thread.pid,
        process,
        command,
        start_ns: *start,
        duration_ns: *ns,
        doing: cause(doing),
    }
}

fn function(StackTime { stack, ns, .. }: &StackTime) -> Option<FunctionObject<'_>> {
    let frame = stack.own_part().first()?;
    Some(FunctionObject { name: &frame.function, file: &frame.file, ns: *ns })
}

fn stack(StackTime { stack, ns, .. }: &StackTime) -> StackObject<'_> {
    StackObject { ns: *ns, frames: stack.0.iter().map(|frame| &*frame.function).collect() }
}

fn step(step: &Step) -> StepObject<'_> {
    StepObject {
        tid: step.thread.id.tid,
        thread: &step.thread.thread,
        serving_pid: step.serving.as_ref().map(|it| it.pid),
        doing: cause(&step.doing),
    }
}

fn wait(wait: &Wait) -> WaitObject<'_> {
    let duration_ns = wait.time.end - wait.time.start;
    WaitObject {
        start_ns: wait.time.start,
        duration_ns,
        cause: wait.cause.cause.name(),
        stack: &wait.stack,
    }
}
