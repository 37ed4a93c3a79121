// Reading and writing bitmaps at any bit position.
#pragma once

#include "lane_rows.cuh"
#include "warp.cuh"

namespace lookback::device {

// The 32 bits from position `first` on, which may lie partly outside the bitmap of `rows` bits.
LOOKBACK_DEVICE u32 ReadBits(const u32* bitmap, u64 rows, i64 first) {
  const u64 words = (rows + 31) / 32;
  const u64 word = first >> 5;
  const u32 low = word < words ? bitmap[word] : 0;
  const u32 high = word + 1 < words ? bitmap[word + 1] : 0;
  return __funnelshift_r(low, high, static_cast<u32>(first));
}

// Clears the bits of `mask`, placed at position `first`. Those must lie inside the bitmap.
LOOKBACK_DEVICE void ClearBits(u32* bitmap, i64 first, u32 mask) {
  const u64 placed = u64{mask} << (first & 31);
  const auto low = static_cast<u32>(placed);
  const auto high = static_cast<u32>(placed >> 32);
  if (low != 0) atomicAnd(bitmap + (first >> 5), ~low);
  if (high != 0) atomicAnd(bitmap + (first >> 5) + 1, ~high);
}

// The bits of `bits` that `chosen` names, moved together. Fastest when few of them are set.
LOOKBACK_DEVICE u32 ExtractBits(u32 bits, u32 chosen) {
  u32 packed = 0;
  for (bits &= chosen; bits != 0; bits &= bits - 1) {
    packed |= 1U << __popc(chosen & ~bits & (bits - 1));
  }
  return packed;
}

// A tile's share of a bitmap, in shared memory.
template <class T>
struct alignas(16) TileBits {
  static constexpr int kWords = Shape<T>::kTileRows / 32;
  u32 word[kWords];

  template <class Copy>
  LOOKBACK_DEVICE void Load(const u32* bitmap, u64 tile, u64 rows, Copy copy) {
    if (bitmap) copy(word, bitmap, tile * kWords, (Shape<T>::RowsIn(tile, rows) + 31) / 32);
  }

  // The bits of the group of rows at `first`, with junk above them.
  LOOKBACK_DEVICE u32 Read(int first) const {
    // Stays inside the group's own words: those of the next part may be being written.
    return __funnelshift_r(word[first / 32u], word[(first + Shape<T>::kGroupRows - 1) / 32u],
                           first);
  }
};

// Turns each lane's flags into the part's words of a bitmap: lane i gets word i. For lanes of one
// group, of which the part has as many words as a lane has rows.
template <class T>
LOOKBACK_DEVICE u32 PartWord(u32 flags) {
  constexpr int kRows = Shape<T>::kLaneRows;
  const int first_lane = 32 * Lane() / kRows;
  u32 word = 0;
#pragma unroll
  for (int i = 0; i < 31 / kRows + 2; ++i) {
    const u32 theirs = __shfl_sync(kAllLanes, flags, first_lane + i);
    const int shift = (first_lane + i) * kRows - 32 * Lane();
    word |= shift < 0 ? theirs >> -shift : shift < 32 ? theirs << shift : 0;
  }
  return word;
}

}  // namespace lookback::device
