#include "core/rehearsal.hpp"

#include <algorithm>
#include <ctime>
#include <vector>

namespace steepest {

void Rehearsal::run(size_t team, size_t n_tasks, void (*task)(const void*, size_t),
                    const void* context) {
  std::vector<std::clock_t> busy_until(team, 0);
  const std::clock_t start = std::clock();
  std::clock_t now = start;
  for (size_t i = 0; i < n_tasks; ++i) {
    const std::clock_t before = now;
    task(context, i);
    now = std::clock();
    // As in the pool, a task goes to the thread that is free first.
    *std::ranges::min_element(busy_until) += now - before;
  }
  ++n_jobs;
  saved_seconds += static_cast<double>(now - start - std::ranges::max(busy_until)) / CLOCKS_PER_SEC;
}

Rehearsal& rehearsal() {
  thread_local Rehearsal own;
  return own;
}

}  // namespace steepest
