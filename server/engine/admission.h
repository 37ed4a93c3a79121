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
  Admission(u64 most_running, u64 most_waiting)
      : most_running_(most_running), most_waiting_(most_waiting) {}

  // Fails with RESOURCE_EXHAUSTED if the queue is full. `owner` names the work for Withdraw.
  absl::Status Submit(const void* owner, std::function<void()> work);
  // Whether the work was still waiting, and so will never run.
  bool Withdraw(const void* owner);

  u64 waiting() const;

 private:
  struct Entry {
    const void* owner;
    std::function<void()> work;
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
