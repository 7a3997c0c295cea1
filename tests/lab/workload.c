// Programs with known behaviour, for tracetop to watch.
//
//   wait [WORD...] says "ready", then waits for standard input to close
//   faults PAGES   touches that many pages, swaps a quarter of them out and touches those again,
//                  then prints its pid and the minor and major faults that the kernel counted
//   hold COUNT     makes that many mappings of the file "held", writes to every other, then waits
//   leak           dirties 1 MiB a second of a mapping of the file "leaky-cache", for ever
//   work ROUNDS    says "set" and waits for SIGUSR1, computes for 20 ms of CPU time and sleeps for
//                  2 ms that many times, then waits
//   vfork          is blocked, as the parent of a vfork child that waits
//   meddle FILE DURING MS AFTER
//                  writes to a file, sleeps, writes again, and prints its pid and the sleep's start
//                  and end on the boot clock
//   crowd          starts processes of 1 MiB until one is killed
//   start-in CGROUP COUNT
//                  starts that many children in a cgroup, as systemd does, one after the other. Each
//                  computes for 100 ms of CPU time
//   spin           says "ready", then never sleeps
//   spin-in CGROUP waits, while a second thread moves itself alone to a cgroup and spins there
//   ping-pong      says "ready", then passes a byte to and from a child for ever
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static size_t page;

// Anonymous memory if there is no name.
static char *map(const char *name, size_t size)
{
	int file = name ? memfd_create(name, 0) : -1;
	if (name && (file < 0 || ftruncate(file, size)))
		err(1, "cannot make %s", name);
	int flags = MAP_PRIVATE | MAP_NORESERVE | (name ? 0 : MAP_ANONYMOUS);
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
	if (memory == MAP_FAILED)
		err(1, "cannot map %zu bytes", size);
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

static void touch(volatile char *memory, size_t size)
{
	for (size_t at = 0; at < size; at += page)
		memory[at]++;
}

static void wait_for_end(void)
{
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
}

static void faults(size_t pages)
{
	char *memory = map(NULL, pages * page);
	struct rusage usage;

	touch(memory, pages * page);
	madvise(memory, pages / 4 * page, MADV_PAGEOUT);
	touch(memory, pages / 4 * page);
	getrusage(RUSAGE_SELF, &usage);
	printf("counted %d %ld %ld\n", getpid(), usage.ru_minflt, usage.ru_majflt);
}

static void hold(size_t count)
{
	char *memory = map("held", count * page);

	// Neighbours with different permissions can't be merged.
	for (size_t n = 0; n < count; n++) {
		if (n % 2 == 0)
			touch(memory + n * page, page);
		else if (mprotect(memory + n * page, page, PROT_READ))
			err(1, "cannot split mapping %zu", n);
	}
	wait_for_end();
}

static void leak(void)
{
	const size_t step = 256 << 10, size = 128 << 20;
	char *memory = map("leaky-cache", size);
	struct timespec due;

	clock_gettime(CLOCK_MONOTONIC, &due);
	for (size_t used = 0; used < size; used += step) {
		touch(memory + used, step);
		due.tv_nsec += 250000000;
		due.tv_sec += due.tv_nsec / 1000000000;
		due.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
	}
	pause();
}

static long long read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long long cpu_time_ns(void)
{
	return read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void work(long rounds)
{
	sigset_t start;

	sigemptyset(&start);
	sigaddset(&start, SIGUSR1);
	sigprocmask(SIG_BLOCK, &start, NULL);
	puts("set");
	fflush(stdout);
	sigwaitinfo(&start, NULL);
	while (rounds--) {
		long long until = cpu_time_ns() + 20000000;

		while (cpu_time_ns() < until)
			for (volatile int n = 0; n < 10000; n++)
				;
		usleep(2000);
	}
	wait_for_end();
}

static void start_in(const char *cgroup, long count)
{
	struct clone_args args = { .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD };

	args.cgroup = open(cgroup, O_RDONLY | O_DIRECTORY);
	while (count--) {
		long child = syscall(SYS_clone3, &args, sizeof(args));

		if (child < 0)
			err(1, "clone3");
		if (child == 0) {
			while (cpu_time_ns() < 100000000)
				;
			_exit(0);
		}
		wait(NULL);
	}
}

static void block_in_vfork(void)
{
	// The child shares our memory, so it keeps to plain system calls.
	if (vfork() == 0) {
		char byte;

		if (write(1, "ready\n", 6) == 6)
			while (read(0, &byte, 1) > 0)
				;
		_exit(0);
	}
}

// As the shell's `echo >` does.
static void write_line(const char *path, const char *text)
{
	int file = open(path, O_WRONLY | O_TRUNC);

	if (file < 0 || dprintf(file, "%s\n", text) < 0 || close(file))
		err(1, "cannot write %s", path);
}

static void meddle(const char *path, const char *during, long ms, const char *after)
{
	write_line(path, during);
	long long start = read_ns(CLOCK_BOOTTIME);
	usleep(ms * 1000);
	long long end = read_ns(CLOCK_BOOTTIME);
	write_line(path, after);
	printf("%d %lld %lld\n", getpid(), start, end);
}

static void crowd(void)
{
	while (waitpid(-1, NULL, WNOHANG) <= 0) {
		int ends[2];
		char byte;

		if (pipe(ends))
			err(1, "cannot make a pipe");
		if (fork() == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			touch(map(NULL, 1 << 20), 1 << 20);
			close(ends[1]);
			pause();
		}
		// The read ends when the child has its memory, or has been killed.
		close(ends[1]);
		if (read(ends[0], &byte, 1) < 0 || close(ends[0]))
			err(1, "cannot wait for a child");
	}
}

static void spin(void)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		;
}

static void ping_pong(void)
{
	int there[2], back[2];
	char byte = 0;

	if (pipe(there) || pipe(back))
		err(1, "cannot make a pipe");
	if (fork() == 0) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		_exit(0);
	}
	puts("ready");
	fflush(stdout);
	while (write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1)
		;
}

