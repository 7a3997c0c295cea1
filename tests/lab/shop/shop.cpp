// What `shop contend` does in C, in C++.
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <mutex>
#include <thread>

#define FUNCTION __attribute__((noipa, optimize("no-optimize-sibling-calls")))
using namespace std::chrono_literals;

namespace shop {
class Catalog {
  std::mutex prices;
  volatile unsigned long sink = 0;

  FUNCTION void hash_rows() {
    for (auto end = std::chrono::steady_clock::now() + 150ms; std::chrono::steady_clock::now() < end;)
      for (int i = 0; i < 200000; i++) sink = sink + i;
  }

 public:
  FUNCTION void rebuild_index() {
    std::lock_guard<std::mutex> lock(prices);
    hash_rows();
  }

  FUNCTION void lookup_price(int item) {
    std::lock_guard<std::mutex> lock(prices);
    sink = sink + item;
  }
};
}  // namespace shop

int main() {
  static shop::Catalog catalog;
  std::thread reader([] {
    pthread_setname_np(pthread_self(), "catalog");
    for (;; std::this_thread::sleep_for(10ms)) catalog.lookup_price(1);
  });
  std::thread writer([] {
    pthread_setname_np(pthread_self(), "indexer");
    for (;; std::this_thread::sleep_for(15ms)) catalog.rebuild_index();
  });
  std::puts("ready");
  std::fflush(stdout);
  pause();
}
