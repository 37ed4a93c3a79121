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
  // Only with `keep` may the launch end in Keep.
  static absl::StatusOr<Launch> Compute(Scheduler& scheduler, Operation& operation,
                                        const Chunk& chunk, bool keep, const std::stop_token& stop);

  void AddCost(const Cost& cost) { result_.cost.Add(cost); }
  u64 result_bytes() const;
  absl::StatusOr<Result> Download() &&;
  // Makes the result's columns resident instead, each shrunk to its size, and borrowed.
  Result Keep(const Table& inputs) &&;

 private:
  std::unique_ptr<Grant> grant_;
  Result result_;
  std::vector<Pending> pending_;
};

struct WholeOptions {
  bool keep = false;
  u64 most_bytes = ~u64{0};  // of a result that is downloaded
  std::stop_token stop;
};

// A unary call: one chunk of all the rows.
absl::StatusOr<Result> RunWhole(Scheduler& scheduler, Operation& operation, Table table,
                                const WholeOptions& options);

absl::Status CheckResponseSize(u64 bytes, u64 most_bytes);

}  // namespace lookback
