#pragma once

#include <absl/status/status.h>

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/portable.h"

namespace lookback {

// Runs a bounded number of calls at a time, each on a thread, and queues a bounded number more.
// No method blocks. Thread-safe.
class Admission {
 public:
  using Work = std::function<absl::Status()>;
  using Done = std::function<void(const absl::Status&)>;

  Admission(u64 most_running, u64 most_waiting)
      : most_running_(most_running), most_waiting_(most_waiting) {}

  // `done` gets the work's status once its place is free, so that a client's next call finds it so.
  // If the queue is full, it gets RESOURCE_EXHAUSTED at once. `owner` names the work for Withdraw.
  void Submit(const void* owner, Work work, Done done);
  // If the work is still waiting, it never runs, and `done` gets CANCELLED.
  void Withdraw(const void* owner);

  u64 waiting() const;

 private:
  struct Entry {
    const void* owner;
    Work work;
    Done done;
  };

  void Serve(const std::stop_token& stop);

  const u64 most_running_;
  const u64 most_waiting_;
  mutable std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::list<Entry> queue_;
  u64 admitted_ = 0;  // running or in the queue
  std::vector<std::jthread> threads_;
};

}  // namespace lookback
