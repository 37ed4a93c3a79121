// Where the heads of segments come from: a bitmap, or a column of keys that is compared on the fly.
#pragma once

#include "bitmap.cuh"
#include "copy.cuh"
#include "flush.cuh"
#include "lane_rows.cuh"

namespace lookback::device {

struct Equal {
  template <class T>
  LOOKBACK_HD bool operator()(const T& a, const T& b) const {
    return a == b;
  }
};

// A tile of keys in shared memory, with the key that precedes each part.
template <class K>
struct alignas(kLineBytes) KeyTile {
  static constexpr int kLead = 16 / sizeof(K);
  K key[Shape<K>::kTileRows];
  K lead[kLead];     // the last keys of the tile before
  K before[kParts];  // a copy, because the part below may overwrite its keys

  template <class Copy>
  LOOKBACK_DEVICE void Load(const K* keys, u64 tile, u64 rows, Copy copy) {
    const u64 first = tile * Shape<K>::kTileRows;
    copy(key, keys, first, Shape<K>::RowsIn(tile, rows));
    if (tile != 0) copy(lead, keys, first - kLead, kLead);
  }

  LOOKBACK_DEVICE K* rows() { return key; }

  // By the warp that reduces the part, before it asks for Changes.
  LOOKBACK_DEVICE void Prepare(Part part) {
    if (Lane() != 0) return;
    before[part.index] =
        part.index == 0 ? lead[kLead - 1] : key[part.index * Shape<K>::kPartRows - 1];
  }

  // A bit for each of the lane's keys that differs from the one before it.
  template <class Eq>
  LOOKBACK_DEVICE u32 Changes(int part_first, const Group<K>& mine, Eq equal) const {
    constexpr int kRows = Shape<K>::kLaneRows;
    K previous = ShuffleUp(mine[kRows - 1], 1);
    if (Lane() == 0) previous = before[part_first / Shape<K>::kPartRows];
    u32 changes = 0;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (!equal(i == 0 ? previous : mine[i - 1], mine[i])) changes |= 1U << i;
    }
    return changes;
  }

  // Moves each lane's flagged keys to the front of the part.
  LOOKBACK_DEVICE void Pack(int part_first, u32 flags) {
    const auto mine = Group<K>::Read(key + part_first + Lane() * Shape<K>::kLaneRows);
    K* const to = key + part_first + CountBelow(__popc(flags));
    __syncwarp();
    PackGroup(to, mine, flags);
  }
};

// Heads are in FoldArgs::heads, if there are any.
struct NoKeys {
  using Key = u8;
  static constexpr bool kPresent = false;
};

// `Eq` may also be called on stale keys from beyond the column's end, and its answer ignored.
template <class K, class Eq = Equal>
struct Keys {
  using Key = K;
  static constexpr bool kPresent = true;
  const K* keys;
  K* output = nullptr;  // in a reduction, for each run's first key; optional
  Eq equal = {};
};

}  // namespace lookback::device
