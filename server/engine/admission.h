#pragma once

#include <absl/status/statusor.h>

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/portable.h"

namespace lookback {

// Takes host memory until the result is destroyed. See Admission::Reserve.
using Reserver = std::function<absl::StatusOr<std::shared_ptr<void>>(u64 bytes, const char* what)>;

// Shares host memory among calls. Each that runs has a thread and a place, which is the most that
// any call can hold, since its size is unknown until it has been read. A bounded number more wait,
// in order. Streams may last for ever, so a quarter of the places are not for them. Thread-safe.
class Admission {
 public:
  struct Options {
    u64 bytes;
    u64 place_bytes;
    u64 most_waiting;
  };

  struct Call {
    const void* owner;  // names the call for Withdraw
    bool is_stream;
    // Called by Submit, and only if the call gets a place at once. It must not block.
    std::function<void()> head_start;
    std::function<absl::Status()> work;
    // Gets the work's status once its place is free, so that a client's next call finds it so.
    std::function<void(const absl::Status&)> done;
  };

  explicit Admission(const Options& options) : options_(options) {}

  // If the queue is full, `done` gets RESOURCE_EXHAUSTED at once. Never blocks.
  void Submit(Call call);
  // If the call is still waiting, it never runs, and `done` gets CANCELLED. Never blocks.
  void Withdraw(const void* owner);

  // Takes memory from the places, up to half of it in all, until the result is destroyed. Waits a
  // second at most for running calls to leave room. An error says that `what` needs it.
  absl::StatusOr<std::shared_ptr<void>> Reserve(u64 bytes, const char* what);

  u64 waiting() const;

 private:
  u64 Places() const { return (options_.bytes - reserved_) / options_.place_bytes; }
  void StartWhatFits();
  void Serve(const std::stop_token& stop);

  const Options options_;
  mutable std::mutex mutex_;
  std::condition_variable_any started_;
  std::condition_variable ended_;
  std::list<Call> waiting_;
  std::list<Call> starting_;  // have a place, and wait for a thread
  u64 running_ = 0;           // those too
  u64 streams_ = 0;
  u64 reserved_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace lookback
