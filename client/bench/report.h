#pragma once

#include <absl/status/status.h>

#include <string>
#include <utility>
#include <vector>

namespace lookback::bench {

// Named figures, in the order of a table.
struct Report {
  std::vector<std::pair<std::string, double>> figures;
  absl::Status verdict;
};

}  // namespace lookback::bench
