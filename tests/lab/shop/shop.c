// A program whose functions the tests know. It is built with -O2, and without frame pointers unless a test says so.
//
//   shop contend    `catalog` waits in lookup_price for a mutex that `indexer` holds in hash_rows
//   shop compute    spends three parts of its time in parse_rules, and one in score_rows
//   shop burst      computes for a moment, and ends
//   shop idle       has the threads of `contend`, with no work
//   shop deadlock   has two threads that take two mutexes in opposite orders
//   shop flood      has two threads that wait very often, and one that now and then waits for long
//   shop deep       waits beneath more stack than is copied
//   shop signal     waits in a signal handler
//   shop orphan     is `contend` with a main thread that has ended
//   shop jit NAME   runs generated code, and gives it this name in its JIT map unless the name is empty
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

// Each keeps a frame of its own: it is neither inlined, merged nor left by a tail call.
#define FUNCTION static __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER, stock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;
static volatile unsigned long sink;
static int there[2], back[2];

static long now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

FUNCTION void hash_rows(void) {
  for (long end = now_ms() + 150; now_ms() < end;)
    for (int i = 0; i < 200000; i++) sink += i;
}

FUNCTION void rebuild_index(void) {
  pthread_mutex_lock(&prices);
  hash_rows();
  pthread_mutex_unlock(&prices);
}

FUNCTION void lookup_price(void) {
  pthread_mutex_lock(&prices);
  sink++;
  pthread_mutex_unlock(&prices);
}

FUNCTION void await_order(void) {
  // Nothing of a stack's contents may reach a file.
  volatile char password[32] = "hunter2-on-the-stack";
  usleep(10000);
  sink += password[0];
}

FUNCTION void *catalog(void *has_work) {
  prctl(PR_SET_NAME, "catalog");
  for (;; await_order())
    if (has_work) lookup_price();
  return NULL;
}

FUNCTION void *indexer(void *has_work) {
  prctl(PR_SET_NAME, "indexer");
  for (;; usleep(15000))
    if (has_work) rebuild_index();
  return NULL;
}

FUNCTION void parse_rules(void) {
  for (int i = 0; i < 330000; i++) sink += i;
}

FUNCTION void score_rows(void) {
  for (int i = 0; i < 110000; i++) sink += i;
}

FUNCTION void take_both(pthread_mutex_t *first, pthread_mutex_t *second) {
  pthread_mutex_lock(first);
  pthread_barrier_wait(&both_hold_one);
  pthread_mutex_lock(second);
}

FUNCTION void reprice(void) { take_both(&prices, &stock); }
FUNCTION void restock(void) { take_both(&stock, &prices); }

FUNCTION void *deadlock(void *is_first) {
  prctl(PR_SET_NAME, is_first ? "pricer" : "stocker");
  is_first ? reprice() : restock();
  return NULL;
}

FUNCTION void *volley(void *serves) {
  prctl(PR_SET_NAME, "player");
  char ball = 0;
  if (serves) sink += write(there[1], &ball, 1);
  while (read(serves ? back[0] : there[0], &ball, 1) == 1) sink += write(serves ? there[1] : back[1], &ball, 1);
  return NULL;
}

FUNCTION void long_nap(void) { usleep(900000); }

FUNCTION void descend(int depth) {
  volatile char room[1024] = {0};
  depth ? descend(depth - 1) : await_order();
  sink += room[0];
}

FUNCTION void on_signal(int number) {
  while (number) await_order();
}

FUNCTION void reload(void) {
  signal(SIGHUP, on_signal);
  raise(SIGHUP);
}

FUNCTION void run_generated(const char *name) {
#ifdef __x86_64__
  // push %rbp; mov %rsp,%rbp; 1: jmp 1b
  static const unsigned char spin[] = {0x55, 0x48, 0x89, 0xe5, 0xeb, 0xfe};
  void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, spin, sizeof spin);
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE *map = *name ? fopen(path, "w") : NULL;
  if (map) fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof spin, name), fclose(map);
  printf("ready %p\n", code);
  fflush(stdout);
  ((void (*)(void))code)();
#endif
}

static void start_two(void *(*first)(void *), void *(*second)(void *), void *for_first, void *for_second) {
  pthread_t thread;
  pthread_create(&thread, NULL, first, for_first);
  pthread_create(&thread, NULL, second, for_second);
}

int main(int count, char **words) {
  const char *mode = count > 1 ? words[1] : "";
#define IS(name) (strcmp(mode, name) == 0)
  if (IS("jit")) run_generated(count > 2 ? words[2] : "");
  if (IS("contend") || IS("orphan")) start_two(catalog, indexer, "", "");
  if (IS("idle")) start_two(catalog, indexer, NULL, NULL);
  if (IS("deadlock")) pthread_barrier_init(&both_hold_one, NULL, 2), start_two(deadlock, deadlock, "", NULL);
  if (IS("flood") && pipe(there) == 0 && pipe(back) == 0) start_two(volley, volley, "", NULL);
  puts("ready");
  fflush(stdout);
  for (long end = now_ms() + 300; IS("compute") || (IS("burst") && now_ms() < end);) parse_rules(), score_rows();
  if (IS("signal")) reload();
  if (IS("orphan")) pthread_exit(NULL);
  while (IS("flood")) long_nap();
  while (IS("deep")) descend(40);
  return IS("burst") ? 0 : pause();
}
