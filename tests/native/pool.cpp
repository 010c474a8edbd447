// Works the thread pool and the allocator from several threads, for ThreadSanitizer to watch.
#include "core/pool.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <stdexcept>
#include <thread>

using namespace steepest;

namespace {

void expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

void work(int n_threads) {
  set_own_threads(n_threads);
  for (size_t round = 0; round < 1500; ++round) {
    Array<size_t> counts(round % 100 == 0 ? 1 << 19 : round % 13 + 1, 0);
    parallel_ranges(counts.size(), 1, [&](Range own) {
      parallel_for(2, [&](size_t half) {
        for (size_t i = own.begin + half; i < own.end; i += 2) ++counts[i];
      });
    });
    expect(std::accumulate(counts.begin(), counts.end(), size_t{0}) == counts.size(),
           "each task runs once");
    bool caught = false;
    try {
      parallel_for(5, [&](size_t task) {
        checkpoint();
        if (task == round % 5) throw std::runtime_error("a task fails");
      });
    } catch (const std::runtime_error&) {
      caught = true;
    }
    expect(caught, "an exception reaches the caller");
    // Long enough for the workers to fall asleep.
    if (round % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
}

}  // namespace

int main() {
  for (int n_threads : {1, 3, 16, 64}) {
    work(n_threads);
    // The workers leave before a fork, and the next job starts new ones.
    if (fork() == 0) _exit(0);
    wait(nullptr);
  }
  std::vector<std::thread> callers;
  for (int n_threads = 2; n_threads < 6; ++n_threads) callers.emplace_back(work, n_threads);
  for (auto& caller : callers) caller.join();
  std::puts("The pool passed.");
}
