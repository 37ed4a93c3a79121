// What the engine knows of a device: one block of memory, and executors that work on it.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/jobs.h"
#include "kernels/partition_job.h"
#include "kernels/pool_job.h"

namespace lookback {

using Job = std::variant<ScanJob, ReduceJob, CompactJob, PartitionJob, PoolJob>;

// Does its work in the order given, beside other executors. One thread uses it at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  // `from` is free again on return, though the copy may still be under way.
  virtual absl::Status Upload(void* to, std::string_view from) = 0;
  // Within the device, between ranges that do not overlap.
  virtual absl::Status Copy(void* to, const void* from, u64 bytes) = 0;
  virtual absl::Status Run(const Job& job) = 0;
  // Appends to `to`, once all earlier work is done.
  virtual absl::Status Download(const void* from, u64 bytes, std::string& to) = 0;
  virtual absl::Status Wait() = 0;
};

struct Backend {
  std::string id;              // "cpu" or "cuda:0"
  std::string name;            // for people
  std::shared_ptr<u8> memory;  // the pool, and then a Reserve
  u64 pool_bytes = 0;
  std::vector<std::unique_ptr<Executor>> executors;
  // Set by an executor when the device will never work again.
  std::shared_ptr<std::atomic<bool>> lost = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace lookback
