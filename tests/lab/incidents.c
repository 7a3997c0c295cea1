// Programs that are slow for a known reason: incidents KIND [PATH].
//
// Each says "ready" and goes on until it is killed. The thread that suffers is named "victim".
//
//   tick           works for 1 ms and sleeps for 5
//   hog            never sleeps, and is named "hog"
//   mutex          waits for a mutex that "holder" keeps while it sleeps
//   chain FILE     waits for a mutex that "holder" keeps while it waits for "server" on a socket,
//                  which writes FILE and syncs it
//   semaphore      waits for a semaphore that "holder" keeps while it computes
//   flock FILE     waits for a file lock that the process "holder" keeps
//   inode FILE     waits for the kernel's lock on FILE, which "holder" keeps during direct writes
//   pipe           reads from the process "writer", which computes before each byte
//   children       starts one "child" after another, and waits for each
//   fsync FILE     writes and syncs
//   read DEVICE    reads directly
//   touch          goes through 48 MiB of memory
//   flood          sends datagrams to this machine, whose soft interrupts run on its own time
//   deadlock       takes two mutexes in one order, and "other" takes them in the other
//   crossed FILE   the same with two file locks and the process "other"
//   pool           has workers and a reader that wait for jobs from a timer, a poller and an acceptor
//   timerfd        reads a timerfd
//   uring DEVICE   reads through io_uring, and waits there
//   uring-sync DEVICE  writes, and has io_uring sync that
//   uring-idle     waits in io_uring for a timeout
//   aio DEVICE     reads through libaio, and waits there
//   aio-poll DEVICE    the same, but waits in epoll for an eventfd
//   ahead DEVICE   starts such reads, and sleeps on a timer without waiting for any
//   mapped FILE    maps FILE and touches pages that are not in memory
//   reread FILE    maps 8 MiB of FILE and goes through them again and again
//   remap FILE     sleeps, while "writer" writes to a mapping of FILE and "mapper" changes that mapping
//   fuse FILE      reads FILE, on which the process "server" has mounted a slow file of its own
//   fuse-mapped FILE   the same through a mapping
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/fuse.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MS = 1000, BLOCK = 4096, MAPPED = 8 << 20 };

static const char *path;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static int ends[2];
static char block[BLOCK] __attribute__((aligned(BLOCK)));

struct role {
	const char *name;
	void (*step)(void);
};

static void compute(long ms)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do {
		// The emulated CPUs take turns, and a pause lets the next one run.
		__builtin_ia32_pause();
		clock_gettime(CLOCK_MONOTONIC, &now);
	} while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < ms);
}

static void *repeat(void *argument)
{
	struct role *role = argument;

	prctl(PR_SET_NAME, role->name);
	for (;;)
		role->step();
	return NULL;
}

static void start_thread(const char *name, void (*step)(void))
{
	struct role *role = malloc(sizeof(*role));
	pthread_t thread;

	*role = (struct role){ name, step };
	pthread_create(&thread, NULL, repeat, role);
}

static void start_process(const char *name, void (*step)(void))
{
	if (fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		repeat(&(struct role){ name, step });
	}
}

static void become(const char *name, void (*step)(void))
{
	prctl(PR_SET_NAME, name);
	puts("ready");
	fflush(stdout);
	repeat(&(struct role){ name, step });
}

static int open_path(const char *suffix, int flags)
{
	char name[256];

	snprintf(name, sizeof(name), "%s%s", path, suffix);
	int file = open(name, O_RDWR | O_CREAT | flags, 0600);
	if (file < 0)
		err(1, "cannot open %s", name);
	return file;
}

static void pass_byte(int to, int from)
{
	char byte = 0;

	if ((to && write(to, &byte, 1) != 1) || (from && read(from, &byte, 1) != 1))
		exit(0);
}

static void tick(void) { compute(1); usleep(5 * MS); }
static void hog(void) { compute(1000); }
static void doze(void) { usleep(60 * MS); }
static void ask(void) { pass_byte(ends[0], ends[0]); }
static void receive(void) { pass_byte(0, ends[0]); }
static void produce(void) { compute(50); pass_byte(ends[1], 0); }

static void with_mutex(void (*work)(void))
{
	pthread_mutex_lock(&first);
	if (work)
		work();
	pthread_mutex_unlock(&first);
	usleep(3 * MS);
}

