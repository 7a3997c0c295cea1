//! The events whose fields are read from their text, under the kernel's own names for them.

use super::pattern::Pattern;
use crate::perfetto::layout::group_of;

/// Events, and the patterns that their text may fit. The first pattern that fits is taken, so a
/// pattern that is a prefix of another must come after it. The fields are also read from
/// `name=value` pairs in any order.
#[rustfmt::skip]
const KNOWN: &[(&str, &[&str])] = &[
    ("sched/sched_switch", &[
        "prev_comm={prev_comm:comm} prev_pid={prev_pid} prev_prio={prev_prio} \
         prev_state={prev_state:state} ==> next_comm={next_comm:comm} next_pid={next_pid} \
         next_prio={next_prio}",
        "{prev_comm:comm}:{prev_pid} [{prev_prio}] {prev_state:state} ==> \
         {next_comm:comm}:{next_pid} [{next_prio}]",
    ]),
    ("sched/sched_waking sched/sched_wakeup sched/sched_wakeup_new", &[
        "comm={comm:comm} pid={pid} prio={prio} target_cpu={target_cpu}",
        "comm={comm:comm} pid={pid} prio={prio} success={success} target_cpu={target_cpu}",
        "comm={comm:comm} pid={pid} prio={prio}",
        "{comm:comm}:{pid} [{prio}] success={success} CPU:{target_cpu}",
        "{comm:comm}:{pid} [{prio}]{_} CPU:{target_cpu}",
    ]),
    ("sched/sched_blocked_reason", &[
        "pid={pid} iowait={io_wait:u32} caller={caller:function}",
    ]),
    ("sched/sched_process_exit sched/sched_process_free", &["comm={comm:comm} pid={pid} prio={prio}"]),
    ("sched/sched_process_exec", &["filename={filename:text} pid={pid} old_pid={old_pid}"]),
    ("sched/sched_process_fork", &[
        "comm={parent_comm:comm} pid={parent_pid} child_comm={child_comm:comm} child_pid={child_pid}",
    ]),
    ("task/task_newtask", &[
        "pid={pid} comm={comm:comm} clone_flags={clone_flags:clone} oom_score_adj={oom_score_adj}",
    ]),
    ("task/task_rename", &[
        "pid={pid} oldcomm={oldcomm:comm} newcomm={newcomm:comm} oom_score_adj={oom_score_adj}",
        "oldcomm={oldcomm:comm} newcomm={newcomm:comm} oom_score_adj={oom_score_adj}",
    ]),
    ("cgroup/cgroup_attach_task", &[
        "dst_root={dst_root} dst_id={dst_id:u64} dst_level={dst_level} dst_path={dst_path:text} \
         pid={pid} comm={comm:text}",
        "dst_root={dst_root} dst_level={dst_level} dst_path={dst_path:text} pid={pid} comm={comm:text}",
        "dst_root={dst_root} dst_id={dst_id:u64} cgroup={cname:text} pid={pid} comm={comm:text}",
    ]),
    ("cgroup/cgroup_notify_populated", &["root={root} id={id:u64} level={level} path={path:text} val={val}"]),

    ("power/cpu_frequency power/cpu_idle", &["state={state:u32} cpu_id={cpu_id:u32}"]),
    ("power/cpu_frequency_limits", &["min={min_freq:u32} max={max_freq:u32} cpu_id={cpu_id:u32}"]),
    ("power/clock_set_rate power/clock_enable power/clock_disable", &[
        "{name:word} state={state:u64} cpu_id={cpu_id:u64}",
    ]),
    ("power/suspend_resume", &["{action:text}[{val}] {start:end|begin}"]),
    ("thermal/thermal_temperature", &[
        "thermal_zone={thermal_zone:text} id={id} temp_prev={temp_prev} temp={temp}",
    ]),
    ("thermal/cdev_update", &["type={type:text} target={target:u64}"]),
    ("perf_trace_counters/sched_switch_with_ctrs", &[
        "prev_comm={prev_comm:comm}, prev_pid={prev_pid}, CYC={cyc:u32}, INST={inst:u32}, \
         STALLBM={stallbm:u32}, L3DM={l3dm:u32}",
        "prev_comm={prev_comm:comm}, prev_pid={prev_pid}, CYC={cyc:u32}, INST={inst:u32}, \
         L2DM={l2dm:u32}",
        "prev_pid={old_pid}, next_pid={new_pid}, CCNTR: {cctr:u64}",
        "old_pid={old_pid} new_pid={new_pid} cctr={cctr:u64}",
    ]),

    ("irq/irq_handler_entry", &["irq={irq} name={name:text}"]),
    ("irq/irq_handler_exit", &["irq={irq} ret={ret:unhandled|handled}"]),
    ("irq/softirq_entry irq/softirq_exit irq/softirq_raise", &["vec={vec:u32} [action={_}]"]),
    ("block/block_rq_issue block/block_rq_insert", &[
        "{dev:device} {rwbs:word} {bytes:u32} ({cmd:text}) {sector:u64} + {nr_sector:u32} {_}[{comm:comm}]",
        "dev={dev:device} sector={sector:u64} nr_sector={nr_sector:u32} bytes={bytes:u32} \
         {_}rwbs={rwbs:word} comm={comm:comm} cmd={cmd:text}",
    ]),
    ("block/block_rq_complete block/block_rq_requeue", &[
        "{dev:device} {rwbs:word} ({cmd:text}) {sector:u64} + {nr_sector:u32} {_}[{error}]",
        "dev={dev:device} sector={sector:u64} nr_sector={nr_sector:u32} error={error} \
         {_}rwbs={rwbs:word} cmd={cmd:text}",
        "dev={dev:device} sector={sector:u64} nr_sector={nr_sector:u32} {_}rwbs={rwbs:word} \
         cmd={cmd:text}",
    ]),

    ("binder/binder_transaction", &[
        "transaction={debug_id} dest_node={target_node} dest_proc={to_proc} dest_thread={to_thread} \
         reply={reply} flags={flags:u32} code={code:u32}",
    ]),
    ("binder/binder_transaction_received", &["transaction={debug_id}"]),
    ("binder/binder_return binder/binder_command", &["cmd={cmd:u32} {_}"]),

    ("kmem/rss_stat", &[
        "mm_id={mm_id:u32} curr={curr:u32} \
         type={member:MM_FILEPAGES|MM_ANONPAGES|MM_SWAPENTS|MM_SHMEMPAGES} size={size:i64}B",
        "mm_id={mm_id:u32} curr={curr:u32} member={member} size={size:i64}B",
        "member={member} size={size:i64}B",
    ]),
    ("dmabuf_heap/dma_heap_stat", &[
        "inode={inode:u64} len={len:i64}B total_allocated={total_allocated:u64}B",
    ]),
    ("lowmemorykiller/lowmemory_kill", &[
        "{comm:comm} ({pid}), page cache {pagecache_size:i64}kB (limit {pagecache_limit:i64}kB), \
         free {free:i64}Kb",
    ]),
    ("signal/signal_generate", &[
        "sig={sig} errno={errno} code={code} comm={comm:comm} pid={pid} grp={group} res={result}",
    ]),
    ("oom/oom_score_adj_update", &["pid={pid} comm={comm:comm} oom_score_adj={oom_score_adj}"]),
    ("oom/mark_victim", &[
        "pid={pid} comm={comm:text} total-vm={total_vm:u64}kB anon-rss={anon_rss:u64}kB \
         file-rss:{file_rss:u64}kB shmem-rss:{shmem_rss:u64}kB uid={uid:u32} \
         pgtables={pgtables:u64}kB oom_score_adj={oom_score_adj}",
        "pid={pid} uid={uid:u32} comm={comm:text} oom_score_adj={oom_score_adj}",
        "pid={pid}",
    ]),
    ("oom/wake_reaper oom/start_task_reaping oom/finish_task_reaping oom/skip_task_reaping", &[
        "pid={pid}",
    ]),
    ("vmscan/mm_vmscan_direct_reclaim_begin vmscan/mm_vmscan_memcg_reclaim_begin", &[
        "order={order} gfp_flags={gfp_flags:u64}",
        "order={order} gfp_flags={gfp_flags:word}",
        "order={order} may_writepage={may_writepage} gfp_flags={gfp_flags:word}",
    ]),
    ("vmscan/mm_vmscan_direct_reclaim_end vmscan/mm_vmscan_memcg_reclaim_end", &[
        "nr_reclaimed={nr_reclaimed:u64}",
    ]),
    ("vmscan/mm_vmscan_kswapd_wake", &["nid={nid} zid={zid} order={order}", "nid={nid} order={order}"]),
    ("vmscan/mm_vmscan_kswapd_sleep", &["nid={nid}"]),
    ("compaction/mm_compaction_begin compaction/mm_compaction_end", &[
        "zone_start={zone_start:u64} migrate_pfn={migrate_pfn:u64} free_pfn={free_pfn:u64} \
         zone_end={zone_end:u64}, mode={sync:async|sync}",
        "zone_start={zone_start:u64} migrate_start={migrate_start:u64} \
         free_start={free_start:u64} zone_end={zone_end:u64}",
        "status={status}",
    ]),
    ("mm_event/mm_event_record", &[
        "{type:min_flt|maj_flt|read_io|compaction|reclaim|swp_flt|kern_alloc} count={count:u32} \
         avg_lat={avg_lat:u32} max_lat={max_lat:u32}",
    ]),

    ("driver/tracing_mark_write panel/panel_write_generic", &[
        "{type:letter}|{pid}|{name:text}|{value:i64}",
        "trace_type={type:letter} pid={pid} trace_name={name:text} value={value:i64}",
        "pid={pid} trace_name={name:text} trace_begin={trace_begin:u32}",
    ]),
    // Each phase has a bit.
    ("systrace/0", &["{flag:?|B|E|?|C}|{pid}|{name:text}|{value:i64}"]),
    ("power/gpu_frequency", &[
        "state={state:u32} gpu_id={gpu_id:u32}",
        "gpu_freq={state:u32}{_} gpu_id={gpu_id:u32}",
    ]),
    ("power/gpu_work_period", &[
        "gpu_id={gpu_id:u32} uid={uid:u32} start_time_ns={start_time_ns:u64} \
         end_time_ns={end_time_ns:u64} total_active_duration_ns={total_active_duration_ns:u64}",
    ]),
    ("gpu_mem/gpu_mem_total", &["gpu_id={gpu_id:u32} pid={pid:u32} size={size:u64}"]),
    ("dma_fence/dma_fence_init dma_fence/dma_fence_emit dma_fence/dma_fence_signaled \
      dma_fence/dma_fence_wait_start dma_fence/dma_fence_wait_end dma_fence/dma_fence_destroy \
      dma_fence/dma_fence_enable_signal fence/fence_signaled fence/fence_wait_start \
      fence/fence_wait_end", &[
        "driver={driver:text} timeline={timeline:text} context={context:u32} seqno={seqno:u32}",
    ]),
    ("amdgpu/amdgpu_cs_ioctl amdgpu/amdgpu_sched_run_job", &[
        "sched_job={sched_job_id:u64}, timeline={timeline:text}, context={context:u32}, seqno={seqno:u32}",
    ]),
    ("gpu_scheduler/drm_sched_job gpu_scheduler/drm_run_job", &[
        "entity={entity:pointer}, id={id:u64}, fence={fence:pointer}, ring={name:text}, \
         job count:{job_count:u32}, hw job count:{hw_job_count}",
    ]),
    ("gpu_scheduler/drm_sched_process_job", &["fence={fence:pointer} signaled"]),
    ("gpu_scheduler/drm_sched_job_queue gpu_scheduler/drm_sched_job_run", &[
        "dev={dev:text}, fence={fence_context:u64}:{fence_seqno:u64}, ring={name:text}, \
         job count:{job_count:u32}, hw job count:{hw_job_count}, client_id:{client_id:u64}",
    ]),
    ("gpu_scheduler/drm_sched_job_done", &["fence={fence_context:u64}:{fence_seqno:u64} signaled"]),
];

