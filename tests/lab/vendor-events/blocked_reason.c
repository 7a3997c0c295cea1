// SPDX-License-Identifier: GPL-2.0
/*
 * Gives a stock kernel Android's sched_blocked_reason, which fires as a blocked thread is woken. Its
 * io_wait is the thread's own. A module can't walk another thread's stack, so its caller is always
 * the address of wait_for_completion.
 */
#include <linux/module.h>
#include <linux/sched.h>

#define CREATE_TRACE_POINTS
#include "blocked_reason.h"

static struct tracepoint *waking;

static void on_waking(void *data, struct task_struct *task)
{
	if (task_state_to_char(task) == 'D')
		trace_sched_blocked_reason(task->pid, wait_for_completion, task->in_iowait);
}

static void find_waking(struct tracepoint *tracepoint, void *data)
{
	if (!strcmp(tracepoint->name, "sched_waking"))
		waking = tracepoint;
}

static int __init start(void)
{
	for_each_kernel_tracepoint(find_waking, NULL);
	return waking ? tracepoint_probe_register(waking, on_waking, NULL) : -ENOENT;
}

static void __exit stop(void)
{
	tracepoint_probe_unregister(waking, on_waking, NULL);
	tracepoint_synchronize_unregister();
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("Android's sched_blocked_reason, for tests");
MODULE_LICENSE("GPL");
