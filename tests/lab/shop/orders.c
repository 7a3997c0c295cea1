// A service that takes an order every 20 ms, for `tracetop diff`. Its argument names what a deploy has changed.
//
//   orders same    nothing
//   orders fsync   it syncs its journal after each order
//   orders cpu     check_rules takes much longer
//   orders lock    an order takes a mutex, which `auditor` holds for most of the time
//   orders leak    it keeps some memory for each order
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION static __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned long sink;
static void *volatile kept;

static long cpu_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// It is measured in CPU time, so that it is the same on any emulator.
#define COMPUTE(us) \
  for (long end = cpu_us() + (us); cpu_us() < end;) \
    for (int i = 0; i < 50000; i++) sink += i

FUNCTION void parse_order(void) { COMPUTE(3000); }
FUNCTION void check_rules(long us) { COMPUTE(us); }
FUNCTION void sync_journal(int journal) { fsync(journal); }

FUNCTION void post_to_ledger(void) {
  pthread_mutex_lock(&ledger);
  pthread_mutex_unlock(&ledger);
}

FUNCTION void *auditor(void *unused) {
  prctl(PR_SET_NAME, "auditor");
  for (;; usleep(5000)) {
    pthread_mutex_lock(&ledger);
    usleep(100000);
    pthread_mutex_unlock(&ledger);
  }
  return unused;
}

int main(int count, char **words) {
#define IS(name) (count > 1 && strcmp(words[1], name) == 0)
  int journal = open(count > 2 ? words[2] : "/dev/null", O_WRONLY | O_CREAT, 0600);
  pthread_t thread;
  pthread_create(&thread, NULL, auditor, NULL);
  puts("ready");
  fflush(stdout);
  for (;; usleep(20000)) {
    parse_order();
    check_rules(IS("cpu") ? 30000 : 1000);
    sink += pwrite(journal, "order", 5, 0);
    if (IS("fsync")) sync_journal(journal);
    if (IS("lock")) post_to_ledger();
    if (IS("leak")) kept = memset(malloc(100000), 1, 100000);
  }
}
