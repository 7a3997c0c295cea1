/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM sched

#if !defined(BLOCKED_REASON_H) || defined(TRACE_HEADER_MULTI_READ)
#define BLOCKED_REASON_H

#include <linux/tracepoint.h>

TRACE_EVENT(sched_blocked_reason,
	TP_PROTO(pid_t pid, void *caller, bool io_wait),
	TP_ARGS(pid, caller, io_wait),
	TP_STRUCT__entry(__field(pid_t, pid) __field(void *, caller) __field(bool, io_wait)),
	TP_fast_assign(__entry->pid = pid; __entry->caller = caller; __entry->io_wait = io_wait;),
	TP_printk("pid=%d iowait=%d caller=%pS", __entry->pid, __entry->io_wait, __entry->caller));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE blocked_reason
#include <trace/define_trace.h>
