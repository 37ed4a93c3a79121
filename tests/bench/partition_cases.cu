// Partition, beside one stable pass of CUB's radix sort.
#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "tests/bench/harness.h"
#include "tests/support/device.cuh"

namespace lookback::bench {
namespace {

Contest Partition(u32 bucket_count, u64 rows) {
  u32* const buckets = Allocate<u32>(rows);
  u32* const values = Allocate<u32>(rows);
  u32* const moved = Allocate<u32>(rows);
  u32* const sorted_buckets = Allocate<u32>(rows);
  u32* const sorted = Allocate<u32>(rows);
  u64* const offsets = Allocate<u64>(bucket_count + 1);
  testing::ForEach(rows, [=] __device__(u64 i) {
    buckets[i] = testing::Noise(i, 1) % bucket_count;
    values[i] = testing::Noise(i, 2);
  });
  PartitionJob job{rows,         {Type::kInt32, buckets},
                   bucket_count, {{{Type::kInt32, values}, {moved}}},
                   nullptr,      offsets};
  job.scratch = Allocate(job.scratch_bytes());

  const auto sort = [=](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, buckets, sorted_buckets, values, sorted,
                                           static_cast<int>(rows), 0,
                                           std::bit_width(bucket_count - 1));
  };
  const auto same = [=] __device__(u64 i) {
    const u32 bucket = sorted_buckets[i];
    return moved[i] == sorted[i] && offsets[bucket] <= i && i < offsets[bucket + 1];
  };
  const auto check = [=] {
    RunOnce(sort);
    Require(testing::CountFailures(rows, same) == 0, "a row is not where CUB puts it");
    return 3 * sizeof(u32) * rows;
  };
  return {Launcher(job), check, sort};
}

const bool registered =
    Register("partition/i32/buckets_16", [](u64 rows) { return Partition(16, rows); }) &&
    Register("partition/i32/buckets_256", [](u64 rows) { return Partition(256, rows); });

}  // namespace
}  // namespace lookback::bench
