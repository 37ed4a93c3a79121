#pragma once

#include <chrono>

#include "kernels/portable.h"

namespace lookback {

using Clock = std::chrono::steady_clock;

// What one chunk took.
struct Cost {
  Clock::duration queue{}, upload{}, compute{}, download{};
  u64 uploaded_bytes = 0;
  u64 downloaded_bytes = 0;
};

}  // namespace lookback
