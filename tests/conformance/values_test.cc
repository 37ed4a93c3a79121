// Answers worked out by hand, for the kinds of fault that array libraries have had.
#include <cmath>

#include "tests/conformance/fixture.h"

namespace lookback::testing {
namespace {

using enum Operator;
using enum Type;
using Values = std::vector<std::optional<Number>>;
constexpr auto _ = kNull;

Table Input(Type type, const Values& values) { return {Make("input", type, values)}; }

Table Scanned(Type type, const Values& output, std::optional<Number> total) {
  return {Make("output", type, output), Make("total", type, {total})};
}

Number LastOfOnes(Scheduler& scheduler, const ScanOptions& options, Type type, u64 rows) {
  const Table ones{FromCells("input", type, Cells(rows, BitsOf(1, type)))};
  const Column output = Answer(scheduler, options, ones)[0];
  return ValueOf(output.BitsAt(rows - 1), output.type);
}

LOOKBACK_ON_EACH_BACKEND(ScanValues);

TEST_P(ScanValues, WidensSmallIntegersSoTheyDoNotWrap) {
  EXPECT_EQ(LastOfOnes(scheduler(), {kSum}, kUint8, 260), 260);
  EXPECT_EQ(LastOfOnes(scheduler(), {.op = kSum, .output_type = kUint8}, kUint8, 260), 4);
  Expect(ScanOptions{kSum}, Input(kUint8, {200, 200}), Scanned(kUint64, {200, 400}, 400));
}

TEST_P(ScanValues, AccumulatesFloatsInFloat64) {
  EXPECT_EQ(LastOfOnes(scheduler(), {kSum}, kFloat16, 4096), 4096);
  EXPECT_EQ(LastOfOnes(scheduler(), {kSum}, kFloat32, (1 << 24) + 8), 16777224);
}

// Through FLOAT32, each sum would lose its last term, land on a tie, and round down.
TEST_P(ScanValues, RoundsToSixteenBitsOnce) {
  Expect(ScanOptions{kSum}, Input(kFloat16, {2048, 1, 0x1p-20}),
         Scanned(kFloat16, {2048, 2048, 2050}, 2050));
  Expect(ScanOptions{kSum}, Input(kBfloat16, {256, 1, 0x1p-30}),
         Scanned(kBfloat16, {256, 256, 258}, 258));
}

TEST_P(ScanValues, KeepsSubnormals) {
  for (const Type type : {kFloat16, kBfloat16, kFloat32, kFloat64}) {
    Expect(ScanOptions{kSum}, {FromCells("input", type, {1, 2})},
           {FromCells("output", type, {1, 3}), FromCells("total", type, {3})});
  }
}

TEST_P(ScanValues, SkipsNulls) {
  Expect(ScanOptions{kSum}, Input(kInt64, {1, _, 2}), Scanned(kInt64, {1, _, 3}, 3));
}

TEST_P(ScanValues, ExclusiveStartsFromInitial) {
  Expect(ScanOptions{.op = kSum, .exclusive = true, .initial = i64{10}}, Input(kInt64, {1, 2, 3}),
         Scanned(kInt64, {10, 11, 13}, 16));
}

TEST_P(ScanValues, KeepsTheSignOfZero) {
  Expect(ScanOptions{.op = kSum, .exclusive = true}, Input(kFloat32, {-0.0L, -0.0L}),
         Scanned(kFloat32, {0.0L, -0.0L}, -0.0L));
  Expect(ScanOptions{kMin}, Input(kFloat64, {0.0L, -0.0L, 0.0L}),
         Scanned(kFloat64, {0.0L, -0.0L, -0.0L}, -0.0L));
}

TEST_P(ScanValues, NanStays) {
  Expect(ScanOptions{kMax}, Input(kFloat32, {1, 3, NAN, 5}),
         Scanned(kFloat32, {1, 3, NAN, NAN}, NAN));
}

TEST_P(ScanValues, LastFillsForward) {
  Expect(ScanOptions{kLast}, Input(kInt32, {_, 5, _, 7, _}), Scanned(kInt32, {_, 5, 5, 7, 7}, 7));
}

TEST_P(ScanValues, ReversesWithinSegments) {
  Expect(ScanOptions{.op = kSum, .segment_length = 0, .reverse = true},
         {Make("input", kInt64, {1, 2, 3, 4}), Make("segments.keys[0]", kInt64, {1, 1, 2, 2})},
         Scanned(kInt64, {3, 2, 7, 4}, 3));
}

TEST_P(ScanValues, PassesOverEmptySegments) {
  Expect(ScanOptions{.op = kSum, .segment_length = 0},
         {Make("input", kInt64, {1, 2, 3}), Make("segments.offsets", kInt32, {0, 2, 2, 3})},
         Scanned(kInt64, {1, 3, 3}, 3));
}

TEST_P(ScanValues, LinearDecays) {
  Expect(ScanOptions{.op = kLinear, .coefficient = 0.5}, Input(kFloat64, {4, 0, 1}),
         Scanned(kFloat64, {4, 2, 2}, 2));
}

TEST_P(ScanValues, LinearDiscountsBackFromEachTail) {
  Expect(ScanOptions{.op = kLinear, .segment_length = 0, .reverse = true, .coefficient = 0.5},
         {Make("input", kFloat32, {1, 1, 1, 1}), Make("segments.tails", kBool, {0, 1, 0, 1})},
         Scanned(kFloat32, {1.5, 1, 1.5, 1}, 1.5));
}

TEST_P(ScanValues, NoRowsGiveNoRows) {
  Expect(ScanOptions{kSum}, Input(kInt64, {}), Scanned(kInt64, {}, _));
  Expect(ScanOptions{kCount}, Input(kFloat32, {}), Scanned(kInt64, {}, 0));
}

LOOKBACK_ON_EACH_BACKEND(ReduceValues);

TEST_P(ReduceValues, NanIsAKeyOfItsOwn) {
  Expect(ReduceOptions{{{0, kSize}}}, {Make("keys[0]", kFloat64, {NAN, 1, 1})},
         {Make("keys[0]", kFloat64, {NAN, 1}), Make("results[0]", kInt64, {1, 2})});
}

TEST_P(ReduceValues, GivesTheFirstOfEqualKeys) {
  Expect(ReduceOptions{}, {Make("keys[0]", kFloat32, {-0.0L, 0.0L, _, _, NAN, NAN})},
         {Make("keys[0]", kFloat32, {-0.0L, _, NAN})});
}

TEST_P(ReduceValues, DoesNotSortAndLeavesEmptyRunsNull) {
  Expect(ReduceOptions{{{0, kSum}}},
         {Make("keys[0]", kInt32, {7, 7, 3, 7}), Make("values[0]", kInt32, {1, 2, _, 4})},
         {Make("keys[0]", kInt32, {7, 3, 7}), Make("results[0]", kInt64, {3, _, 4})});
}

TEST_P(ReduceValues, KeepsEmptySegments) {
  Expect(ReduceOptions{{{0, kCount}, {0, kMax}}, 0},
         {Make("values[0]", kInt32, {5}), Make("segments.offsets", kInt64, {0, 1, 1})},
         {Make("results[0]", kInt64, {1, 0}), Make("results[1]", kInt32, {5, _})});
}

TEST_P(ReduceValues, GivesOneRowWithoutKeysEvenForNoRows) {
  Expect(ReduceOptions{{{0, kSum}, {0, kCount}}}, {Make("values[0]", kFloat64, {})},
         {Make("results[0]", kFloat64, {_}), Make("results[1]", kInt64, {0})});
}

TEST_P(ReduceValues, NoRowsWithKeysGiveNoRows) {
  Expect(ReduceOptions{{{0, kSize}}}, {Make("keys[0]", kInt32, {})},
         {Make("keys[0]", kInt32, {}), Make("results[0]", kInt64, {})});
}

LOOKBACK_ON_EACH_BACKEND(CompactValues);

void ExpectKept(Scheduler& scheduler, Type type, const Values& rows, Comparison comparison,
                const Scalar& operand, const Values& kept) {
  const CompactOptions options{{{0, comparison, operand}}};
  EXPECT_EQ(Difference(Answer(scheduler, options, {Make("columns[0]", type, rows)}),
                       {Make("columns[0]", type, kept), Make("count", kInt64, {kept.size()})}),
            "");
}

TEST_P(CompactValues, ComparesIntegersByExactValue) {
  ExpectKept(scheduler(), kInt8, {-128, 127}, Comparison::kLess, i64{300}, {-128, 127});
  ExpectKept(scheduler(), kInt32, {1, 2}, Comparison::kGreater, 1.5, {2});
  ExpectKept(scheduler(), kUint64, {0, 0x1p63L}, Comparison::kGreater, i64{-1}, {0, 0x1p63L});
  ExpectKept(scheduler(), kInt64, {0x1p53L, 0x1p53L + 1}, Comparison::kEqual, 0x1p53, {0x1p53L});
}

TEST_P(CompactValues, RoundsTheOperandToAFloatColumn) {
  ExpectKept(scheduler(), kFloat32, {0.1F, 0.2F}, Comparison::kEqual, 0.1, {0.1F});
}

TEST_P(CompactValues, NanIsOnlyUnequalAndNullNeverPasses) {
  ExpectKept(scheduler(), kFloat64, {NAN, _, 1}, Comparison::kNotEqual, 1.0, {NAN});
  ExpectKept(scheduler(), kFloat64, {NAN, _, 1}, Comparison::kLessEqual, HUGE_VAL, {1});
}

TEST_P(CompactValues, NoRowsGiveNoRows) {
  ExpectKept(scheduler(), kInt32, {}, Comparison::kNotNull, {}, {});
}

LOOKBACK_ON_EACH_BACKEND(PartitionValues);

TEST_P(PartitionValues, IsStableAndKeepsEmptyBuckets) {
  Expect(PartitionOptions{3},
         {Make("columns[0]", kInt32, {10, 11, 12, 13}), Make("buckets", kInt32, {2, 0, 2, 0})},
         {Make("columns[0]", kInt32, {11, 13, 10, 12}), Make("offsets", kInt64, {0, 2, 2, 4})});
}

TEST_P(PartitionValues, NoRowsGiveEmptyBuckets) {
  Expect(PartitionOptions{2}, {Make("buckets", kInt32, {})}, {Make("offsets", kInt64, {0, 0, 0})});
}

LOOKBACK_ON_EACH_BACKEND(PoolValues);

void ExpectPool(Scheduler& scheduler, const Values& pool, const Values& starts, const Values& live,
                const Values& new_pool, const Values& new_starts) {
  const Table table{Make("pool", kInt32, pool), Make("starts", kInt64, starts),
                    Make("live", kBool, live)};
  EXPECT_EQ(Difference(Answer(scheduler, PoolOptions{}, table),
                       {Make("pool", kInt32, new_pool), Make("starts", kInt64, new_starts)}),
            "");
}

TEST_P(PoolValues, ClosesAHole) {
  ExpectPool(scheduler(), {1, 2, 3, 4}, {0, 2}, {0, 1}, {3, 4}, {_, 0});
}

TEST_P(PoolValues, KeepsTheRowsBeforeTheFirstAllocation) {
  ExpectPool(scheduler(), {1, 2, 3, 4}, {1, 3}, {0, 1}, {1, 4}, {_, 1});
  ExpectPool(scheduler(), {1, 2}, {}, {}, {1, 2}, {});
}

TEST_P(PoolValues, PlacesAllocationsOfLengthZero) {
  ExpectPool(scheduler(), {1, 2, 3}, {0, 0, 2, 2, 3}, {1, 0, 0, 1, 1}, {3}, {0, _, _, 0, 1});
  ExpectPool(scheduler(), {}, {0, 0}, {1, 0}, {}, {0, _});
}

TEST_P(PoolValues, TakesAllDeadAndAllLive) {
  ExpectPool(scheduler(), {1, 2, 3}, {0, 1}, {0, 0}, {}, {_, _});
  ExpectPool(scheduler(), {1, _, 3}, {0, 1}, {1, 1}, {1, _, 3}, {0, 1});
}

}  // namespace
}  // namespace lookback::testing
