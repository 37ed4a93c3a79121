// Pool compaction in place, beside CUB's selection by a flag for each row into a second buffer.
#include <cub/device/device_select.cuh>

#include "tests/bench/harness.h"
#include "tests/support/device.cuh"

namespace lookback::bench {
namespace {

using testing::CountFailures;
using testing::Fetch;
using testing::ForEach;

// Of each two allocations one is dead, chosen at random but for the first, so that all rows move.
Contest CompactPool(u64 allocation_bytes, u64 rows) {
  const u64 length = std::min(allocation_bytes / sizeof(u32), rows / 2);
  const u64 allocations = rows / length;
  u32* const original = Allocate<u32>(rows);
  u32* const pool = Allocate<u32>(rows);
  u32* const selected = Allocate<u32>(rows);
  u64* const starts = Allocate<u64>(allocations);
  u64* const new_starts = Allocate<u64>(allocations);
  u8* const live = Allocate<u8>(allocations);
  u8* const flags = Allocate<u8>(rows);
  ForEach(allocations, [=] __device__(u64 a) {
    starts[a] = a * length;
    live[a] = (a + (a < 2 ? 0 : testing::Noise(a / 2, 1))) % 2;
  });
  ForEach(rows, [=] __device__(u64 i) {
    original[i] = testing::Noise(i, 2), flags[i] = live[i / length];
  });
  PoolJob job{.rows = rows,
              .type = Type::kInt32,
              .pool = pool,
              .allocations = allocations,
              .starts = starts,
              .live = live,
              .new_starts = {new_starts},
              .count = Allocate<u64>(1)};
  job.scratch = Allocate<PoolSplit>(job.splits());

  u64* const selected_count = Allocate<u64>(1);
  const auto select = [=](void* scratch, size_t& bytes) {
    return cub::DeviceSelect::Flagged(scratch, bytes, original, flags, selected, selected_count,
                                      rows);
  };
  const auto same_row = [=] __device__(u64 i) { return pool[i] == selected[i]; };
  const auto right_start = [=] __device__(u64 a) {
    return new_starts[a] == (live[a] ? a / 2 * length : 0);
  };
  const auto check = [=] {
    RunOnce(select);
    Require(Fetch(job.count) == rows / 2, "the number of live rows is wrong");
    Require(CountFailures(rows / 2, same_row) == 0, "a row is not where CUB puts it");
    Require(CountFailures(allocations, right_start) == 0, "an allocation has the wrong start");
    // A dead allocation need not be read, unless it shares its sectors with live ones.
    const u64 read = allocation_bytes < 32 ? rows : rows / 2;
    return (read + rows / 2) * sizeof(u32) + allocations * (2 * sizeof(u64) + 1);
  };
  const auto reset = [=] {
    testing::Must(cudaMemcpyAsync(pool, original, rows * sizeof(u32), cudaMemcpyDeviceToDevice));
  };
  return {Launcher(job), check, select, reset};
}

bool Add(const std::string& size, u64 bytes) {
  return Register("compact_pool/i32/allocations_of_" + size,
                  [=](u64 rows) { return CompactPool(bytes, rows); });
}

const bool registered = Add("16B", 16) && Add("4KiB", 4 << 10) && Add("16MiB", 16 << 20);

}  // namespace
}  // namespace lookback::bench