static void *move_and_spin(void *cgroup)
{
	int threads = openat(open(cgroup, O_PATH), "cgroup.threads", O_WRONLY);
	if (threads < 0 || write(threads, "0", 1) != 1)
		err(1, "cannot move to %s", (char *)cgroup);
	spin();
	return NULL;
}

static void spin_in(char *cgroup)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, move_and_spin, cgroup))
		errx(1, "cannot start a thread");
	pthread_join(thread, NULL);
}

int main(int count, char **words)
{
	page = sysconf(_SC_PAGESIZE);
	if (count >= 2 && !strcmp(words[1], "wait"))
		wait_for_end();
	else if (count == 3 && !strcmp(words[1], "faults"))
		faults(atol(words[2]));
	else if (count == 3 && !strcmp(words[1], "hold"))
		hold(atol(words[2]));
	else if (count == 2 && !strcmp(words[1], "leak"))
		leak();
	else if (count == 3 && !strcmp(words[1], "work"))
		work(atol(words[2]));
	else if (count == 2 && !strcmp(words[1], "vfork"))
		block_in_vfork();
	else if (count == 6 && !strcmp(words[1], "meddle"))
		meddle(words[2], words[3], atol(words[4]), words[5]);
	else if (count == 2 && !strcmp(words[1], "crowd"))
		crowd();
	else if (count == 4 && !strcmp(words[1], "start-in"))
		start_in(words[2], atol(words[3]));
	else if (count == 2 && !strcmp(words[1], "spin"))
		spin();
	else if (count == 3 && !strcmp(words[1], "spin-in"))
		spin_in(words[2]);
	else if (count == 2 && !strcmp(words[1], "ping-pong"))
		ping_pong();
	else
		errx(2, "unknown mode or arguments; the top of workload.c lists them");
}
