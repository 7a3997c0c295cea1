//! Packets as side events.

use std::sync::Arc;

use super::Damage;
use super::rows::Rows;
use crate::event::{CgroupSample, DiskName, Gap, GapReason, Hit, Limit, OnCpu, WaitSample};
use crate::event::{CpuCounts, CpuTimes, Loss, MAX_CPUS, Machine, ProcessSample, SideEvent};
use crate::event::{OpenSlice, Skipped, Smaps, StateSample, System, TaskInfo, ThreadState};
use crate::event::{ProcessDetails, Stuck, ThreadSettings};
use crate::perfetto::from_text::STAND_IN_RELEASE;
use crate::perfetto::number::*;
use crate::perfetto::proto::{self, Extension};
use crate::perfetto::wire::Malformed;
use crate::perfetto::{readings, sockets};
use crate::smaps::{Mapping, Usage};

/// The kinds of packet that `read` handles.
pub const KINDS: [u32; 7] =
    [TRACK_DESCRIPTOR, PROCESS_TREE, PROCESS_STATS, SYS_STATS, SYSTEM_INFO, CLOCK_SNAPSHOT, SMAPS];

/// The model keeps a name for each process, so its length is limited. No file name is longer than
/// this.
const MAX_PROCESS_NAME_BYTES: usize = 255;
/// The model also keeps a name for each mapping. No path is longer than this.
const MAX_TEXT_BYTES: usize = 4096 + " (deleted)".len();

pub fn bounded(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(MAX_TEXT_BYTES)]).into()
}

pub fn read(
    kind: u32,
    body: &[u8],
    ours: bool,
    rows: &mut Rows,
) -> Result<Option<SideEvent>, Damage> {
    Ok(match kind {
        PROCESS_TREE => Some(SideEvent::Tasks(tasks(&rows.decode(body)?, ours))),
        TRACK_DESCRIPTOR => {
            named_track(rows.decode(body)?).map(|task| SideEvent::Tasks(vec![task]))
        }
        PROCESS_STATS => {
            let stats: proto::ProcessStats = rows.decode(body)?;
            let more = stats.more.into_iter().chain(std::iter::repeat_with(Default::default));
            Some(SideEvent::Processes(
                stats.processes.iter().zip(more).map(process_sample).collect(),
            ))
        }
        SYS_STATS => Some(SideEvent::Machine(machine(rows.decode(body)?)?)),
        SYSTEM_INFO => Some(SideEvent::System(system(rows.decode(body)?))),
        CLOCK_SNAPSHOT => {
            boot_realtime(&rows.decode(body)?).filter(|_| !ours).map(SideEvent::System)
        }
        _ => Some(SideEvent::Smaps(Arc::new(smaps(rows.decode(body)?, rows)?))),
    })
}

