#include "core/pool.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include "core/rehearsal.hpp"

#ifndef _WIN32
#include <pthread.h>
#endif

namespace steepest {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough to bridge the Python between two steps of a solver, since a wake-up costs more.
constexpr auto kSpinTime = std::chrono::microseconds(700);
constexpr auto kInterruptPeriod = std::chrono::milliseconds(100);

struct Cancelled {};

struct Job {
  void (*task)(const void*, size_t);
  const void* context;
  size_t n_tasks;
  int n_threads;  // the caller's limit, by which a task cuts any work of its own
  std::atomic<size_t> next;
  std::atomic<bool> failed{false};
  std::exception_ptr error{};

  template <class Step>
  void attempt(const Step& step) noexcept {
    if (failed.load(std::memory_order_relaxed)) return;
    try {
      step();
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }

  // A thread starts on the task with its own number, which keeps that data in its cache.
  void work_from(size_t first) noexcept {
    for (size_t i = first; i < n_tasks; i = next.fetch_add(1)) attempt([&] { task(context, i); });
  }
};

std::atomic<int> process_limit{1};
std::atomic<void (*)()> interrupt_check{nullptr};
thread_local int own_limit = 0;
thread_local Job* served_job = nullptr;  // set on workers only
thread_local Clock::time_point last_check;

// Spins until done() or for kSpinTime, and returns done().
template <class Done>
bool spin_until(const Done& done) {
  if (done()) return true;
  constexpr unsigned kTurnsPerYield = 512;
  const auto deadline = Clock::now() + kSpinTime;
  for (unsigned turn = 1; !done(); ++turn) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
    if (turn % kTurnsPerYield == 0) {
      if (Clock::now() > deadline) return false;
      std::this_thread::yield();
    }
  }
  return true;
}

class alignas(64) Worker {
 public:
  explicit Worker(size_t number) : number_(number), thread_([this] { serve(); }) {}

  // The worker must be idle.
  ~Worker() {
    change_to(dismissed);
    thread_.join();
  }

  void offer(Job& job) {
    job_ = &job;
    change_to(offered);
  }

  // Returns once this worker's task is done, by the worker or, if it has not begun, by the caller.
  void collect(Job& job) {
    State expected = offered;
    if (state_.compare_exchange_strong(expected, idle)) return job.work_from(number_);
    while (!wait_until([&] { return state_ == idle; }, kInterruptPeriod)) job.attempt(checkpoint);
  }

 private:
  enum State { idle, offered, running, dismissed };

  void change_to(State state) {
    state_ = state;
    if (sleepers_ != 0) {
      std::lock_guard lock(mutex_);
      changed_.notify_all();
    }
  }

  template <class Reached>
  bool wait_until(const Reached& reached, Clock::duration patience) {
    if (spin_until(reached)) return true;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    // Any change ends the sleep: a worker that wakes too late for one offer spins for the next.
    if (!reached()) changed_.wait_for(lock, patience);
    --sleepers_;
    return reached();
  }

  void serve() {
    while (state_ != dismissed) {
      State expected = offered;
      if (wait_until([&] { return state_ != idle; }, std::chrono::hours(24)) &&
          state_.compare_exchange_strong(expected, running)) {
        served_job = job_;
        own_limit = job_->n_threads;
        job_->work_from(number_);
        change_to(idle);
      }
    }
  }

  const size_t number_;
  Job* job_ = nullptr;
  std::atomic<State> state_{idle};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;  // last, since it starts at once and reads the others
};

struct Pool {
  std::atomic<bool> busy{false};
  size_t n_workers = 0;
  Worker* workers[kMaxThreads];

  // Returns how many of the wanted workers exist. The system may refuse to start more.
  size_t hire(size_t wanted) noexcept {
    try {
      for (; n_workers < wanted; ++n_workers) workers[n_workers] = new Worker(n_workers + 1);
    } catch (const std::exception&) {
      return n_workers;
    }
    return wanted;
  }
};

// Workers are not destroyed at exit, since a daemon thread's job may outlive main().
Pool pool;

// Frees the pool however a job ends.
struct Lease {
  ~Lease() { pool.busy = false; }
};

#ifndef _WIN32
// Python warns of deadlock when a process with threads forks, so idle workers leave before it does.
void dismiss_workers() {
  if (pool.busy.exchange(true)) return;
  const Lease lease;
  while (pool.n_workers != 0) delete pool.workers[--pool.n_workers];
}

// The workers that another thread kept busy do not exist in the child.
void forget_workers() {
  pool.n_workers = 0;
  pool.busy = false;
}

[[maybe_unused]] const int fork_handler = pthread_atfork(dismiss_workers, nullptr, forget_workers);
#endif

}  // namespace

int thread_count() { return own_limit != 0 ? own_limit : process_limit.load(); }
void set_process_threads(int count) { process_limit = std::clamp(count, 1, kMaxThreads); }
void set_own_threads(int count) { own_limit = std::clamp(count, 0, kMaxThreads); }
int own_threads() { return own_limit; }

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void checkpoint() {
  if (served_job != nullptr) {
    if (served_job->failed.load(std::memory_order_relaxed)) throw Cancelled{};
    return;
  }
  const auto now = Clock::now();
  if (now - last_check < kInterruptPeriod) return;
  last_check = now;
  if (auto* check = interrupt_check.load()) check();
}

void run_tasks(size_t n_tasks, void (*task)(const void*, size_t), const void* context) {
  const size_t team = std::min<size_t>(n_tasks, thread_count());
  if (team <= 1 || pool.busy.exchange(true)) {
    for (size_t i = 0; i < n_tasks; ++i) task(context, i);
    return;
  }
  const Lease lease;
  if (rehearsal().active) return rehearsal().run(team, n_tasks, task, context);
  const span<Worker*> helpers(pool.workers, pool.hire(team - 1));
  Job job{task, context, n_tasks, thread_count(), helpers.size() + 1};
  for (Worker* worker : helpers) worker->offer(job);
  job.work_from(0);
  for (Worker* worker : helpers) worker->collect(job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace steepest
