//! Side events as packets: Perfetto's own where it has one, else our extension.

use super::track_events::TrackEncoder;
use super::user_stacks::StackEncoder;
use super::{put_extension, put_packet};
use crate::event::{CgroupSample, DiskName, Limit, TaskInfo, ThreadState, WaitSample};
use crate::event::{Machine, ProcessSample, SideEvent, Smaps, StateSample, System};
use crate::event::{OnCpu, OpenSlice, RailReading, ThreadSettings};
use crate::perfetto::compress::Deflater;
use crate::perfetto::proto::thread_states::State;
use crate::perfetto::proto::{self, Extension, TracePacket};
use crate::perfetto::{number, readings, sockets};

const LEFT_OUT: &str = "a list of processes or mappings was left out, as it would have filled the \
    recording; raise --max-size";

/// Writes a side event. If it would take more than a quarter of `max_size` even when compressed,
/// writes a notice instead, to leave room for the events.
pub fn put_if_it_fits(out: &mut Vec<u8>, ts: u64, side_event: &SideEvent, max_size: Option<u64>) {
    let start = out.len();
    put(out, ts, side_event);
    let Some(room) = max_size.map(|size| size / 4) else { return };
    let fits = |bytes: &[u8]| bytes.len() as u64 <= room;
    let packets = &out[start..];
    if !fits(packets) && !Deflater::default().deflate(packets).is_ok_and(|it| fits(&it)) {
        out.truncate(start);
        put(out, ts, &SideEvent::Notice(LEFT_OUT.into()));
    }
}

fn put(out: &mut Vec<u8>, ts: u64, side_event: &SideEvent) {
    let mut packet = TracePacket::default();
    let mut extension = Extension::default();
    match side_event {
        SideEvent::Loss(loss) => {
            let cpu = Some(loss.cpu.into());
            let until = Some(loss.until);
            extension.loss = Some(proto::Loss { cpu, events: loss.events, until });
        }
        SideEvent::Gap(gap) => {
            extension.gap = Some(proto::Gap {
                cpu: gap.cpu.map(u32::from),
                start: Some(gap.start),
                end: Some(gap.end),
                reason: Some(gap.reason.name().into()),
            });
        }
        SideEvent::Hit(hit) => {
            // Perfetto shows this as an instant.
            let trigger = Some(proto::Trigger {
                trigger_name: Some(hit.what.clone()),
                producer_name: Some("tracetop".into()),
            });
            put_packet(out, hit.end, TracePacket { trigger, ..Default::default() });
            extension.hit = Some(proto::Hit {
                what: Some(hit.what.clone()),
                start: Some(hit.start),
                end: Some(hit.end),
                cpu: Some(hit.cpu.into()),
                tid: Some(hit.tid),
                thread: Some(hit.thread.clone()),
                is_still_going: hit.is_still_going.then_some(true),
            });
        }
        SideEvent::OnlineCpus(cpus) => {
            let cpus = cpus.iter().map(|&cpu| cpu.into()).collect();
            extension.online_cpus = Some(proto::OnlineCpus { cpus });
        }
        SideEvent::Skipped(skipped) => {
            extension.skipped = Some(proto::Skipped {
                bad_pages: Some(skipped.bad_pages),
                bad_records: Some(skipped.bad_records),
                unknown_packets: Some(skipped.unknown_packets),
            });
        }
        SideEvent::System(system) => {
            let clock_snapshot = Some(clock_snapshot(ts, system));
            put_packet(out, 0, TracePacket { clock_snapshot, ..Default::default() });
            packet.system_info = Some(system_info(system));
        }
        SideEvent::Enabled(events) => {
            extension.enabled = Some(proto::Enabled { events: events.clone() })
        }
        SideEvent::Tasks(tasks) => {
            let named =
                |t: &TaskInfo| proto::NamedThread { tid: Some(t.tid), name: t.name.clone() };
            extension.threads = tasks.iter().filter(|t| t.tgid.is_none()).map(named).collect();
            packet.process_tree = Some(process_tree(tasks));
        }
        SideEvent::ThreadSettings(threads) => {
            let message = |it: &ThreadSettings| proto::ThreadSettings {
                tid: Some(it.tid),
                has_idle_policy: it.has_idle_policy,
                cgroup: it.cgroup.clone(),
            };
            extension.thread_settings = threads.iter().map(message).collect();
        }
        SideEvent::ThreadStates(samples) => extension.thread_states = Some(thread_states(samples)),
        SideEvent::Running(cpus) => {
            let on_cpu = |it: &OnCpu| proto::OnCpu { cpu: Some(it.cpu.into()), tid: Some(it.tid) };
            extension.running = cpus.iter().map(on_cpu).collect();
        }
        SideEvent::OpenSlices(slices) => {
            let slice = |it: &OpenSlice| proto::OpenSlice {
                tid: Some(it.tid),
                source: Some(it.source.clone()),
                name: Some(it.name.clone()),
            };
            extension.open_slices = slices.iter().map(slice).collect();
        }
        SideEvent::Waits(samples) => extension.waits = samples.iter().map(wait).collect(),
        SideEvent::UserStacks(samples) => {
            let mut encoder = StackEncoder::default();
            samples.iter().for_each(|sample| encoder.put(out, sample));
        }
        SideEvent::Track(event) => TrackEncoder::default().put(out, ts, event),
        SideEvent::Rail(reading) => packet.power_rails = Some(power_rails(reading)),
        SideEvent::Sockets(list) => extension.sockets = Some(sockets::message(list)),
        SideEvent::Disks(disks) => {
            let disk = |it: &DiskName| proto::Disk {
                device: Some(it.device),
                stuck_since: it.stuck.map(|stuck| stuck.since),
                stuck_requests: it.stuck.map(|stuck| stuck.requests),
                name: Some(it.name.clone()),
            };
            extension.disks = disks.iter().map(disk).collect();
        }
        SideEvent::Cgroups { last_read, samples } => {
            let samples = samples.iter().map(cgroup).collect();
            extension.cgroups = Some(proto::Cgroups { last_read: Some(*last_read), samples });
        }
        SideEvent::CgroupReadings(all) => {
            extension.cgroup_readings = all.iter().map(readings::cgroup_message).collect();
        }
        SideEvent::Interrupts { since, counts } => {
            let counts = counts.iter().map(readings::interrupt_message).collect();
            extension.interrupts = Some(proto::Interrupts { since: Some(*since), counts });
        }
        SideEvent::Processes(samples) => {
            let processes = samples.iter().map(process_stats).collect();
            let more = samples.iter().map(|sample| proto::process_stats::More {
                private_dirty_kb: sample.memory.private_dirty,
                cpu_ns: sample.cpu_ns,
                hugetlb_kb: sample.memory.hugetlb,
                swap_pss_kb: sample.memory.swap_pss,
            });
            packet.process_stats = Some(proto::ProcessStats { processes, more: more.collect() });
        }
        &SideEvent::Gone { pid, last_seen } => {
            extension.gone = Some(proto::Gone { pid: Some(pid), last_seen: Some(last_seen) });
        }
        SideEvent::Machine(machine) => packet.sys_stats = Some(sys_stats(machine)),
        SideEvent::Counters(counters) => {
            let counts = counters.iter().map(|counts| proto::CpuCounts {
                cpu: Some(counts.cpu.into()),
                cycles: Some(counts.cycles),
                instructions: counts.instructions,
            });
            extension.counters = counts.collect();
        }
        SideEvent::Smaps(smaps) => packet.smaps_packet = Some(smaps_packet(smaps)),
        SideEvent::FrameTimeline(frame) => {
            let played_at = Some(ts).filter(|&ts| ts != frame.ts);
            packet.tracetop = played_at.map(|_| Extension { played_at, ..Extension::default() });
            packet.frame_timeline_event = Some(frame.message.to_vec());
            return put_packet(out, frame.ts, packet);
        }
        SideEvent::Notice(text) => extension.notice = Some(text.clone()),
        SideEvent::FileSize(_) => {}
    }
    if packet != TracePacket::default() {
        put_packet(out, ts, packet);
    }
    if extension != Extension::default() {
        put_extension(out, ts, extension);
    }
}

