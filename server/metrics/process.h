#pragma once

#include "kernels/portable.h"

namespace lookback {

// What this process holds.
struct ProcessUsage {
  u64 resident_bytes = 0;
  u64 threads = 0;
  u64 open_files = 0;

  static ProcessUsage Now();
};

}  // namespace lookback
