// Load on a column that the server makes and keeps: INT64 rows that count down from 0. Both fail
// with DATA_LOSS if a result is wrong.
#pragma once

#include "client/bench/load.h"

namespace lookback::bench {

// Scans it until `end`, keeping each result. The time to release that is not in the latency.
absl::Status ScanResident(const Target& target, const Caller& caller, int64_t rows,
                          Clock::time_point end, Tally& tally);

// Sorts it once, and has the rows sent back.
absl::Status SortResident(const Target& target, const Caller& caller, int64_t rows, Tally& tally);

}  // namespace lookback::bench
