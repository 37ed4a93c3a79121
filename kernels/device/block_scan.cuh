// Scans across the threads of a block. Operators need not commute, and need no identity.
#pragma once

#include "warp_scan.cuh"

namespace lookback::device {

// Declare one in shared memory. All kThreads threads of a one-dimensional block call together. A
// call synchronises the block, and another may follow it at once. Each has an `aggregate`, which
// every thread gets: all the values combined, without any initial one.
template <class T, int kThreads>
class BlockScan {
 public:
  static_assert(kThreads % 32 == 0 && kThreads <= 1024);

  template <class Combine>
  LOOKBACK_DEVICE T Inclusive(const T& value, Combine combine, T& aggregate) {
    const T inclusive = WarpScan<>::Inclusive(value, combine);
    const T earlier = OfEarlierWarps(inclusive, combine, aggregate);
    return threadIdx.x < 32 ? inclusive : combine(earlier, inclusive);
  }

  template <class Combine>
  LOOKBACK_DEVICE T Inclusive(const T& value, const T& initial, Combine combine, T& aggregate) {
    return combine(initial, Inclusive(value, combine, aggregate));
  }

  // The first thread's result is unspecified.
  template <class Combine>
  LOOKBACK_DEVICE T Exclusive(const T& value, Combine combine, T& aggregate) {
    const T inclusive = WarpScan<>::Inclusive(value, combine);
    const T below = ShuffleUp(inclusive, 1);
    const T earlier = OfEarlierWarps(inclusive, combine, aggregate);
    return threadIdx.x < 32 ? below : Lane() == 0 ? earlier : combine(earlier, below);
  }

  template <class Combine>
  LOOKBACK_DEVICE T Exclusive(const T& value, const T& initial, Combine combine, T& aggregate) {
    const T below = Exclusive(value, combine, aggregate);
    return threadIdx.x == 0 ? initial : combine(initial, below);
  }

  // These two go on from a running prefix, which each thread keeps, and move it past the values.
  template <class Combine>
  LOOKBACK_DEVICE T InclusiveFrom(T& prefix, const T& value, Combine combine) {
    T aggregate;
    const T result = Inclusive(value, prefix, combine, aggregate);
    prefix = combine(prefix, aggregate);
    return result;
  }

  template <class Combine>
  LOOKBACK_DEVICE T ExclusiveFrom(T& prefix, const T& value, Combine combine) {
    T aggregate;
    const T result = Exclusive(value, prefix, combine, aggregate);
    prefix = combine(prefix, aggregate);
    return result;
  }

 private:
  static constexpr int kWarps = kThreads / 32;

  // Unspecified in the first warp.
  template <class Combine>
  LOOKBACK_DEVICE T OfEarlierWarps(const T& inclusive, Combine combine, T& aggregate) {
    if (Lane() == 31) warps_[threadIdx.x / 32] = inclusive;
    __syncthreads();
    T earlier = aggregate = warps_[0];
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) {
      if (warp == threadIdx.x / 32) earlier = aggregate;
      aggregate = combine(aggregate, warps_[warp]);
    }
    __syncthreads();
    return earlier;
  }

  T warps_[kWarps];
};

}  // namespace lookback::device
