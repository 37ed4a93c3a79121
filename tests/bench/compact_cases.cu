// Compaction of one column, beside CUB.
#include <cub/device/device_select.cuh>

#include "tests/bench/harness.h"

namespace lookback::bench {
namespace {

struct AtLeast {
  i32 least;
  __device__ bool operator()(i32 row) const { return row >= least; }
};

std::string Keeps(int percent) { return "/keep_" + std::to_string(percent); }

template <class T>
bool AddMasked(const std::string& name, Type type) {
  for (const int percent : {1, 50, 99}) {
    Register(name + Keeps(percent), [=](u64 rows) {
      const ColumnView mask = RandomMask(rows, 2, percent);
      const ColumnView column = RandomValues(type, rows, 1);
      const CompactJob job = MakeCompact(rows, {{mask, RangeTest::True()}}, {column});
      Contest contest = ContestOf(job);
      contest.peer = [=](void* scratch, size_t& bytes) {
        return cub::DeviceSelect::Flagged(scratch, bytes, Rows<T>(column), Rows<u8>(mask),
                                          static_cast<T*>(job.columns[0].to.data), job.count, rows);
      };
      return contest;
    });
  }
  return true;
}

bool AddTested() {
  for (const int percent : {1, 50}) {
    Register("compact/predicate/i32" + Keeps(percent), [=](u64 rows) {
      const ColumnView column = RandomValues(Type::kInt32, rows, 1);
      const CompactJob job = MakeCompact(rows, {Keeping(column, percent)}, {column});
      Contest contest = ContestOf(job);
      contest.peer = [=](void* scratch, size_t& bytes) {
        return cub::DeviceSelect::If(scratch, bytes, Rows<i32>(column),
                                     static_cast<i32*>(job.columns[0].to.data), job.count, rows,
                                     AtLeast{static_cast<i32>(job.conditions[0].test.low)});
      };
      return contest;
    });
  }
  return true;
}

const bool registered = AddMasked<i32>("compact/mask/i32", Type::kInt32) &&
                        AddMasked<i64>("compact/mask/i64", Type::kInt64) && AddTested();

}  // namespace
}  // namespace lookback::bench
