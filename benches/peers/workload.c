/*
 * The work that the tools are measured on.
 *
 *   workload pingpong N   N round trips between two processes, over pipes
 *   workload threads N    the same between two threads, which is quicker to emulate
 *   workload ring T N     one token passed N times round a ring of pipes between T threads
 *   workload faults N     N minor faults; prints the nanoseconds for one
 *   workload flood R S    the test module's events, R a second for S seconds; prints the rate held
 *   workload churn S      short-lived threads and processes with names of their own, for S seconds
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double since(const struct timespec *start)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec - start->tv_sec + (now.tv_nsec - start->tv_nsec) / 1e9;
}

static int there[2], back[2];
static long trips;

/* The side that is given anything serves. */
static void *play(void *serves)
{
	char ball = 0;

	for (long trip = 0; trip < trips; trip++) {
		if (serves ? write(there[1], &ball, 1) < 1 || read(back[0], &ball, 1) < 1
			   : read(there[0], &ball, 1) < 1 || write(back[1], &ball, 1) < 1)
			exit(1);
	}
	return NULL;
}

static int pingpong(long count, int in_threads)
{
	pthread_t other;

	trips = count;
	if (pipe(there) || pipe(back) || (in_threads && pthread_create(&other, NULL, play, NULL)))
		return 1;
	if (!in_threads && fork() == 0)
		return play(NULL) != NULL;
	play(&trips);
	return in_threads ? pthread_join(other, NULL) : wait(NULL) < 0;
}

static int (*ring_pipes)[2];
static long ring_size;

/* Each thread reads its own pipe and writes the next one's. */
static void *pass_on(void *place)
{
	int from = ring_pipes[(long)place][0], to = ring_pipes[((long)place + 1) % ring_size][1];
	char token;

	for (long trip = 0; trip < trips; trip++) {
		if (read(from, &token, 1) < 1 || write(to, &token, 1) < 1)
			exit(1);
	}
	return NULL;
}

static int ring(long size, long count)
{
	struct rlimit files = { 2 * size + 16, 2 * size + 16 };
	pthread_t *threads = calloc(size, sizeof(*threads));
	pthread_attr_t small_stack;

	ring_size = size;
	trips = count;
	ring_pipes = calloc(size, sizeof(*ring_pipes));
	pthread_attr_init(&small_stack);
	if (setrlimit(RLIMIT_NOFILE, &files) || pthread_attr_setstacksize(&small_stack, 128 << 10))
		return 1;
	for (long place = 0; place < size; place++) {
		if (pipe(ring_pipes[place]))
			return 1;
	}
	for (long place = 0; place < size; place++) {
		if (pthread_create(&threads[place], &small_stack, pass_on, (void *)place))
			return 1;
	}
	if (write(ring_pipes[0][1], "", 1) < 1)
		return 1;
	for (long place = 0; place < size; place++)
		pthread_join(threads[place], NULL);
	return 0;
}

static int faults(long pages, const struct timespec *start)
{
	char *memory = mmap(NULL, pages * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
	for (long page = 0; page < pages; page++)
		memory[page * 4096] = 1;
	return printf("%.0f\n", since(start) * 1e9 / pages) < 0;
}

static int flood(double rate, double seconds, const struct timespec *start)
{
	int module = open("/proc/vendor_events", O_WRONLY);
	long sent = 0, burst = rate / 100;

	while (since(start) < seconds) {
		if (sent > rate * since(start))
			usleep(2000);
		else if (dprintf(module, "flood %ld", burst) > 0)
			sent += burst;
	}
	return printf("%.0f\n", sent / since(start)) < 0;
}

static void *live_briefly(void *number)
{
	char name[16];

	snprintf(name, sizeof(name), "churn-%ld", (long)number);
	prctl(PR_SET_NAME, name);
	return NULL;
}

static int churn(double seconds, const struct timespec *start)
{
	for (long number = 0; since(start) < seconds; number++) {
		pthread_t thread;

		if (number % 4 && !pthread_create(&thread, NULL, live_briefly, (void *)number))
			pthread_join(thread, NULL);
		else if (fork() == 0)
			_exit(live_briefly((void *)number) != NULL);
		wait(NULL);
		usleep(5000);
	}
	return 0;
}

int main(int count, char **words)
{
	struct timespec start;

	clock_gettime(CLOCK_MONOTONIC, &start);
	if (count == 3 && (!strcmp(words[1], "pingpong") || !strcmp(words[1], "threads")))
		return pingpong(atol(words[2]), words[1][0] == 't');
	if (count == 4 && !strcmp(words[1], "ring"))
		return ring(atol(words[2]), atol(words[3]));
	if (count == 3 && !strcmp(words[1], "faults"))
		return faults(atol(words[2]), &start);
	if (count == 4 && !strcmp(words[1], "flood"))
		return flood(atof(words[2]), atof(words[3]), &start);
	if (count == 3 && !strcmp(words[1], "churn"))
		return churn(atof(words[2]), &start);
	return 2;
}