fn power_rails(reading: &RailReading) -> proto::PowerRails {
    let (index, energy) = (Some(reading.index), Some(reading.energy_uj));
    let [rail_name, subsys_name] =
        [&reading.name, &reading.subsystem].map(|it| Some(it.as_bytes().into()));
    proto::PowerRails {
        rail_descriptor: vec![proto::power_rails::Rail { index, rail_name, subsys_name }],
        energy_data: vec![proto::power_rails::Reading { index, timestamp_ms: None, energy }],
    }
}

fn thread_states(samples: &[StateSample]) -> proto::ThreadStates {
    let mut message = proto::ThreadStates::default();
    let mut previous_tid = 0;
    for sample in samples {
        message.tid_deltas.push(sample.tid.wrapping_sub(previous_tid));
        previous_tid = sample.tid;
        message.push_states(state(sample.state));
    }
    message
}

fn state(state: ThreadState) -> State {
    match state {
        ThreadState::Running => State::Running,
        ThreadState::Runnable => State::Runnable,
        ThreadState::Sleeping => State::Sleeping,
        ThreadState::Blocked => State::Blocked,
        ThreadState::Stopped => State::Stopped,
        ThreadState::Unknown => State::Unknown,
    }
}

fn wait(sample: &WaitSample) -> proto::Wait {
    proto::Wait {
        tid: Some(sample.tid),
        read_from: Some(sample.read_from),
        state: Some(state(sample.state).into()),
        cpu: sample.cpu.map(u32::from),
        stack: sample.stack.clone(),
        lock_holder: sample.lock_holder,
        priority: sample.priority,
        allowed_cpus: sample.allowed_cpus.clone(),
    }
}

fn cgroup(sample: &CgroupSample) -> proto::cgroups::Sample {
    proto::cgroups::Sample {
        is_memory: Some(sample.limit == Limit::Memory),
        path: Some(sample.path.clone()),
        amount: Some(sample.amount),
        tids: sample.tids.clone(),
        last_read: sample.last_read,
    }
}