pub fn from_extension(extension: Extension) -> Result<Vec<SideEvent>, Malformed> {
    let mut side_events = Vec::new();
    if let Some(loss) = extension.loss {
        let cpu = cpu(loss.cpu())?;
        side_events.push(SideEvent::Loss(Loss { cpu, events: loss.events, until: loss.until() }));
    }
    if let Some(gap) = &extension.gap {
        side_events.push(SideEvent::Gap(Gap {
            cpu: gap.cpu.map(cpu).transpose()?,
            start: gap.start(),
            end: gap.end().max(gap.start()),
            // A later version may add reasons.
            reason: GapReason::from_name(gap.reason()).unwrap_or(GapReason::LostEvents),
        }));
    }
    if let Some(hit) = &extension.hit {
        side_events.push(SideEvent::Hit(Hit {
            what: bounded(hit.what().as_bytes()),
            start: hit.start(),
            end: hit.end(),
            cpu: cpu(hit.cpu())?,
            tid: hit.tid(),
            thread: bounded(hit.thread().as_bytes()),
            is_still_going: hit.is_still_going(),
        }));
    }
    if let Some(online) = extension.online_cpus {
        let cpus = online.cpus.into_iter().take(MAX_CPUS).map(cpu);
        side_events.push(SideEvent::OnlineCpus(cpus.collect::<Result<_, Malformed>>()?));
    }
    if let Some(skipped) = extension.skipped {
        side_events.push(SideEvent::Skipped(Skipped {
            bad_pages: skipped.bad_pages(),
            bad_records: skipped.bad_records(),
            unknown_packets: skipped.unknown_packets(),
        }));
    }
    if let Some(enabled) = extension.enabled {
        side_events.push(SideEvent::Enabled(enabled.events));
    }
    if !extension.threads.is_empty() {
        let task =
            |t: proto::NamedThread| TaskInfo { tid: t.tid(), name: t.name, ..Default::default() };
        side_events.push(SideEvent::Tasks(extension.threads.into_iter().map(task).collect()));
    }
    if !extension.thread_settings.is_empty() {
        let settings = |it: &proto::ThreadSettings| ThreadSettings {
            tid: it.tid(),
            has_idle_policy: it.has_idle_policy,
            cgroup: it.cgroup.as_ref().map(|path| bounded(path.as_bytes())),
        };
        let threads = extension.thread_settings.iter().map(settings).collect();
        side_events.push(SideEvent::ThreadSettings(threads));
    }
    if let Some(states) = &extension.thread_states {
        side_events.push(SideEvent::ThreadStates(thread_states(states)?));
    }
    if !extension.running.is_empty() {
        let on_cpu = |it: &proto::OnCpu| Ok(OnCpu { cpu: cpu(it.cpu())?, tid: it.tid() });
        let running = extension.running.iter().take(MAX_CPUS).map(on_cpu);
        side_events.push(SideEvent::Running(running.collect::<Result<_, Malformed>>()?));
    }
    if !extension.open_slices.is_empty() {
        let slice = |it: &proto::OpenSlice| OpenSlice {
            tid: it.tid(),
            source: bounded(it.source().as_bytes()),
            name: bounded(it.name().as_bytes()),
        };
        side_events.push(SideEvent::OpenSlices(extension.open_slices.iter().map(slice).collect()));
    }
    if !extension.waits.is_empty() {
        let waits = extension.waits.iter().map(wait);
        side_events.push(SideEvent::Waits(waits.collect::<Result<_, Malformed>>()?));
    }
    if !extension.disks.is_empty() {
        let disk = |it: &proto::Disk| DiskName {
            device: it.device(),
            stuck: it.stuck_since.map(|since| Stuck { since, requests: it.stuck_requests() }),
            name: bounded(it.name().as_bytes()),
        };
        side_events.push(SideEvent::Disks(extension.disks.iter().map(disk).collect()));
    }
    side_events.extend(extension.sockets.iter().map(sockets::list).map(SideEvent::Sockets));
    if let Some(cgroups) = extension.cgroups {
        let last_read = cgroups.last_read();
        let samples = cgroups.samples.into_iter().map(cgroup).collect();
        side_events.push(SideEvent::Cgroups { last_read, samples });
    }
    if !extension.cgroup_readings.is_empty() {
        let reading =
            |it: &proto::CgroupReading| readings::cgroup(it, bounded(it.path().as_bytes()));
        side_events.push(SideEvent::CgroupReadings(
            extension.cgroup_readings.iter().map(reading).collect(),
        ));
    }
    if let Some(interrupts) = &extension.interrupts {
        let count =
            |it: &proto::interrupts::Count| readings::interrupt(it, bounded(it.name().as_bytes()));
        let counts = interrupts.counts.iter().map(count).collect();
        side_events.push(SideEvent::Interrupts { since: interrupts.since(), counts });
    }
    if let Some(gone) = extension.gone {
        side_events.push(SideEvent::Gone { pid: gone.pid(), last_seen: gone.last_seen() });
    }
    if !extension.counters.is_empty() {
        let counts = extension.counters.iter().map(|counts| {
            let cycles = counts.cycles();
            let instructions = counts.instructions;
            Ok(CpuCounts { cpu: cpu(counts.cpu())?, cycles, instructions })
        });
        side_events.push(SideEvent::Counters(counts.collect::<Result<_, Malformed>>()?));
    }
    if let Some(text) = extension.notice {
        side_events.push(SideEvent::Notice(bounded(text.as_bytes())));
    }
    Ok(side_events)
}

fn thread_states(message: &proto::ThreadStates) -> Result<Vec<StateSample>, Malformed> {
    if message.tid_deltas.len() != message.states.len() {
        return Err(Malformed);
    }
    let mut samples = Vec::with_capacity(message.states.len());
    let mut tid = 0_i32;
    for (&delta, &number) in message.tid_deltas.iter().zip(&message.states) {
        tid = tid.wrapping_add(delta);
        samples.push(StateSample { tid, state: state(number) });
    }
    Ok(samples)
}

fn state(number: i32) -> ThreadState {
    use proto::thread_states::State;
    match State::try_from(number) {
        Ok(State::Running) => ThreadState::Running,
        Ok(State::Runnable) => ThreadState::Runnable,
        Ok(State::Sleeping) => ThreadState::Sleeping,
        Ok(State::Blocked) => ThreadState::Blocked,
        Ok(State::Stopped) => ThreadState::Stopped,
        // A later version may add states.
        Ok(State::Unknown) | Err(_) => ThreadState::Unknown,
    }
}

