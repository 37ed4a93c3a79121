// Scans across the lanes of a warp. Operators need not commute, and need no identity.
#pragma once

#include "warp.cuh"

namespace lookback::device {

struct Plus {
  template <class T>
  LOOKBACK_DEVICE T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

// A warp holds 32 / kSize logical warps of kSize lanes, which scan independently. All their lanes
// call together; lanes left over at the top of the warp do not call.
template <int kSize = 32>
struct WarpScan {
  static_assert(kSize >= 1 && kSize <= 32);

  template <class T, class Combine>
  LOOKBACK_DEVICE static T Inclusive(T value, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < kSize; distance *= 2) {
      const T below = ShuffleUp(value, distance, kMembers);
      if (Rank() >= distance) value = combine(below, value);
    }
    return value;
  }

  template <class T, class Combine>
  LOOKBACK_DEVICE static T Inclusive(const T& value, const T& initial, Combine combine) {
    return combine(initial, Inclusive(value, combine));
  }

  // The first lane's result is unspecified.
  template <class T, class Combine>
  LOOKBACK_DEVICE static T Exclusive(const T& value, Combine combine) {
    return ShuffleUp(Inclusive(value, combine), 1, kMembers);
  }

  template <class T, class Combine>
  LOOKBACK_DEVICE static T Exclusive(const T& value, const T& initial, Combine combine) {
    const T below = Exclusive(value, combine);
    return Rank() == 0 ? initial : combine(initial, below);
  }

  // The aggregate of the logical warp, from each lane's inclusive result.
  template <class T>
  LOOKBACK_DEVICE static T Aggregate(const T& inclusive) {
    return Shuffle(inclusive, Lane() - Rank() + kSize - 1, kMembers);
  }

 private:
  static constexpr u32 kMembers = LowBits(32 / kSize * kSize);

  LOOKBACK_DEVICE static int Rank() { return Lane() % kSize; }
};

}  // namespace lookback::device