/// The groups of events that Perfetto does not list, by how their names start.
const GROUPS: &[(&str, &str)] = &[
    ("sched_", "sched"),
    ("sys_enter_", "syscalls"),
    ("sys_exit_", "syscalls"),
    ("mm_vmscan_", "vmscan"),
    ("mm_compaction_", "compaction"),
    ("binder_", "binder"),
    ("block_", "block"),
    ("cgroup_", "cgroup"),
    ("ext4_", "ext4"),
    ("f2fs_", "f2fs"),
    ("jbd2_", "jbd2"),
    ("rcu_", "rcu"),
    ("timer_", "timer"),
    ("hrtimer_", "timer"),
    ("workqueue_", "workqueue"),
    ("writeback_", "writeback"),
    ("amdgpu_", "amdgpu"),
    ("kgsl_", "kgsl"),
    ("task_", "task"),
    ("thermal_", "thermal"),
    ("oom_", "oom"),
];

/// The group of the event with this name, which the text leaves out, and its patterns.
pub fn look_up(name: &str) -> (&'static str, Vec<Pattern>) {
    for (events, texts) in KNOWN {
        let mut events = events.split(' ').filter_map(|event| event.split_once('/'));
        if let Some((group, _)) = events.find(|event| event.1 == name) {
            return (group, texts.iter().copied().flat_map(both_forms).collect());
        }
    }
    let by_start = GROUPS.iter().find(|(start, _)| name.starts_with(start));
    let group = match (name, group_of(name), by_start) {
        ("bprint" | "bputs" | "function" | "kernel_stack" | "user_stack", ..) => "ftrace",
        ("compact_retry" | "reclaim_retry_zone", ..) => "oom",
        (_, "generic", Some((_, group))) => group,
        (_, listed, _) => listed,
    };
    (group, Vec::new())
}

fn both_forms(text: &'static str) -> [Pattern; 2] {
    let pattern = Pattern::new(text);
    let raw = pattern.raw();
    // A pattern that starts with a field would take the raw form's first label as part of that
    // field's value. So for such a pattern the raw form is tried first.
    if text.starts_with('{') { [raw, pattern] } else { [pattern, raw] }
}
