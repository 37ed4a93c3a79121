#pragma once

#include <memory>

#include "server/engine/operation.h"

namespace lookback {

// A PartitionRequest without its columns.
struct PartitionOptions {
  u32 bucket_count = 0;
  bool return_indices = false;
};

// There is no streaming form.
absl::StatusOr<std::unique_ptr<Operation>> Plan(const PartitionOptions& options, const Table& table,
                                                bool streaming);

}  // namespace lookback