fn wait(wait: &proto::Wait) -> Result<WaitSample, Malformed> {
    let text = |text: &Option<String>| text.as_ref().map(|text| bounded(text.as_bytes()));
    Ok(WaitSample {
        tid: wait.tid(),
        read_from: wait.read_from(),
        state: state(wait.state.unwrap_or(0)),
        cpu: wait.cpu.map(cpu).transpose()?,
        stack: text(&wait.stack),
        lock_holder: wait.lock_holder,
        priority: wait.priority,
        allowed_cpus: text(&wait.allowed_cpus),
    })
}

fn cgroup(sample: proto::cgroups::Sample) -> CgroupSample {
    CgroupSample {
        limit: if sample.is_memory() { Limit::Memory } else { Limit::Cpu },
        path: bounded(sample.path().as_bytes()),
        amount: sample.amount(),
        last_read: sample.last_read,
        tids: sample.tids,
    }
}

fn cpu(number: u32) -> Result<u16, Malformed> {
    if number < MAX_CPUS as u32 { Ok(number as u16) } else { Err(Malformed) }
}

fn process_name(name: &[u8]) -> String {
    bounded(&name[..name.len().min(MAX_PROCESS_NAME_BYTES)])
}

/// Other recorders give the program's whole path. Chromium adds its options, in the same string.
fn program_name(command: &[u8]) -> String {
    if !command.starts_with(b"/") {
        return process_name(command);
    }
    let path = &command[..memchr::memmem::find(command, b" -").unwrap_or(command.len())];
    process_name(path.rsplit(|&byte| byte == b'/').next().unwrap_or(path))
}

fn tasks(tree: &proto::ProcessTree, ours: bool) -> Vec<TaskInfo> {
    let processes = tree.processes.iter().map(|process| {
        let command = process.cmdline.first().filter(|_| !process.cmdline_is_comm());
        let name =
            command.map(|command| if ours { process_name(command) } else { program_name(command) });
        let comm = process.cmdline.first().filter(|_| command.is_none()).map(|comm| bounded(comm));
        let process_name = name.filter(|name| !name.is_empty());
        let details = details(process, ours);
        TaskInfo { tid: process.pid(), tgid: process.pid, name: comm, process_name, details }
    });
    let threads = tree.threads.iter().map(|thread| TaskInfo {
        tid: thread.tid(),
        tgid: thread.tgid,
        name: thread.name.as_deref().map(bounded),
        ..TaskInfo::default()
    });
    processes.chain(threads).collect()
}

fn named_track(track: proto::TrackDescriptor) -> Option<TaskInfo> {
    if let Some(thread) = track.thread {
        let (tid, name) =
            (thread.tid?.try_into().ok()?, thread.thread_name.as_deref().map(process_name));
        return Some(TaskInfo { tid, tgid: thread.pid, name, ..TaskInfo::default() });
    }
    let process = track.process?;
    let process_name =
        process.process_name.as_deref().map(program_name).filter(|name| !name.is_empty());
    Some(TaskInfo { tid: process.pid?, tgid: process.pid, process_name, ..TaskInfo::default() })
}

fn details(process: &proto::process_tree::Process, ours: bool) -> ProcessDetails {
    let mut cmdline = match &process.whole_cmdline {
        Some(whole) => whole.as_bytes().to_vec(),
        None if ours || process.cmdline_is_comm() => Vec::new(),
        None => process.cmdline.join(&b' '),
    };
    cmdline.truncate(ProcessDetails::MAX_CMDLINE_BYTES);
    ProcessDetails {
        ppid: process.ppid,
        cmdline: (!cmdline.is_empty()).then(|| bounded(&cmdline)),
        cmdline_on_screen: None,
        cgroup: process.cgroup.as_ref().map(|path| bounded(path.as_bytes())),
    }
}

fn process_sample(
    (process, more): (&proto::process_stats::Process, proto::process_stats::More),
) -> ProcessSample {
    let memory = Usage {
        size: process.vm_size_kb,
        rss: process.smr_rss_kb.or(process.vm_rss_kb),
        pss: process.smr_pss_kb,
        private_dirty: more.private_dirty_kb,
        swap: process.vm_swap_kb,
        hugetlb: more.hugetlb_kb,
        swap_pss: more.swap_pss_kb.or(process.smr_swap_pss_kb),
        ..Usage::default()
    };
    ProcessSample { pid: process.pid(), cpu_ns: more.cpu_ns, memory }
}

