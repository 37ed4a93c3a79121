// Tables as people have them, with nulls and several columns. CUB has no peer for these.
#include "tests/bench/harness.h"

namespace lookback::bench {
namespace {

constexpr Type kI32 = Type::kInt32, kI64 = Type::kInt64;
constexpr Type kF32 = Type::kFloat32, kF64 = Type::kFloat64;
constexpr int kNullPercent = 10;

Fold Nullable(Operator op, Type type, u64 rows, u64 seed = 1) {
  return MakeFold(op, RandomValues(type, rows, seed, kNullPercent), type, rows);
}

// Runs of 16 rows on average, of which a quarter start with a change in the first key.
std::vector<ColumnView> TwoKeys(u64 rows) {
  return {RandomKeys(kI32, rows, 7, 64), RandomKeys(kI64, rows, 7, 16)};
}

std::vector<Fold> ThreeAggregates(u64 rows) {
  return {Nullable(Operator::kSum, kF64, rows, 1), Nullable(Operator::kSum, kI64, rows, 2),
          Nullable(Operator::kMax, kF32, rows, 3)};
}

std::vector<ColumnView> FourColumns(u64 rows) {
  return {RandomValues(kI32, rows, 1), RandomValues(kF32, rows, 2, kNullPercent),
          RandomValues(kI64, rows, 3), RandomValues(kF64, rows, 4, kNullPercent)};
}

template <class Make>
bool Add(const std::string& name, Make make) {
  return Register("general/" + name, [=](u64 rows) { return ContestOf(make(rows)); });
}

const bool registered =
    Add("scan/nulls",
        [](u64 rows) { return MakeScan(rows, Nullable(Operator::kSum, kF32, rows)); }) &&
    Add("scan/nulls_one_key",
        [](u64 rows) {
          return MakeScan(rows, Nullable(Operator::kSum, kF32, rows),
                          {RandomKeys(kI32, rows, 7, 16)});
        }) &&
    Add("scan/nulls_two_keys",
        [](u64 rows) {
          return MakeScan(rows, Nullable(Operator::kSum, kF64, rows), TwoKeys(rows));
        }) &&
    Add("reduce_by_key/nulls",
        [](u64 rows) {
          return MakeReduce(rows, {RandomKeys(kI32, rows, 7, 16)},
                            {Nullable(Operator::kSum, kF32, rows)});
        }) &&
    Add("reduce_by_key/one_key_three_aggregates",
        [](u64 rows) {
          return MakeReduce(rows, {RandomKeys(kI32, rows, 7, 16)}, ThreeAggregates(rows));
        }) &&
    Add("reduce_by_key/two_keys_three_aggregates",
        [](u64 rows) { return MakeReduce(rows, TwoKeys(rows), ThreeAggregates(rows)); }) &&
    Add("compact/mask_four_columns",
        [](u64 rows) {
          return MakeCompact(rows, {{RandomMask(rows, 7, 50), RangeTest::True()}},
                             FourColumns(rows));
        }) &&
    Add("compact/two_predicates_four_columns", [](u64 rows) {
      const auto columns = FourColumns(rows);
      return MakeCompact(rows, {Keeping(columns[0], 50), Keeping(columns[3], 50)}, columns);
    });

}  // namespace
}  // namespace lookback::bench
