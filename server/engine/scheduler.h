#pragma once

#include <absl/status/statusor.h>

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "server/backend.h"
#include "server/memory/pool.h"

namespace lookback {

// Shares a back end's executors and memory among requests, first come first served. Thread-safe.
class Scheduler {
 public:
  // An executor and a range of the pool. Both return on destruction.
  class Grant {
   public:
    Grant(Scheduler& scheduler, Executor& executor, Pool::Range range)
        : scheduler_(scheduler), executor_(executor), range_(range) {}
    Grant(const Grant&) = delete;
    Grant& operator=(const Grant&) = delete;
    ~Grant();

    Executor& executor() const { return executor_; }
    u8* memory() const { return scheduler_.backend_.memory.get() + range_.offset; }

   private:
    Scheduler& scheduler_;
    Executor& executor_;
    Pool::Range range_;
  };

  explicit Scheduler(Backend backend);

  // Takes both at once, so that two requests never wait for each other. `bytes` must not be more
  // than the pool. Fails with CANCELLED if `stop` is requested first.
  absl::StatusOr<std::unique_ptr<Grant>> Acquire(u64 bytes, const std::stop_token& stop);

  const Backend& backend() const { return backend_; }
  u64 pool_bytes() const { return pool_.size(); }
  u64 used_bytes() const;
  u64 waiting() const;

 private:
  Backend backend_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  Pool pool_;
  std::vector<Executor*> idle_;
  std::list<u64> line_;  // the bytes that each waiting request needs
};

}  // namespace lookback
