// One pass of a stable partition into at most 256 bins. A block owns a stretch of rows: one kernel
// counts its bins, and after a scan of the counts another scatters a column.
#pragma once

#include "bitmap.cuh"
#include "block_scan.cuh"
#include "copy.cuh"
#include "lane_rows.cuh"

namespace lookback::device {

inline constexpr int kBins = 256;  // and threads in a block

struct PartitionPass {
  const void* buckets;
  int bucket_width;
  int shift;  // a row's bin is the byte of its bucket that starts at this bit
  u32 bins;
  u64 rows;
  u64 stretch_rows;
  // For each bin, for each stretch: its rows, and where they go. Absent for a single stretch.
  u32* counts;
  u64* bases;
  u64* offsets;  // receives where each bin starts, and `rows`; optional

  LOOKBACK_DEVICE u64 first() const { return blockIdx.x * stretch_rows; }
  LOOKBACK_DEVICE u64 end() const { return min(first() + stretch_rows, rows); }

  template <class B>
  LOOKBACK_DEVICE u32 BinOf(B bucket) const {
    return static_cast<u32>(bucket) >> shift & (kBins - 1);
  }

  // Calls `f` with the buckets as the unsigned type of their width.
  template <class F>
  LOOKBACK_DEVICE void WithBuckets(F f) const {
    if (bucket_width == 4) return f(static_cast<const u32*>(buckets));
    if (bucket_width == 8) return f(static_cast<const u64*>(buckets));
    if (bucket_width == 2) return f(static_cast<const u16*>(buckets));
    f(static_cast<const u8*>(buckets));
  }
};

template <class B>
__global__ __launch_bounds__(kBins) void CountBins(const PartitionPass pass) {
  constexpr int kVectorRows = 16 / sizeof(B);
  __shared__ u32 counts[kBins];
  counts[threadIdx.x] = 0;
  __syncthreads();
  const B* const buckets = static_cast<const B*>(pass.buckets) + pass.first();
  const u32 rows = pass.end() - pass.first();
  const u32 vectors = IsAligned(buckets) ? rows / kVectorRows : 0;
#pragma unroll 4
  for (u32 v = threadIdx.x; v < vectors; v += kBins) {
    const auto vector = Packed<B, kVectorRows>::Read(buckets + v * kVectorRows);
#pragma unroll
    for (int i = 0; i < kVectorRows; ++i) atomicAdd(counts + pass.BinOf(vector[i]), 1);
  }
  for (u32 i = vectors * kVectorRows + threadIdx.x; i < rows; i += kBins) {
    atomicAdd(counts + pass.BinOf(buckets[i]), 1);
  }
  __syncthreads();
  if (threadIdx.x < pass.bins)
    pass.counts[threadIdx.x * gridDim.x + blockIdx.x] = counts[threadIdx.x];
}

template <class T>
struct ScatterArgs {
  const T* from;  // if absent, each row is its own position
  const u32* validity;
  T* to;
  u32* to_validity;  // filled with ones
};

// Sorts each tile of its stretch in shared memory, so that a bin's rows leave together. Bins are
// told apart by their low kBinBits bits.
template <class T, int kBinBits>
class Scatter {
 public:
  static constexpr int kItems = sizeof(T) == 8 ? 16 : 24;
  static constexpr int kWarps = kBins / 32;
  static constexpr int kTileRows = kBins * kItems;

  struct Shared {
    T row[kTileRows];
    u8 bin[kTileRows];
    u16 next[kWarps][kBins];  // a warp's rows in each bin; then where in the tile they start
    u64 shift[kBins];         // from a bin's places in the tile to those in the output
    BlockScan<u32, kBins> scan;
  };

  const PartitionPass& pass;
  const ScatterArgs<T>& args;
  Shared& shared;

