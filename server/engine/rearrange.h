// The steps that move rows by position. None has a streaming form.
#pragma once

#include <memory>
#include <optional>

#include "server/engine/operation.h"

namespace lookback {

struct GatherOptions {};
struct ScatterOptions {
  std::optional<u64> length;
};
struct ShiftOptions {
  i64 periods = 0;
  Scalar fill;
};
struct SliceOptions {
  i64 start = 0;
  std::optional<i64> stop;
};
struct ConcatenateOptions {};

absl::StatusOr<std::unique_ptr<Operation>> Plan(const GatherOptions& options, const Table& table,
                                                bool streaming);
absl::StatusOr<std::unique_ptr<Operation>> Plan(const ScatterOptions& options, const Table& table,
                                                bool streaming);
absl::StatusOr<std::unique_ptr<Operation>> Plan(const ShiftOptions& options, const Table& table,
                                                bool streaming);
absl::StatusOr<std::unique_ptr<Operation>> Plan(const SliceOptions& options, const Table& table,
                                                bool streaming);
absl::StatusOr<std::unique_ptr<Operation>> Plan(const ConcatenateOptions& options,
                                                const Table& table, bool streaming);

}  // namespace lookback