fn clock_snapshot(ts: u64, system: &System) -> proto::ClockSnapshot {
    let realtime = system.boot_realtime_ns.map(|at_boot| at_boot.saturating_add(ts));
    let clocks = [(number::BOOT_CLOCK, Some(ts)), (number::REALTIME_CLOCK, realtime)].into_iter();
    let clock = |(id, timestamp)| proto::clock_snapshot::Clock {
        clock_id: Some(id),
        timestamp,
        ..Default::default()
    };
    proto::ClockSnapshot { clocks: clocks.filter(|clock| clock.1.is_some()).map(clock).collect() }
}

fn system_info(system: &System) -> proto::SystemInfo {
    // Perfetto takes the meaning of `prev_state` from the release, and can't read an empty one.
    let utsname = (!system.release.is_empty()).then(|| proto::system_info::Utsname {
        sysname: Some("Linux".into()),
        release: Some(system.release.clone()),
        machine: Some(system.machine.clone()),
    });
    proto::SystemInfo {
        utsname,
        num_cpus: system.cpus,
        host: Some(system.host.clone()),
        jiffy_ns: system.jiffy_ns,
        boot_realtime_ns: system.boot_realtime_ns,
        own_pid: system.own_pid,
        cgroup_hierarchy: system.cgroup_hierarchy,
        has_filter: system.has_filter.then_some(true),
    }
}

fn process_tree(tasks: &[TaskInfo]) -> proto::ProcessTree {
    use proto::process_tree::{Process, Thread};
    let leaders = tasks.iter().filter(|task| task.tgid == Some(task.tid));
    let process = |task: &TaskInfo| Process {
        pid: Some(task.tid),
        cmdline: task
            .process_name
            .iter()
            .chain(&task.name)
            .take(1)
            .cloned()
            .map(Vec::from)
            .collect(),
        cmdline_is_comm: Some(task.process_name.is_none()),
        ppid: task.details.ppid,
        whole_cmdline: task.details.cmdline.clone(),
        cgroup: task.details.cgroup.clone(),
    };
    let thread = |task: &TaskInfo| Thread {
        tid: Some(task.tid),
        name: task.name.clone().map(Vec::from),
        tgid: task.tgid,
    };
    proto::ProcessTree {
        processes: leaders.map(process).collect(),
        threads: tasks.iter().filter(|task| task.tgid.is_some()).map(thread).collect(),
    }
}

fn process_stats(sample: &ProcessSample) -> proto::process_stats::Process {
    proto::process_stats::Process {
        pid: Some(sample.pid),
        vm_size_kb: sample.memory.size,
        vm_rss_kb: sample.memory.rss,
        vm_swap_kb: sample.memory.swap,
        smr_rss_kb: None,
        smr_swap_pss_kb: None,
        smr_pss_kb: sample.memory.pss,
    }
}

fn sys_stats(machine: &Machine) -> proto::SysStats {
    use proto::sys_stats::{CpuTimes, Value};
    let values = |pairs: [(u32, Option<u64>); 2]| {
        let known = pairs.into_iter().filter(|pair| pair.1.is_some());
        known.map(|(key, value)| Value { key: Some(key), value }).collect()
    };
    let times = machine.cpu_times.iter().map(|times| CpuTimes {
        cpu_id: Some(times.cpu.into()),
        user_ns: Some(times.busy_ns),
        idle_ns: Some(times.idle_ns),
        ..Default::default()
    });
    proto::SysStats {
        meminfo: values([
            (number::MEM_TOTAL, machine.total_kb),
            (number::MEM_AVAILABLE, machine.available_kb),
        ]),
        vmstat: values([
            (number::PGFAULT, machine.faults),
            (number::PGMAJFAULT, machine.major_faults),
        ]),
        cpu_stat: Vec::new(),
        cpufreq_khz: machine.khz.clone(),
        psi: readings::pressure_messages(&machine.pressure),
        busy_and_idle: times.collect(),
    }
}

/// Writes unpacked entries, because trace processors before v56 drop the packed form.
fn smaps_packet(smaps: &Smaps) -> proto::SmapsPacket {
    let entries = smaps.mappings.iter().map(|mapping| {
        let usage = &mapping.usage;
        proto::smaps_packet::Entry {
            path: Some(mapping.name.as_bytes().to_vec()),
            size_kb: usage.size,
            private_dirty_kb: usage.private_dirty,
            swap_kb: usage.swap,
            start_address: mapping.start,
            protection_flags: mapping.protection,
            private_clean_resident_kb: usage.private_clean,
            shared_dirty_resident_kb: usage.shared_dirty,
            shared_clean_resident_kb: usage.shared_clean,
            proportional_resident_kb: usage.pss,
            rss_kb: usage.rss.filter(|_| usage.rss != usage.resident_parts()),
            count: (mapping.count != 1).then_some(mapping.count),
            hugetlb_kb: usage.hugetlb,
            swap_pss_kb: usage.swap_pss,
        }
    });
    let pid = Some(smaps.pid as u32);
    proto::SmapsPacket { pid, entries: entries.collect(), ..Default::default() }
}
