// How a warp's output leaves: packed in shared memory, then stored in whole lines.
#pragma once

#include "copy.cuh"
#include "lane_rows.cuh"
#include "warp_scan.cuh"

namespace lookback::device {

// Stores to[i] = read(i) for i in [0, count), so that each store of the warp starts a line.
template <class T, class Read>
LOOKBACK_DEVICE void StoreLines(T* to, int count, Read read) {
  constexpr int kInFlight = 7;
  int i = Lane() - static_cast<int>(reinterpret_cast<u64>(to) % 128 / sizeof(T));
  if (i >= 0 && i < count) to[i] = read(i);
#pragma unroll 1
  for (i += 32; i < count; i += 32 * kInFlight) {
    T rows[kInFlight];
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      if (i + 32 * j < count) rows[j] = read(i + 32 * j);
    }
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      if (i + 32 * j < count) to[i + 32 * j] = rows[j];
    }
  }
}

// Copies staged rows to any position. `staged` is 4-byte aligned.
template <class T>
LOOKBACK_DEVICE void Flush(T* to, const T* staged, int count) {
  if constexpr (sizeof(T) >= 4) {
    StoreLines(to, count, [&](int i) { return staged[i]; });
  } else {
    constexpr int kPerWord = 4 / sizeof(T);
    const int lead = min(static_cast<int>(-reinterpret_cast<u64>(to) % 4 / sizeof(T)), count);
    const int words = (count - lead) / kPerWord;
    const int tail = lead + words * kPerWord + Lane();
    if (Lane() < lead) to[Lane()] = staged[Lane()];
    if (tail < count) to[tail] = staged[tail];
    const auto* from = reinterpret_cast<const u32*>(staged);
    const int next = lead != 0 ? 1 : 0;
    StoreLines(reinterpret_cast<u32*>(to + lead), words, [&](int i) {
      return __funnelshift_r(from[i], from[i + next], 8 * sizeof(T) * lead);
    });
  }
}

// Copies all kPartBytes of a part's stage to a 16-byte aligned position.
LOOKBACK_DEVICE void FlushWhole(void* to, const void* staged) {
  constexpr int kVectors = kLaneBytes / 16;
  uint4 vectors[kVectors];
#pragma unroll
  for (int j = 0; j < kVectors; ++j) vectors[j] = static_cast<const uint4*>(staged)[32 * j + Lane()];
#pragma unroll
  for (int j = 0; j < kVectors; ++j) __stcs(static_cast<uint4*>(to) + 32 * j + Lane(), vectors[j]);
}

// Stores the flagged rows of a group one after another, and returns where the next would go.
template <class T>
LOOKBACK_DEVICE T* PackGroup(T* to, const Group<T>& rows, u32 flags) {
#pragma unroll
  for (int i = 0; i < Shape<T>::kGroupRows; ++i) {
    if (flags >> i & 1) *to++ = rows[i];
  }
  return to;
}

// The sum of `count` over the lanes below this one.
LOOKBACK_DEVICE int CountBelow(int count) { return WarpScan<>::Inclusive(count, Plus{}) - count; }

}  // namespace lookback::device