static void take_mutex(void) { with_mutex(NULL); }
static void doze_with_mutex(void) { with_mutex(doze); }
static void ask_with_mutex(void) { with_mutex(ask); }

static void with_semaphore(long ms)
{
	sem_wait(&semaphore);
	compute(ms);
	sem_post(&semaphore);
	usleep(3 * MS);
}

static void take_semaphore(void) { with_semaphore(0); }
static void keep_semaphore(void) { with_semaphore(60); }

static void with_file_lock(long ms)
{
	int file = open_path("", 0);

	flock(file, LOCK_EX);
	usleep(ms * MS);
	close(file);
	usleep(3 * MS);
}

static void take_file_lock(void) { with_file_lock(0); }
static void keep_file_lock(void) { with_file_lock(60); }

static void append(int flags)
{
	int file = open_path("", O_APPEND | flags);

	if (write(file, block, BLOCK) != BLOCK || (!flags && fsync(file)))
		err(1, "cannot write %s", path);
	close(file);
}

static void write_and_sync(void) { append(0); }
static void write_directly(void) { append(O_DIRECT); usleep(MS); }
static void serve(void) { pass_byte(0, ends[1]); write_and_sync(); pass_byte(ends[1], 0); }

static void change_mode(void)
{
	static int file;

	file = file ?: open_path("", 0);
	if (fchown(file, 0, 0))
		err(1, "cannot change %s", path);
	usleep(MS);
}

static void read_directly(void)
{
	static int device;

	device = device ?: open_path("", O_DIRECT);
	if (pread(device, block, BLOCK, 0) != BLOCK)
		err(1, "cannot read %s", path);
}

static void run_child(void)
{
	if (fork() == 0) {
		prctl(PR_SET_NAME, "child");
		compute(700);
		_exit(0);
	}
	wait(NULL);
}

static void touch(void)
{
	static volatile char memory[48 << 20];

	for (size_t at = 0; at < sizeof(memory); at += BLOCK)
		memory[at]++;
}

static void flood(void)
{
	static int sender;
	struct sockaddr_in nobody = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };

	sender = sender ?: socket(AF_INET, SOCK_DGRAM, 0);
	sendto(sender, block, BLOCK, 0, (struct sockaddr *)&nobody, sizeof(nobody));
}

// Each side has its first lock before either asks for its second.
static void take_both(pthread_mutex_t *one, pthread_mutex_t *other, int end)
{
	pthread_mutex_lock(one);
	pass_byte(end, end);
	pthread_mutex_lock(other);
}

static void lock_forwards(void) { take_both(&first, &second, ends[0]); }
static void lock_backwards(void) { take_both(&second, &first, ends[1]); }

static void take_both_files(const char *one, const char *other, int end)
{
	flock(open_path(one, 0), LOCK_EX);
	pass_byte(end, end);
	flock(open_path(other, 0), LOCK_EX);
}

static void flock_forwards(void) { take_both_files("a", "b", ends[0]); }
static void flock_backwards(void) { take_both_files("b", "a", ends[1]); }

static void wait_for_job(void)
{
	pthread_mutex_lock(&first);
	pthread_cond_wait(&has_job, &first);
	pthread_mutex_unlock(&first);
}

static void give_job(void) { usleep(100 * MS); pthread_cond_signal(&has_job); pass_byte(ends[1], 0); }
static void poll_nothing(void) { poll(NULL, 0, 200); }

static void accept_nobody(void)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	listen(listener, 1);
	accept(listener, NULL, NULL);
}

static long checked(long result)
{
	if (result < 0)
		err(1, "a call failed");
	return result;
}

static void read_timer(void)
{
	static int timer;
	uint64_t ticks;

	timer = timer ?: timerfd_create(CLOCK_MONOTONIC, 0);
	timerfd_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 50 * MS * 1000 }, NULL);
	checked(read(timer, &ticks, sizeof(ticks)));
}

// Requests are told apart by their sectors, so each process keeps to 1 MiB of its own.
static off_t next_offset(void)
{
	static int count;

	return (32 + getpid() % 32) * (1 << 20) + count++ % 256 * BLOCK;
}

