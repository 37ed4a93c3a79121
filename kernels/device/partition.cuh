// One pass of a stable partition into at most 256 bins: count each tile's bins, scan the counts,
// scatter. Neighbouring tiles scatter at the same time, so their short writes join in the cache.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "bitmap.cuh"
#include "block_scan.cuh"
#include "copy.cuh"
#include "lane_rows.cuh"

namespace lookback::device {

inline constexpr int kBins = 256;  // and threads in a block
inline constexpr int kBinWarps = kBins / 32;
inline constexpr int kBinItems = 16;
inline constexpr int kBinTileRows = kBins * kBinItems;

struct PartitionPass {
  const void* buckets;
  int bucket_width;
  int shift;  // a row's bin is the byte of its bucket that starts at this bit
  u32 bins;
  u64 rows;
  u32 tiles;
  u32 stretch_tiles;
  u32 stretches;
  // These three are absent for a single tile.
  u32* counts;   // for each bin, for each stretch: its rows
  u64* bases;    // likewise, where they go
  u16* earlier;  // for each tile, for each bin: its rows in the stretch's earlier tiles
  u64* offsets;  // receives where each bin starts, and `rows`; optional

  LOOKBACK_DEVICE int RowsIn(u64 tile) const {
    return min(rows - tile * kBinTileRows, u64{kBinTileRows});
  }

  template <class B>
  LOOKBACK_DEVICE u32 BinOf(B bucket) const {
    return static_cast<u32>(bucket) >> shift & (kBins - 1);
  }
};

template <class B>
__global__ __launch_bounds__(kBins) void CountBins(const PartitionPass pass) {
  constexpr int kVectorRows = 16 / sizeof(B);
  __shared__ u32 counts[kBins];
  const u32 bin = threadIdx.x;
  const u32 first = blockIdx.x * pass.stretch_tiles;
  counts[bin] = 0;
  for (u64 tile = first; tile < min(first + pass.stretch_tiles, pass.tiles); ++tile) {
    if (bin < pass.bins) pass.earlier[tile * pass.bins + bin] = counts[bin];
    __syncthreads();
    const B* const buckets = static_cast<const B*>(pass.buckets) + tile * kBinTileRows;
    const int rows = pass.RowsIn(tile);
    if (rows == kBinTileRows && IsAligned(buckets)) {
      Packed<B, kVectorRows> vectors[kBinItems / kVectorRows];
#pragma unroll
      for (int v = 0; v < kBinItems / kVectorRows; ++v) {
        vectors[v] = vectors[v].Read(buckets + (v * kBins + threadIdx.x) * kVectorRows);
      }
#pragma unroll
      for (int i = 0; i < kBinItems; ++i) {
        atomicAdd(counts + pass.BinOf(vectors[i / kVectorRows][i % kVectorRows]), 1);
      }
    } else {
      for (int i = threadIdx.x; i < rows; i += kBins) atomicAdd(counts + pass.BinOf(buckets[i]), 1);
    }
    __syncthreads();
  }
  if (bin < pass.bins) pass.counts[u64{bin} * pass.stretches + blockIdx.x] = counts[bin];
}

template <class T>
struct ScatterArgs {
  const T* from;  // if absent, each row is its own position
  const u32* validity;
  T* to;
  u32* to_validity;  // filled with ones
};

// kTiles tiles in shared memory. The rows stay as they land, and only their order is sorted.
template <class T, int kTiles>
struct alignas(16) ScatterTile {
  static constexpr int kRows = kTiles * kBinTileRows;
  T row[kRows];
  u32 order[kRows];            // a row's position in the tile, over its bin in the low byte
  u16 next[kBinWarps][kBins];  // a warp's rows in each bin; then where in `order` they start
  T* to[kBins];                // where place 0 of `order` would go, if it were in this bin
  BlockScan<u32, kBins> scan;
};

// Bins are told apart by their low kBinBits bits. Two tiles at once make each bin's writes longer.
template <class T, int kBinBits, int kTiles>
class Scatter {
 public:
  static constexpr int kItems = kTiles * kBinItems;
  static constexpr int kRows = kTiles * kBinTileRows;

  const PartitionPass& pass;
  const ScatterArgs<T>& args;
  ScatterTile<T, kTiles>& tile;
  const u64 first = u64{blockIdx.x} * kRows;
  const int count = min(pass.rows - first, u64{kRows});
  // A thread ranks this row and every 32nd after it.
  const int mine = threadIdx.x / 32 * 32 * kItems + Lane();

