#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "client/bench/load.h"
#include "client/bench/report.h"

namespace lookback::bench {

// Mixes all operations, sizes and types with resident columns, abandoned streams and new
// connections, and watches the server's metrics at HOST:PORT. The verdict is a failure if its
// memory, threads or files still grow in the last third, or its pool keeps anything at the end.
absl::StatusOr<Report> Soak(const Target& target, const std::string& metrics, int concurrency,
                            Clock::duration duration);

}  // namespace lookback::bench
