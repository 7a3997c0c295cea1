//! The running kernel: a reader thread for its trace buffer, and a sampler thread for /proc.

mod access;
mod addresses;
mod android;
mod atrace;
pub mod catalogue;
mod control;
mod cpu_visit;
pub mod doctor;
mod focus;
mod hogs;
mod instance;
mod instance_name;
mod interference;
mod journal;
mod kallsyms;
mod kernel_symbols;
mod lock;
mod options;
mod outsiders;
mod pace;
mod pipes;
mod priority;
mod probes;
pub mod protection;
mod reader;
mod sampler_thread;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), path = "no_sampling.rs")]
pub mod sampling;
mod shared;
mod socket_budget;
mod stack_budget;
mod stacks;
mod starvation;
mod steering;
mod switches;
mod top_level;
mod tracefs;
mod tracer;
mod vendor;
mod writes;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::{io, mem, process};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use nix::time::ClockId;

use self::addresses::Addresses;
pub use self::android::is_android;
pub use self::control::{Control, Request};
use self::focus::Focus;
use self::interference::Interference;
use self::kernel_symbols::KernelSymbols;
pub use self::options::{Evidence, Options};
use self::pipes::Pipes;
use self::reader::Reader;
use self::sampler_thread::SamplerThread;
use self::sampling::Sampling;
use self::shared::Shared;
use self::socket_budget::SocketBudget;
use self::stacks::Stacks;
use self::steering::Steering;
pub use self::tracefs::Tracefs;
use self::tracer::Tracer;
use super::proc::{self, Choice, CpuHogs, Sampler, Wanted};
use super::wake_schedule;
use crate::event::{Batch, Demand, Feed, Packer, SideEvent, System};
use crate::ftrace::Symbols;
use crate::perfetto::encode::PageEncoder;

/// How many batches may wait between the reader and its consumer. The consumer pauses to judge
/// waits or to write a file, and on a crowded CPU such a pause can outlast the kernel's buffer.
/// The queue takes memory only while the consumer is behind.
const BATCHES_IN_FLIGHT: usize = 16;
/// How many emptied batches are kept for the reader to fill again.
const SPARE_BATCHES: usize = 3;
const SIDE_EVENTS_IN_FLIGHT: usize = 64;

