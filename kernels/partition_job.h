#pragma once

#include <vector>

#include "jobs.h"

namespace lookback {

// A stable grouping of rows by bucket. See jobs.h.
struct PartitionJob {
  // One pass sorts by this many buckets. More take a pass for each byte of the bucket's number.
  static constexpr u32 kPassBuckets = 256;

  u64 rows = 0;
  ColumnView buckets;  // integers below bucket_count
  u32 bucket_count = 0;
  std::vector<Move> columns;
  u64* indices = nullptr;   // optional
  u64* offsets = nullptr;   // bucket_count + 1 of them
  void* scratch = nullptr;  // scratch_bytes() of it, 256-byte aligned

  // The rows whose buckets are counted together: short enough that a small input fills the GPU,
  // and otherwise whole tiles of any column.
  u64 stretch_rows() const {
    constexpr u64 kShort = 4096, kWholeTiles = 12288, kMostStretches = 8192;
    if (rows <= 1024 * kShort) return kShort;
    return RoundUp(CeilDiv(rows, kMostStretches), kWholeTiles);
  }
  u64 stretches() const { return rows == 0 ? 1 : CeilDiv(rows, stretch_rows()); }
  u64 count_bytes() const { return stretches() * kPassBuckets * (sizeof(u32) + sizeof(u64)); }
  // For several passes: the buckets and the indices, as they leave one pass.
  u64 bucket_bytes() const { return RoundUp(rows * Width(buckets.type), 256); }
  u64 index_bytes() const { return RoundUp(rows * sizeof(u64), 256); }
  u64 scratch_bytes() const {
    return count_bytes() + (bucket_count > kPassBuckets ? 2 * (bucket_bytes() + index_bytes()) : 0);
  }
};

}  // namespace lookback
