//! Readings of the kernel's counters, to and from their messages.

use super::proto;
use crate::event::{CgroupLevels, CgroupReading, Counts, InterruptCount, MAX_CPUS, Pressure};

pub fn pressure_messages(pressure: &Pressure) -> Vec<proto::sys_stats::Pressure> {
    let known = (1..).zip(pressure.0).filter(|(_, total_ns)| total_ns.is_some());
    let message =
        |(resource, total_ns)| proto::sys_stats::Pressure { resource: Some(resource), total_ns };
    known.map(message).collect()
}

pub fn pressure(messages: &[proto::sys_stats::Pressure]) -> Pressure {
    let total_ns =
        |at: usize| messages.iter().find(|it| it.resource() as usize == at + 1)?.total_ns;
    Pressure(std::array::from_fn(total_ns))
}

pub fn cgroup_message(reading: &CgroupReading) -> proto::CgroupReading {
    let CgroupReading { path, since, counts, levels } = reading;
    let [cpu_some_ns, cpu_full_ns, io_some_ns, io_full_ns, memory_some_ns, memory_full_ns] =
        counts.pressure.0;
    proto::CgroupReading {
        path: Some(path.clone()),
        since: Some(*since),
        cpu_ns: counts.cpu_ns,
        throttled_ns: counts.throttled_ns,
        oom_kills: counts.oom_kills,
        cpu_some_ns,
        cpu_full_ns,
        io_some_ns,
        io_full_ns,
        memory_some_ns,
        memory_full_ns,
        memory_bytes: levels.memory_bytes,
        memory_limit_bytes: levels.memory_limit_bytes,
        quota_millicpus: levels.quota_millicpus,
    }
}

/// `path` is the path from the message, cut to a safe length.
pub fn cgroup(message: &proto::CgroupReading, path: String) -> CgroupReading {
    let pressure = Pressure([
        message.cpu_some_ns,
        message.cpu_full_ns,
        message.io_some_ns,
        message.io_full_ns,
        message.memory_some_ns,
        message.memory_full_ns,
    ]);
    CgroupReading {
        path,
        since: message.since(),
        counts: Counts {
            cpu_ns: message.cpu_ns,
            throttled_ns: message.throttled_ns,
            oom_kills: message.oom_kills,
            pressure,
        },
        levels: CgroupLevels {
            memory_bytes: message.memory_bytes,
            memory_limit_bytes: message.memory_limit_bytes,
            quota_millicpus: message.quota_millicpus,
        },
    }
}

pub fn interrupt_message(count: &InterruptCount) -> proto::interrupts::Count {
    let (cpus, counts) = count.by_cpu.iter().map(|&(cpu, count)| (u32::from(cpu), count)).unzip();
    let name = Some(count.name.clone());
    proto::interrupts::Count { name, is_soft: Some(count.is_soft), cpus, counts }
}

/// `name` is the name from the message, cut to a safe length.
pub fn interrupt(message: &proto::interrupts::Count, name: String) -> InterruptCount {
    let pairs = message.cpus.iter().zip(&message.counts).take(MAX_CPUS);
    let possible = pairs.filter(|(cpu, _)| **cpu < MAX_CPUS as u32);
    let by_cpu = possible.map(|(&cpu, &count)| (cpu as u16, count)).collect();
    InterruptCount { name, is_soft: message.is_soft(), by_cpu }
}
