#pragma once

#include <memory>
#include <vector>

#include "server/engine/operation.h"
#include "server/engine/predicate.h"

namespace lookback {

// A CompactRequest without its columns.
struct CompactOptions {
  struct Predicate {
    u32 column = 0;
    Comparison comparison = Comparison::kEqual;
    Scalar operand;
  };
  std::vector<Predicate> predicates;
  bool return_indices = false;
};

absl::StatusOr<std::unique_ptr<Operation>> Plan(const CompactOptions& options, const Table& table,
                                                bool streaming);

}  // namespace lookback
