// SPDX-License-Identifier: GPL-2.0
/*
 * Makes an instance's stacktrace trigger write to the top-level buffer, as it did before Linux 5.17,
 * by sending it to the function that it called then.
 */
#include <linux/kprobes.h>
#include <linux/module.h>

static void dump_to_top_level(void)
{
	trace_dump_stack(0);
}

static int divert(struct kprobe *probe, struct pt_regs *registers)
{
	instruction_pointer_set(registers, (unsigned long)dump_to_top_level);
	return 1;
}

/* A probe that has this second handler is never optimized, and so may change where the code goes. */
static void after(struct kprobe *probe, struct pt_regs *registers, unsigned long flags)
{
}

static struct kprobe probe = {
	.symbol_name = "__trace_stack",
	.pre_handler = divert,
	.post_handler = after,
};

static int __init start(void)
{
	return register_kprobe(&probe);
}

static void __exit stop(void)
{
	unregister_kprobe(&probe);
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("An old kernel's stacktrace trigger, for tests");
MODULE_LICENSE("GPL");