// Submits one operation to a ring that has room for one, and waits for it.
static void run_in_ring(struct io_uring_sqe operation)
{
	static struct io_uring_params at;
	static struct io_uring_sqe *slot;
	static char *rings;
	static int ring;

	if (!ring) {
		ring = checked(syscall(SYS_io_uring_setup, 1, &at));
		rings = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
		slot = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
	}
	*slot = operation;
	++*(unsigned *)(rings + at.sq_off.tail);
	checked(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0));
	*(unsigned *)(rings + at.cq_off.head) = *(unsigned *)(rings + at.cq_off.tail);
}

static void read_in_ring(void)
{
	static int device;

	device = device ?: open_path("", O_DIRECT);
	run_in_ring((struct io_uring_sqe){ .opcode = IORING_OP_READ, .fd = device, .off = next_offset(),
					   .addr = (uintptr_t)block, .len = BLOCK });
}

static void sync_in_ring(void)
{
	static int device;

	device = device ?: open_path("", 0);
	checked(pwrite(device, block, BLOCK, next_offset()));
	run_in_ring((struct io_uring_sqe){ .opcode = IORING_OP_FSYNC, .fd = device });
}

static void idle_in_ring(void)
{
	struct __kernel_timespec time = { .tv_nsec = 50 * MS * 1000 };

	run_in_ring((struct io_uring_sqe){ .opcode = IORING_OP_TIMEOUT, .addr = (uintptr_t)&time, .len = 1 });
}

// Starts a read with libaio's calls, and collects at least `awaited` of those that have been started.
static void start_read(int awaited, int notified)
{
	static aio_context_t context;
	static int device;
	struct io_event events[64];

	if (!device) {
		device = open_path("", O_DIRECT);
		checked(syscall(SYS_io_setup, 64, &context));
	}
	struct iocb request = { .aio_fildes = device, .aio_buf = (uintptr_t)block, .aio_nbytes = BLOCK,
				.aio_offset = next_offset(), .aio_resfd = notified,
				.aio_flags = notified ? IOCB_FLAG_RESFD : 0 };
	checked(syscall(SYS_io_submit, context, 1, &(struct iocb *){ &request }));
	syscall(SYS_io_getevents, context, awaited, 64, events, NULL);
}

static void read_with_aio(void) { start_read(1, 0); }
static void read_ahead(void) { start_read(0, 0); usleep(13 * MS); }

static void poll_for_read(void)
{
	static int notified, poller;
	struct epoll_event event = { EPOLLIN | EPOLLET };

	if (!poller) {
		notified = eventfd(0, 0);
		poller = epoll_create1(0);
		epoll_ctl(poller, EPOLL_CTL_ADD, notified, &event);
	}
	start_read(0, notified);
	epoll_wait(poller, &event, 1, -1);
}

// Touches one page in each `step` bytes of a mapping that starts at `offset`.
static void touch_mapped(off_t offset, size_t step, int advice)
{
	static int file;

	file = file ?: open_path("", 0);
	volatile char *pages = mmap(NULL, MAPPED, PROT_READ, MAP_SHARED, file, offset);
	madvise((void *)pages, MAPPED, advice);
	for (size_t at = 0; at < MAPPED; at += step)
		pages[at];
	munmap((void *)pages, MAPPED);
	if (advice == MADV_RANDOM)
		posix_fadvise(file, offset, MAPPED, POSIX_FADV_DONTNEED);
}

static void touch_cold(void) { touch_mapped(0, 1 << 20, MADV_RANDOM); }
static void touch_again(void) { touch_mapped(MAPPED, BLOCK, MADV_NORMAL); }

static char *shared_page;

static void write_page(void)
{
	shared_page[0]++;
	msync(shared_page, BLOCK, MS_SYNC);
}

static void protect_page(void)
{
	static int is_executable;

	is_executable = !is_executable;
	mprotect(shared_page, BLOCK, PROT_READ | PROT_WRITE | (is_executable ? PROT_EXEC : 0));
	usleep(50 * MS);
}

static void sleep_for_good(void) { pause(); }

static void read_cold(void)
{
	static int file;

	file = file ?: open_path("", 0);
	checked(pread(file, block, BLOCK, 0));
	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
}

static int fuse;