/// Dropping it stops both threads and leaves the kernel as it was found.
pub struct Live {
    pub control: Control,
    batches: Receiver<Batch>,
    /// Takes used batches back to the reader, which fills them again.
    spares: Sender<Batch>,
    /// Set if the reader ended with events still unread.
    cut_short: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Live {
    /// Tracing is on when this returns.
    pub fn start(options: &Options) -> Result<Self> {
        // Each CPU takes a pipe and two counters, which on a large machine is more than the usual limit.
        proc::raise_file_limit(8 * proc::cpu_count() as usize);
        // `doctor` says where these are not allowed.
        protection::avoid_oom_killer();
        let _ = protection::lock_memory();
        let mut notices = Vec::new();
        let symbols = Arc::new(KernelSymbols::default());
        let (mut tracer, mut pipes) = prepare_if_possible(options, &symbols, &mut notices)?.unzip();
        let traces_switches = tracer.as_ref().is_some_and(|it| it.is_on("sched/sched_switch"));
        // In a PID namespace, /proc's ids are not the trace's.
        let has_evidence = traces_switches && !options.only && !proc::is_in_pid_namespace();
        let evidence = if has_evidence { options.evidence } else { Evidence::None };
        let (mut focus, mut has_stacks) = (Focus::default(), false);
        // Android's own event holds an address, which must become a name even if nothing is explained.
        let needs_names = evidence != Evidence::None
            || tracer.as_ref().is_some_and(|it| it.is_on("sched/sched_blocked_reason"));
        tracer.iter_mut().for_each(Tracer::restore_priority);
        // The symbols are loaded before tracing starts, and after the priority is restored, because
        // loading them takes long enough to keep other threads waiting.
        let has_names = needs_names && symbols.load_functions();
        if let Some(tracer) = tracer.as_mut().filter(|_| evidence != Evidence::None) {
            tracer.prepare_stacks(has_names);
            let asked = Choice::new(options.pids.clone(), options.cgroup.clone());
            focus = Focus::new(asked, options.has_command);
            has_stacks = tracer.take_stacks(&focus).is_ok();
        }
        let trace_counts_cycles =
            tracer.as_ref().is_some_and(|tracer| tracer.is_on(catalogue::COUNTERS_EVENT));
        let mut sampler =
            Sampler::new(&options.pids, tracer.is_some(), !trace_counts_cycles, &mut notices)?;
        let clock = tracer.as_ref().map_or(ClockId::CLOCK_BOOTTIME, |tracer| tracer.clock);

        let (side_event_sender, side_event_receiver) = bounded(SIDE_EVENTS_IN_FLIGHT);
        let disks = sampler.disk_names();
        let mut cpus = tracer.as_ref().map_or(Vec::new(), |tracer| tracer.files.cpus());
        let mut keepers = match traces_switches && !proc::is_in_pid_namespace() {
            true => CpuHogs::find(&cpu_visit::slow_cpus(&cpus)),
            false => CpuHogs::default(),
        };
        let started = proc::read_clock(clock);
        for side_event in opening_side_events(tracer.as_mut(), &sampler, options, clock, notices)
            .into_iter()
            .chain(disks)
        {
            side_event_sender.send((started, side_event))?;
        }
        if let Some(tracer) = &mut tracer {
            tracer.start()?;
        }
        for side_event in keepers.take_running(&mut cpus) {
            side_event_sender.send((started, side_event))?;
        }

        let interference = tracer.as_ref().map(|tracer| Interference::new(tracer, started));
        let addresses = tracer.as_ref().map(Addresses::new);
        let files = tracer.as_ref().map(|tracer| tracer.files.clone());
        let (requests, request_receiver) = unbounded();
        let steering = tracer.as_ref().zip(pipes.as_mut()).filter(|_| needs_names);
        let steering = steering.map(|(tracer, pipes)| {
            let goes_by_calls = has_stacks && !tracer.can_take_stacks;
            let mut stacks = Stacks::new(symbols.clone(), tracer.chosen.clone(), goes_by_calls);
            stacks.schema = pipes.decoder.add_schema(stacks.own_schema());
            Steering::new(stacks, requests.clone(), started)
        });
        let socket_budget =
            SocketBudget::new(&options.groups, proc::cpu_count() as usize, requests.clone());
        let (wake_reader, wake_writer) = io::pipe()?;
        let (closes_when_clean, cleaned_up) = bounded(0);
        let shared = Arc::new(Shared {
            tracer: tracer.map(Mutex::new),
            clock,
            focus: Mutex::new(Arc::new(focus)),
            wake_pipe: wake_writer,
            started,
            stopped: AtomicU64::new(u64::MAX),
            was_off_at_stop: OnceLock::new(),
            listed_at: AtomicU64::new(u64::MAX),
            last_gap_end: AtomicU64::new(0),
            is_last_round: AtomicBool::new(false),
            is_abandoned: AtomicBool::new(false),
            _closes_when_clean: closes_when_clean,
        });
        let takes_user_stacks = evidence != Evidence::None && options.takes_user_stacks();
        let sampling = takes_user_stacks
            .then(|| Sampling::start(clock, side_event_sender.clone()).ok())
            .flatten();
        sampling.iter().for_each(|sampling| sampling.set_focus(shared.focus()));
        let (batch_sender, batches) = bounded(BATCHES_IN_FLIGHT);
        let (spares, spare_receiver) = bounded(SPARE_BATCHES);
        let cut_short = Arc::new(AtomicBool::new(false));
        let control = Control {
            requests,
            shared: Arc::downgrade(&shared),
            files,
            cleaned_up,
            sampling: sampling.clone(),
        };
        let reader = Reader {
            pipes,
            interference,
            shared: shared.clone(),
            encoder: options.encodes_from_pages().then(PageEncoder::default),
            packer: options.takes_rows.then(Packer::default),
            steering,
            socket_budget,
            symbols,
            addresses,
            wake_pipe: wake_reader,
            side_events: side_event_receiver,
            batches: batch_sender,
            spares: spare_receiver,
            cut_short: cut_short.clone(),
            sent_until: None,
        };
        let (run, side_events) = (Arc::downgrade(&shared), side_event_sender.clone());
        let show_what_runs = move || {
            // A real-time thread that was preempted just before tracing began may never be switched
            // again.
            keepers.watch();
            let Some(now) = run.upgrade().map(|shared| shared.now()) else { return };
            for side_event in keepers.take_running(&mut cpus) {
                let _ = side_events.send((now, side_event));
            }
            cpu_visit::cause_switches(&cpus);
        };
        let sampler_thread = SamplerThread {
            shared,
            sampler,
            sampling,
            requests: request_receiver,
            side_events: side_event_sender,
            keep_faults: options.faults,
            kept_demands: options.demands(),
            may_pause_interrupts: !options.interrupts
                && options.demands().contains(&Demand::Interrupts),
            needs_sockets: false,
            wanted: Wanted {
                evidence: evidence != Evidence::None,
                is_only_explaining: evidence == Evidence::Only,
                process_memory: evidence != Evidence::Only && !options.spare_processes,
                cmdlines: !options.spare_processes,
                whole_cmdlines: options.whole_cmdlines(),
                cgroups: !options.has_screen,
                ..Wanted::default()
            },
            has_stacks,
            states_read_at: None,
        };
        // `Live` is made before the threads, so that if one thread can't start, dropping `Live`
        // ends the earlier ones.
        let mut live = Self { control, batches, spares, cut_short, threads: Vec::new() };
        live.threads.push(spawn("tracetop-cpus", show_what_runs)?);
        live.threads.push(spawn("tracetop-read", || reader.run())?);
        live.threads.push(spawn("tracetop-proc", || sampler_thread.run())?);
        Ok(live)
    }
}

/// Returns `None` if the run goes on with /proc alone.
fn prepare_if_possible(
    options: &Options,
    symbols: &Arc<KernelSymbols>,
    notices: &mut Vec<String>,
) -> Result<Option<(Tracer, Pipes)>> {
    if options.no_trace {
        return Ok(None);
    }
    match prepare(options, symbols) {
        Ok(prepared) => Ok(Some(prepared)),
        Err(cause) if options.need_tracing() => Err(cause),
        Err(cause) => {
            // The outermost line of the error holds the fix.
            notices.push(format!("showing /proc only: {cause}"));
            Ok(None)
        }
    }
}

fn prepare(options: &Options, symbols: &Arc<KernelSymbols>) -> Result<(Tracer, Pipes)> {
    let mut notices = Vec::new();
    let atrace_choice = atrace::Choice::check(options, &mut notices)?;
    let mut tracer = Tracer::acquire(options)?;
    tracer.notices.append(&mut notices);
    tracer.configure(options)?;
    let symbols = symbols.clone();
    let pipes =
        Pipes::open(&tracer, Arc::new(Symbols::live(move |address| symbols.find(address))))?;
    if let Some(choice) = &atrace_choice {
        tracer.start_atrace(choice)?;
    }
    Ok((tracer, pipes))
}

/// Returns the side events that a run begins with. They must fit in the channel, which nobody reads
/// yet.
fn opening_side_events(
    tracer: Option<&mut Tracer>,
    sampler: &Sampler,
    options: &Options,
    clock: ClockId,
    mut notices: Vec<String>,
) -> Vec<SideEvent> {
    // The trace has the pids of the initial PID namespace. From any other namespace we can't learn
    // our pid there.
    let own_pid = (!proc::is_in_pid_namespace()).then(|| process::id() as i32);
    let cgroup_hierarchy = sampler.cgroup_hierarchy();
    let has_filter = options.filter.is_some();
    let system = System { own_pid, cgroup_hierarchy, has_filter, ..proc::system(clock) };
    let mut side_events = vec![SideEvent::System(system)];
    match tracer {
        Some(tracer) => {
            side_events.push(tracer.enabled());
            notices.append(&mut tracer.notices);
        }
        None => side_events.push(SideEvent::Enabled(Vec::new())),
    }
    notices.truncate(SIDE_EVENTS_IN_FLIGHT / 2);
    side_events.extend(notices.into_iter().map(SideEvent::Notice));
    side_events
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work).context("cannot start a thread")
}

impl Feed for Live {
    fn next(&mut self, out: &mut Batch) -> bool {
        if let Ok(batch) = wake_schedule::receive(&self.batches, None) {
            let used = mem::replace(out, batch);
            let _ = self.spares.try_send(used);
            return true;
        }
        // The reader has ended. One more batch says so if it had to drop events.
        out.clear();
        let was_cut_short = self.cut_short.swap(false, Relaxed);
        if was_cut_short {
            let notice = "the last events were dropped, as the output was not being read";
            out.side_events.push((out.until, SideEvent::Notice(notice.into())));
        }
        was_cut_short
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.control.send(Request::Stop);
        // Closing the channel frees a reader that is waiting to send.
        self.batches = crossbeam_channel::never();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}