fn machine(mut stats: proto::SysStats) -> Result<Machine, Malformed> {
    let find =
        |values: &[proto::sys_stats::Value], key| values.iter().find(|v| v.key() == key)?.value;
    let times = stats.cpu_stat.iter().chain(&stats.busy_and_idle).map(|t| {
        let busy = [t.user_ns(), t.user_nice_ns(), t.system_mode_ns(), t.irq_ns(), t.softirq_ns()];
        let busy_ns = busy.into_iter().fold(0, u64::saturating_add);
        let idle_ns = t.idle_ns().saturating_add(t.io_wait_ns());
        Ok(CpuTimes { cpu: cpu(t.cpu_id())?, busy_ns, idle_ns })
    });
    stats.cpufreq_khz.truncate(MAX_CPUS);
    Ok(Machine {
        cpu_times: times.collect::<Result<_, Malformed>>()?,
        faults: find(&stats.vmstat, PGFAULT),
        major_faults: find(&stats.vmstat, PGMAJFAULT),
        total_kb: find(&stats.meminfo, MEM_TOTAL),
        available_kb: find(&stats.meminfo, MEM_AVAILABLE),
        pressure: readings::pressure(&stats.psi),
        khz: stats.cpufreq_khz,
    })
}

fn system(info: proto::SystemInfo) -> System {
    let utsname = info.utsname.unwrap_or_default();
    System {
        host: info.host.unwrap_or_default(),
        release: utsname.release.filter(|it| it != STAND_IN_RELEASE).unwrap_or_default(),
        machine: utsname.machine.unwrap_or_default(),
        cpus: info.num_cpus.filter(|&cpus| cpus <= MAX_CPUS as u32),
        jiffy_ns: info.jiffy_ns,
        boot_realtime_ns: info.boot_realtime_ns,
        own_pid: info.own_pid,
        cgroup_hierarchy: info.cgroup_hierarchy,
        has_filter: info.has_filter.unwrap_or(false),
    }
}

fn boot_realtime(snapshot: &proto::ClockSnapshot) -> Option<System> {
    let read = |id| snapshot.clocks.iter().find(|clock| clock.clock_id() == id)?.timestamp;
    let at_boot = read(REALTIME_CLOCK)?.checked_sub(read(BOOT_CLOCK)?)?;
    Some(System { boot_realtime_ns: Some(at_boot), ..System::default() })
}

fn smaps(packet: proto::SmapsPacket, rows: &mut Rows) -> Result<Smaps, Damage> {
    const AFTER_FORK: u32 = 2;
    let entries = packet.entries.iter().map(|entry| {
        let parts = Usage {
            size: entry.size_kb,
            rss: None,
            pss: entry.proportional_resident_kb,
            private_clean: entry.private_clean_resident_kb,
            private_dirty: entry.private_dirty_kb,
            shared_clean: entry.shared_clean_resident_kb,
            shared_dirty: entry.shared_dirty_resident_kb,
            swap: entry.swap_kb,
            hugetlb: entry.hugetlb_kb,
            swap_pss: entry.swap_pss_kb,
        };
        Mapping {
            start: entry.start_address,
            name: bounded(entry.path()).into(),
            protection: entry.protection_flags,
            count: entry.count.unwrap_or(1),
            usage: Usage { rss: entry.rss_kb.or(parts.resident_parts()), ..parts },
        }
    });
    let mut mappings: Vec<_> = entries.collect();
    if let Some(packed) = &packet.packed_entries {
        rows.add(packed.name_id.len())?;
        unpack(packed, &mut mappings)?;
    }
    // A forked child shares every page, so PSS and the private share would mislead.
    if packet.recording_type() == AFTER_FORK {
        for Mapping { usage, .. } in &mut mappings {
            *usage =
                Usage { size: usage.size, rss: usage.rss, swap: usage.swap, ..Usage::default() };
        }
    }
    Ok(Smaps { pid: packet.pid() as i32, mappings })
}

fn unpack(packed: &proto::smaps_packet::Packed, out: &mut Vec<Mapping>) -> Result<(), Malformed> {
    let names: Vec<Arc<str>> =
        packed.string_table.iter().map(|name| bounded(name).into()).collect();
    let rows = if packed.name_id.is_empty() { names.len() } else { packed.name_id.len() };
    for row in 0..rows {
        let name = packed.name_id.get(row).map_or(row, |&id| id as usize);
        let cell = |column: &[u64]| column.get(row).copied();
        out.push(Mapping {
            name: names.get(name).ok_or(Malformed)?.clone(),
            count: packed.aggregate_count.get(row).copied().unwrap_or(1),
            usage: Usage {
                size: cell(&packed.size_kb),
                rss: cell(&packed.rss_kb),
                pss: cell(&packed.pss_kb),
                private_clean: cell(&packed.private_clean_kb),
                private_dirty: cell(&packed.private_dirty_kb),
                shared_clean: cell(&packed.shared_clean_kb),
                shared_dirty: cell(&packed.shared_dirty_kb),
                swap: cell(&packed.swap_kb),
                hugetlb: None,
                swap_pss: cell(&packed.swap_pss_kb),
            },
            ..Mapping::default()
        });
    }
    Ok(())
}