static void serve_fuse(void)
{
	static union { struct fuse_in_header header; char bytes[1 << 17]; } request;
	static char zeros[1 << 17];
	struct fuse_init_out init = { FUSE_KERNEL_VERSION, 31, BLOCK, FUSE_ASYNC_READ, .max_write = BLOCK };
	struct fuse_attr_out about = { 3600, .attr = { 1, MAPPED, .mode = S_IFREG | 0600, .nlink = 1 } };
	struct fuse_out_header reply = { 0 };
	struct iovec parts[] = { { &reply, sizeof(reply) }, { zeros, 0 } };

	checked(read(fuse, &request, sizeof(request)));
	switch (request.header.opcode) {
	case FUSE_INIT: parts[1] = (struct iovec){ &init, sizeof(init) }; break;
	case FUSE_GETATTR: parts[1] = (struct iovec){ &about, sizeof(about) }; break;
	case FUSE_OPEN: parts[1].iov_len = sizeof(struct fuse_open_out); break;
	case FUSE_READ:
		parts[1].iov_len = ((struct fuse_read_in *)(&request.header + 1))->size;
		usleep(40 * MS);
		break;
	default: reply.error = -ENOSYS;
	}
	reply.unique = request.header.unique;
	reply.len = sizeof(reply) + parts[1].iov_len;
	if (writev(fuse, parts, 2) < 0 && errno != ENOENT)
		err(1, "cannot answer");
}

// The mount is in a namespace of its own, so it goes when the two processes do.
static void mount_fuse(void)
{
	char options[80];

	close(open_path("", 0));
	fuse = checked(open("/dev/fuse", O_RDWR));
	snprintf(options, sizeof(options), "fd=%d,rootmode=%o,user_id=0,group_id=0", fuse, S_IFREG);
	checked(unshare(CLONE_NEWNS));
	checked(mount("slow", path, "fuse", 0, options));
	start_process("server", serve_fuse);
	close(fuse);
}

// The kinds that need no other thread.
static const struct role loners[] = {
	{ "tick", tick }, { "children", run_child }, { "fsync", write_and_sync },
	{ "read", read_directly }, { "touch", touch }, { "flood", flood }, { "timerfd", read_timer },
	{ "uring", read_in_ring }, { "uring-sync", sync_in_ring }, { "uring-idle", idle_in_ring },
	{ "aio", read_with_aio }, { "aio-poll", poll_for_read }, { "ahead", read_ahead },
	{ "mapped", touch_cold }, { "reread", touch_again },
};

int main(int count, char **words)
{
	const char *kind = count > 1 ? words[1] : "";
	void (*step)(void) = NULL;

	path = words[count - 1];
	sem_init(&semaphore, 0, 1);
	if (!strcmp(kind, "pipe") ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
		err(1, "cannot connect");
#define IS(name) (!strcmp(kind, name))
	if (IS("hog")) {
		become("hog", hog);
	} else if (IS("mutex")) {
		start_thread("holder", doze_with_mutex);
		step = take_mutex;
	} else if (IS("chain")) {
		start_process("server", serve);
		start_thread("holder", ask_with_mutex);
		step = take_mutex;
	} else if (IS("semaphore")) {
		start_thread("holder", keep_semaphore);
		step = take_semaphore;
	} else if (IS("flock")) {
		start_process("holder", keep_file_lock);
		step = take_file_lock;
	} else if (IS("inode")) {
		start_process("holder", write_directly);
		step = change_mode;
	} else if (IS("pipe")) {
		start_process("writer", produce);
		step = receive;
	} else if (IS("deadlock")) {
		start_thread("other", lock_backwards);
		step = lock_forwards;
	} else if (IS("crossed")) {
		start_process("other", flock_backwards);
		step = flock_forwards;
	} else if (IS("pool")) {
		for (int worker = 0; worker < 4; worker++)
			start_thread("worker", wait_for_job);
		start_thread("reader", receive);
		start_thread("poller", poll_nothing);
		start_thread("acceptor", accept_nobody);
		step = give_job;
	} else if (IS("remap")) {
		int file = open_path("", 0);

		if (ftruncate(file, BLOCK))
			err(1, "cannot size %s", path);
		shared_page = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
		start_thread("writer", write_page);
		start_thread("mapper", protect_page);
		step = sleep_for_good;
	} else if (IS("fuse") || IS("fuse-mapped")) {
		mount_fuse();
		step = IS("fuse") ? read_cold : touch_cold;
	}
	for (size_t at = 0; at < sizeof(loners) / sizeof(*loners); at++)
		if (IS(loners[at].name))
			step = loners[at].step;
	if (!step)
		errx(2, "unknown kind; the top of incidents.c lists them");
	become("victim", step);
}
