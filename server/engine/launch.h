#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <stop_token>
#include <vector>

#include "server/engine/operation.h"
#include "server/engine/scheduler.h"

namespace lookback {

// One chunk's way through the device. It holds an executor and memory until it is downloaded.
class Launch {
 public:
  // The pool memory that the chunk needs.
  static u64 Measure(const Operation& operation, const Chunk& chunk);

  // Waits for its turn, uploads and computes. The chunk's tables are free again on return.
  static absl::StatusOr<Launch> Compute(Scheduler& scheduler, Operation& operation,
                                        const Chunk& chunk, const std::stop_token& stop);

  u64 result_bytes() const;
  absl::StatusOr<Result> Download() &&;

 private:
  std::unique_ptr<Scheduler::Grant> grant_;
  Result result_;
  std::vector<Pending> pending_;
};

// A unary call: one chunk of all the rows, whose result may have `most_bytes`.
absl::StatusOr<Result> RunWhole(Scheduler& scheduler, Operation& operation, const Table& table,
                                u64 most_bytes, const std::stop_token& stop);

absl::Status CheckResponseSize(u64 bytes, u64 most_bytes);

}  // namespace lookback
