/*
 * A small imitation of a phone, for the demo: workload SECONDS.
 *
 * Scheduling, locks, disk waits, faults and reclaim are the kernel's own. The vendor events' values are made up here
 * and fed to the test module.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { KIB = 1024, MIB = 1024 * KIB, MS = 1000 };
enum { MIN_FLT, MAJ_FLT, READ_IO };

/* The demo shows its functions, so each keeps a frame of its own. */
#define FUNCTION static __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static int vendor, marker;
static double start, end;
static pthread_mutex_t tiles_lock = PTHREAD_MUTEX_INITIALIZER;

static inline __attribute__((always_inline)) double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static int between(int least, int most)
{
	return least + rand() % (most - least + 1);
}

/* From 0 up to 1 and back, over `period` seconds. */
static double wave(double period)
{
	double phase = now() / period - (long)(now() / period);

	return phase < 0.5 ? 2 * phase : 2 - 2 * phase;
}

static inline __attribute__((always_inline)) void work(double ms, double ipc)
{
	double cycles = ms * 1.8e6;

	/* The emulated CPUs take turns, and a pause lets the next one run. */
	for (double until = now() + ms / 1e3; now() < until;)
		__builtin_ia32_pause();
	dprintf(vendor, "ctrs %.0f %.0f %.0f %.0f", cycles, cycles * ipc, cycles * 0.2 / ipc,
		cycles / 4000 / ipc);
}

FUNCTION void gpu_slice(const char *name, int microseconds)
{
	dprintf(vendor, "mali B %d 0 %s", getpid(), name);
	usleep(microseconds);
	dprintf(vendor, "mali E %d 0", getpid());
}

static void become(const char *name, int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu % sysconf(_SC_NPROCESSORS_ONLN), &only);
	sched_setaffinity(0, sizeof(only), &only);
	prctl(PR_SET_NAME, name);
	srand(cpu);
}

static char *map_named(const char *name, size_t size)
{
	int file = memfd_create(name, 0);

	if (ftruncate(file, size))
		exit(1);
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

FUNCTION void rasterize_labels(double ms)
{
	work(ms, 1.4);
}

FUNCTION void draw_tiles(void)
{
	pthread_mutex_lock(&tiles_lock);
	work(3, 1.4);
	rasterize_labels(1 + 30 * wave(9));
	pthread_mutex_unlock(&tiles_lock);
}

FUNCTION void *render(void *unused)
{
	become("RenderThread", 1);
	for (int frame = 1; now() < end; frame++) {
		dprintf(marker, "B|%d|DrawFrame %d", getpid(), frame);
		draw_tiles();
		gpu_slice("queue_submit", between(200, 900));
		gpu_slice("fence_wait", frame % 37 ? between(2 * MS, 7 * MS) : 40 * MS);
		dprintf(marker, "E|%d", getpid());
		usleep(110 * MS);
	}
	return unused;
}

FUNCTION void write_tile(int file)
{
	static char tile[4 * KIB];

	if (write(file, tile, sizeof(tile)) < 0 || fsync(file))
		exit(1);
}

/* The incident: it syncs tiles to a slow disk without letting go of the lock that each frame needs. */
FUNCTION void *save_tiles(void *unused)
{
	int file = open("/run/data/tiles", O_WRONLY | O_CREAT, 0600);

	become("TileWriter", 0);
	usleep((start + 8 - now()) * 1000 * MS);
	while (now() < end) {
		pthread_mutex_lock(&tiles_lock);
		dprintf(marker, "B|%d|saveTiles", getpid());
		for (int count = between(3, 7); count > 0; count--)
			write_tile(file);
		dprintf(marker, "E|%d", getpid());
		pthread_mutex_unlock(&tiles_lock);
		usleep(between(900, 1500) * MS);
	}
	return unused;
}

/* It never lets go of a tile. */
FUNCTION void maps(void)
{
	char *tiles = map_named("tile-cache", 256 * MIB);
	pthread_t renderer, writer;

	become("maps", 0);
	memset(malloc(MIB), 1, MIB);
	pthread_create(&renderer, NULL, render, NULL);
	pthread_create(&writer, NULL, save_tiles, NULL);
	for (int turn = 0; now() < end; turn++, tiles += 128 * KIB) {
		memset(tiles, 1, 128 * KIB);
		work(between(10, 40), 0.7);
		dprintf(vendor, "mm %d %d %d %d", MIN_FLT, between(20, 60), between(2, 6), between(90, 900));
		if (turn % 5 == 0)
			dprintf(vendor, "mm %d %d %d %d", MAJ_FLT, between(1, 9), between(600, 1500),
				between(2 * MS, 19 * MS));
		usleep(480 * MS);
	}
	pthread_join(renderer, NULL);
}

FUNCTION void compositor(void)
{
	become("compositor", 2);
	while (now() < end) {
		work(between(3, 9), 1.1);
		gpu_slice("compose", between(MS, 3 * MS));
		dprintf(vendor, "mali C %d %.0f gpu_util", getpid(), between(10, 25) + 70 * wave(9));
		dprintf(vendor, "mali C %d %d gpu_mhz", getpid(), wave(9) > 0.5 ? 848 : 400);
		dprintf(marker, "C|%d|queued buffers|%d", getpid(), between(0, 3));
		usleep(300 * MS);
	}
}

/* Its cgroup is too small for it, so each burst waits for reclaim and for swap. */
FUNCTION void indexer(void)
{
	char *index = malloc(2 * MIB);

	become("indexer", 3);
	dprintf(open("/sys/fs/cgroup/indexer/cgroup.procs", O_WRONLY), "0");
	for (int turn = 0; now() < end; turn++) {
		work(150 + 500 * wave(14), 0.5);
		memset(index + turn % 8 * 256 * KIB, turn, 256 * KIB);
		dprintf(vendor, "mm %d %d %d %d", READ_IO, between(2, 9), between(200, 700), between(MS, 4 * MS));
		usleep(500 * MS);
	}
}

int main(int count, char **arguments)
{
	void (*const roles[])(void) = { maps, compositor, indexer };
	glob_t ours;

	if (count != 2 || glob("/sys/kernel/tracing/instances/tracetop-*/trace_marker", 0, NULL, &ours))
		return 2;
	start = now();
	end = start + atof(arguments[1]);
	vendor = open("/proc/vendor_events", O_WRONLY);
	marker = open(ours.gl_pathv[0], O_WRONLY);
	for (size_t index = 0; index < sizeof(roles) / sizeof(*roles); index++) {
		if (fork() == 0) {
			roles[index]();
			return 0;
		}
	}
	while (wait(NULL) > 0)
		;
	return 0;
}
