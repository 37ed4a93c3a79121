#pragma once

#include <memory>

#include "server/engine/operation.h"

namespace lookback {

// A CompactPoolRequest has nothing but columns.
struct PoolOptions {};

// There is no streaming form.
absl::StatusOr<std::unique_ptr<Operation>> Plan(const PoolOptions& options, const Table& table,
                                                bool streaming);

}  // namespace lookback
