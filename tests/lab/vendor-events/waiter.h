/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A module that differs from its twin only in the name of one function, WAIT. A read of /proc/waiter
 * blocks in that function for 20 ms, and not for I/O.
 */
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/sched.h>

static ssize_t WAIT(struct file *file, char __user *to, size_t size, loff_t *offset)
{
	set_current_state(TASK_UNINTERRUPTIBLE);
	schedule_timeout(msecs_to_jiffies(20));
	return size;
}

static const struct proc_ops operations = { .proc_read = WAIT };

static int __init start(void)
{
	return proc_create("waiter", 0444, NULL, &operations) ? 0 : -ENOMEM;
}

static void __exit stop(void)
{
	remove_proc_entry("waiter", NULL);
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("A wait in a module, for tests");
MODULE_LICENSE("GPL");
