// Estimates the speed on more cores than the machine has.
//
// In a rehearsal, the calling thread runs each job's tasks one by one, times them, and works out
// when a team of threads would have finished. That ignores memory bandwidth and synchronisation.
#pragma once

#include <cstddef>

namespace steepest {

struct Rehearsal {
  bool active = false;
  size_t n_jobs = 0;
  double saved_seconds = 0;  // the tasks' processor time, less that of each job's busiest thread

  void run(size_t team, size_t n_tasks, void (*task)(const void*, size_t), const void* context);
};

// The calling thread's own.
Rehearsal& rehearsal();

}  // namespace steepest