  LOOKBACK_DEVICE void Run() const {
    // All loads start before anything waits for one.
    const u32 bin = threadIdx.x;
    const bool counted = pass.bases && bin < pass.bins;
    const u64 base =
        counted ? pass.bases[u64{bin} * pass.stretches + blockIdx.x * kTiles / pass.stretch_tiles]
                : 0;
    const u16 earlier = counted ? pass.earlier[u64{blockIdx.x} * kTiles * pass.bins + bin] : 0;
    StartReadingRows();
    u32 tag[kItems];  // a row's bin, and then above it its rank in the warp
    if (pass.bucket_width == 4) {
      ReadBins<u32>(tag);
    } else if (pass.bucket_width == 8) {
      ReadBins<u64>(tag);
    } else if (pass.bucket_width == 2) {
      ReadBins<u16>(tag);
    } else {
      ReadBins<u8>(tag);
    }

    u16* const next = tile.next[threadIdx.x / 32];
    reinterpret_cast<uint4*>(next)[Lane()] = {};
#pragma unroll
    for (u32& item : tag) {
      const u32 peers = Peers(item);
      __syncwarp();
      const u32 rank = next[item] + __popc(peers & LanesBelow());
      __syncwarp();
      if (peers >> Lane() == 1) next[item] = rank + 1;
      item = Pinned(item | rank << 8);
    }
    __syncthreads();
    PlaceBins(base + earlier);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const u8 item_bin = tag[i];
      tile.order[next[item_bin] + (tag[i] >> 8)] = (mine + 32 * i) << 8 | item_bin;
    }
    __pipeline_wait_prior(0);
    __syncthreads();
    if (args.to) WriteRows();
  }

 private:
  // Missing rows sort last.
  template <class B>
  LOOKBACK_DEVICE void ReadBins(u32 (&tag)[kItems]) const {
    const B* const buckets = static_cast<const B*>(pass.buckets) + first + mine;
    const int left = count - mine;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      tag[i] = 32 * i < left ? static_cast<u32>(buckets[32 * i]) : (pass.bins - 1) << pass.shift;
    }
#pragma unroll
    for (u32& item : tag) item = pass.BinOf(item);
  }

  LOOKBACK_DEVICE void StartReadingRows() const {
    constexpr int kVectorRows = 16 / sizeof(T);
    if (args.from && count == kRows && IsAligned(args.from)) {
#pragma unroll
      for (int v = 0; v < kItems / kVectorRows; ++v) {
        const int i = (v * kBins + threadIdx.x) * kVectorRows;
        __pipeline_memcpy_async(tile.row + i, args.from + first + i, 16);
      }
    } else {
#pragma unroll 4
      for (int i = threadIdx.x; i < count; i += kBins) {
        tile.row[i] = args.from ? args.from[first + i] : static_cast<T>(first + i);
      }
    }
    __pipeline_commit();
  }

  // The lanes of the warp whose bin is this one's. In C++ each bit costs twice as much.
  LOOKBACK_DEVICE static u32 Peers(u32 bin) {
    u32 peers = kAllLanes;
#pragma unroll
    for (int bit = 0; bit < kBinBits; ++bit) {
      asm volatile(
          "{ .reg .pred p; .reg .b32 v; and.b32 v, %1, %2; setp.ne.u32 p, v, 0;"
          "  vote.sync.ballot.b32 v, p, -1; @!p not.b32 v, v; and.b32 %0, %0, v; }"
          : "+r"(peers)
          : "r"(bin), "r"(1U << bit));
    }
    return peers;
  }

  // `base` is where the tile's first row of this thread's bin goes.
  LOOKBACK_DEVICE void PlaceBins(u64 base) const {
    const u32 bin = threadIdx.x;
    u32 before[kBinWarps];
    u32 total = 0;
#pragma unroll
    for (int warp = 0; warp < kBinWarps; ++warp)
      before[warp] = total, total += tile.next[warp][bin];
    u32 all;
    const u32 start = tile.scan.Exclusive(total, 0U, Plus{}, all);
#pragma unroll
    for (int warp = 0; warp < kBinWarps; ++warp) tile.next[warp][bin] = start + before[warp];
    if (!pass.bases) base = start;
    if (first == 0 && pass.offsets && bin < pass.bins) {
      pass.offsets[bin] = base;
      if (bin == 0) pass.offsets[pass.bins] = pass.rows;
    }
    tile.to[bin] = args.to + (base - start);
  }

  LOOKBACK_DEVICE void WriteRows() const {
    const auto target = [&](u32 entry, int place) {
      T* const to = tile.to[entry % kBins] + place;
      __builtin_assume(__isGlobal(to));
      return to;
    };
    if (count == kRows && !args.validity) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const u32 entry = tile.order[i * kBins + threadIdx.x];
        *target(entry, i * kBins + threadIdx.x) = tile.row[entry / kBins];
      }
      return;
    }
#pragma unroll 2
    for (int place = threadIdx.x; place < count; place += kBins) {
      const u32 entry = tile.order[place];
      const u32 row = entry / kBins;
      const bool valid = !args.validity || (args.validity[(first + row) / 32] >> row % 32 & 1) != 0;
      *target(entry, place) = valid ? tile.row[row] : T{0};
      if (!valid) ClearBits(args.to_validity, target(entry, place) - args.to, 1);
    }
  }
};

template <class T, int kBinBits, int kTiles>
__global__ __launch_bounds__(kBins,
                             4) void ScatterKernel(const __grid_constant__ PartitionPass pass,
                                                   const __grid_constant__ ScatterArgs<T> args) {
  extern __shared__ __align__(16) u8 tile[];
  Scatter<T, kBinBits, kTiles>{pass, args, *reinterpret_cast<ScatterTile<T, kTiles>*>(tile)}.Run();
}

}  // namespace lookback::device
