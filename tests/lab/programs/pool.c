// A healthy pool: four workers take a small job now and then, and the main thread joins them.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_jobs = PTHREAD_COND_INITIALIZER;
static int jobs;

static void *work(void *unused) {
  for (;;) {
    pthread_mutex_lock(&lock);
    while (!jobs) pthread_cond_wait(&has_jobs, &lock);
    jobs--;
    pthread_mutex_unlock(&lock);
    for (volatile int step = 0; step < 10000; step++) {}
  }
  return unused;
}

static void *submit(void *unused) {
  for (int count = 0; count < 10; count++) {
    usleep(50000);
    pthread_mutex_lock(&lock);
    jobs++;
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&has_jobs);
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  for (int count = 0; count < 4; count++) pthread_create(&thread, NULL, work, NULL);
  puts("ready");
  fflush(stdout);
  for (;;) {
    pthread_create(&thread, NULL, submit, NULL);
    pthread_join(thread, NULL);
  }
}
