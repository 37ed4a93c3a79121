#include <cstring>

#include "server/cpu/bitmap.h"
#include "server/cpu/marks.h"
#include "server/cpu/operations.h"

namespace lookback::cpu {

void Run(const PoolJob& job) {
  const u64 width = Width(job.type);
  u8* const pool = static_cast<u8*>(job.pool);
  u64 kept = 0;
  const auto keep = [&](u64 first, u64 end) {
    if (first != kept)
      std::memmove(pool + kept * width, pool + first * width, (end - first) * width);
    for (u64 i = 0; job.validity != nullptr && i < end - first; ++i) {
      if (GetBit(job.validity, first + i)) continue;
      std::memset(pool + (kept + i) * width, 0, width);
      ClearBit(job.output_validity, kept + i);
    }
    kept += end - first;
  };
  const auto start_of = [&](u64 allocation) {
    return allocation < job.allocations ? job.starts[allocation] : job.rows;
  };

  MarkAll(job.output_validity, job.rows);
  keep(0, start_of(0));
  for (u64 allocation = 0; allocation < job.allocations; ++allocation) {
    const bool live = job.live[allocation] != 0;
    static_cast<u64*>(job.new_starts.data)[allocation] = live ? kept : 0;
    if (live) keep(start_of(allocation), start_of(allocation + 1));
  }
  *job.count = kept;
  if (job.new_starts.validity == nullptr) return;
  const Condition is_live{{Type::kBool, job.live}, RangeTest::True()};
  MarkPassing({&is_live, 1}, job.allocations, job.new_starts.validity);
}

}  // namespace lookback::cpu