  LOOKBACK_DEVICE void Run() const {
    const bool owns_bin = threadIdx.x < pass.bins;
    u64 base = owns_bin && pass.bases ? pass.bases[threadIdx.x * gridDim.x + blockIdx.x] : 0;
    u64 first = pass.first();
    for (; first + kTileRows <= pass.end(); first += kTileRows) Tile<true>(first, kTileRows, base);
    if (first < pass.end() || pass.rows == 0) Tile<false>(first, pass.end() - first, base);
  }

 private:
  // The lanes of the warp whose bin is this one's.
  LOOKBACK_DEVICE static u32 Peers(u32 bin) {
    u32 peers = kAllLanes;
#pragma unroll
    for (int bit = 0; bit < kBinBits; ++bit) {
      const bool set = (bin & 1U << bit) != 0;
      const u32 voted = __ballot_sync(kAllLanes, set);
      peers &= set ? voted : ~voted;
    }
    return peers;
  }

  // `base` is where the next row of this thread's bin goes.
  template <bool kWhole>
  LOOKBACK_DEVICE void Tile(u64 first, int count, u64& base) const {
    const int warp = threadIdx.x / 32;
    const int mine = warp * 32 * kItems + Lane();  // and every 32nd row after it
    const auto present = [&](int i) { return kWhole || mine + 32 * i < count; };
    // A row's bin, and above it its rank in the warp. Missing rows sort last.
    u32 tag[kItems];
    T rows[kItems];
    pass.WithBuckets([&](const auto* buckets) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        tag[i] = present(i) ? pass.BinOf(buckets[first + mine + 32 * i]) : pass.bins - 1;
      }
    });
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      rows[i] = args.from && present(i) ? args.from[first + mine + 32 * i]
                                        : static_cast<T>(first + mine + 32 * i);
    }

    u16* const next = shared.next[warp];
    reinterpret_cast<uint4*>(next)[Lane()] = {};
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const u32 peers = Peers(tag[i]);
      __syncwarp();
      const u32 rank = next[tag[i]] + __popc(peers & LanesBelow());
      __syncwarp();
      if (peers >> Lane() == 1) next[tag[i]] = rank + 1;
      tag[i] |= rank << 8;
    }
    __syncthreads();
    PlaceBins(first, base);
    __syncthreads();

#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const u8 bin = tag[i];
      const u32 place = next[bin] + (tag[i] >> 8);
      if (args.validity && present(i) && !(args.validity[(first + mine) / 32 + i] >> Lane() & 1)) {
        rows[i] = 0;
        ClearBits(args.to_validity, shared.shift[bin] + place, 1);
      }
      shared.row[place] = rows[i];
      shared.bin[place] = bin;
    }
    __syncthreads();
    if (!args.to) return;
#pragma unroll 8
    for (int place = threadIdx.x; place < count; place += kBins) {
      args.to[shared.shift[shared.bin[place]] + place] = shared.row[place];
    }
  }

  LOOKBACK_DEVICE void PlaceBins(u64 first, u64& base) const {
    const u32 bin = threadIdx.x;
    u32 before[kWarps];
    u32 total = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) before[warp] = total, total += shared.next[warp][bin];
    u32 all;
    const u32 start = shared.scan.Exclusive(total, 0U, Plus{}, all);
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) shared.next[warp][bin] = start + before[warp];
    if (!pass.bases) base = start;
    if (first == 0 && pass.offsets && bin < pass.bins) {
      pass.offsets[bin] = base;
      if (bin == 0) pass.offsets[pass.bins] = pass.rows;
    }
    shared.shift[bin] = base - start;
    base += total;
  }
};

template <class T, int kBinBits>
__global__ __launch_bounds__(kBins,
                             3) void ScatterKernel(const __grid_constant__ PartitionPass pass,
                                                   const __grid_constant__ ScatterArgs<T> args) {
  __shared__ alignas(16) typename Scatter<T, kBinBits>::Shared shared;
  Scatter<T, kBinBits>{pass, args, shared}.Run();
}

}  // namespace lookback::device
