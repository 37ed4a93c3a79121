#include <cub/device/device_scan.cuh>

#include "tests/bench/harness.h"
#include "tests/bench/numbers.cuh"
#include "tests/support/device.cuh"

namespace lookback::bench {
namespace {

using testing::ForEach;
using testing::Noise;

template <class F>
ColumnView Generate(Type type, u64 rows, F value) {
  void* const data = Allocate(rows * Width(type));
  ForEach(rows, [=] __device__(u64 i) {
    WithType(type, [&]<class T>(T) { static_cast<T*>(data)[i] = static_cast<T>(value(i)); });
  });
  return {type, data};
}

OutputView OutputFor(Type type, u64 rows, bool nullable) {
  return {Allocate(rows * Width(type)), nullable ? AllocateBitmap(rows) : nullptr};
}

}  // namespace

ColumnView RandomValues(Type type, u64 rows, u64 seed, int null_percent) {
  ColumnView column =
      Generate(type, rows, [=] __device__(u64 i) { return i64(Noise(i, seed) % 511) - 255; });
  if (null_percent == 0) return column;
  u32* const validity = AllocateBitmap(rows);
  ForEach(CeilDiv(rows, 32), [=] __device__(u64 word) {
    u32 bits = 0;
    for (int i = 0; i < 32; ++i)
      bits |= u32{Noise(32 * word + i, ~seed) % 100 >= null_percent} << i;
    validity[word] = bits;
  });
  column.validity = validity;
  return column;
}

u32* CountBefore(const u8* flags, u64 rows) {
  u32* const counts = Allocate<u32>(rows + 1);
  size_t bytes = 64 << 20;
  testing::Must(cub::DeviceScan::ExclusiveScan(Allocate(bytes), bytes, flags, counts,
                                               cuda::std::plus<u32>(), 0U, u32(rows + 1)));
  return counts;
}

ColumnView RandomKeys(Type type, u64 rows, u64 seed, u64 mean_run) {
  u8* const ends = Allocate<u8>(rows + 1);
  ForEach(rows, [=] __device__(u64 i) { ends[i] = Noise(i, seed) % mean_run == 0; });
  const u32* const runs = CountBefore(ends, rows);
  return Generate(type, rows, [=] __device__(u64 i) { return i32(runs[i] * 2654435761U); });
}

ColumnView RandomMask(u64 rows, u64 seed, int percent) {
  return Generate(Type::kBool, rows,
                  [=] __device__(u64 i) { return Noise(i, seed) % 100 < percent; });
}

Condition Keeping(const ColumnView& column, int percent) {
  const i64 low = 256 - 511 * percent / 100;
  const auto bits = [&](i64 x) -> u64 {
    if (column.type == Type::kFloat32) return BitCast<u32>(static_cast<float>(x));
    if (column.type == Type::kFloat64) return BitCast<u64>(static_cast<double>(x));
    return x & Info(column.type).all_bits();
  };
  return {column, RangeTest::Between(column.type, bits(low), bits(255))};
}

Fold MakeFold(Operator op, const ColumnView& input, Type output_type, u64 rows) {
  return {.op = op,
          .input = input,
          .output_type = output_type,
          .output = OutputFor(output_type, rows, input.validity != nullptr)};
}

ScanJob MakeScan(u64 rows, Fold fold, const std::vector<ColumnView>& keys) {
  fold.output.validity = nullptr;
  return {.rows = rows, .fold = fold, .segments = {keys}, .bitmap = AllocateBitmap(rows)};
}

ReduceJob MakeReduce(u64 rows, const std::vector<ColumnView>& keys,
                     const std::vector<Fold>& folds) {
  ReduceJob job{rows, {keys}, {}, folds, Allocate<u64>(1), 0, AllocateBitmap(rows)};
  for (const ColumnView& key : keys) job.key_outputs.push_back(OutputFor(key.type, rows, false));
  return job;
}

CompactJob MakeCompact(u64 rows, const std::vector<Condition>& conditions,
                       const std::vector<ColumnView>& columns) {
  CompactJob job{rows, conditions, {}, nullptr, 0, Allocate<u64>(1), AllocateBitmap(rows)};
  for (const ColumnView& column : columns) {
    job.columns.push_back({column, OutputFor(column.type, rows, column.validity != nullptr)});
  }
  return job;
}

}  // namespace lookback::bench
