// Checks every row of a result against the operation's definition, on the device.
#include <cmath>

#include "tests/bench/harness.h"
#include "tests/bench/numbers.cuh"
#include "tests/support/device.cuh"

namespace lookback::bench {
namespace {

using testing::CountFailures;
using testing::Fetch;
using testing::ForEach;

u64 Bytes(const ColumnView& column, u64 rows) {
  return rows * Width(column.type) + (column.validity ? rows / 8 : 0);
}

ColumnView AsColumn(Type type, const OutputView& output) {
  return {type, output.data, output.validity};
}

// A byte for each row: 1 where a run starts.
u8* FindHeads(const std::vector<ColumnView>& keys, u64 rows) {
  u8* const heads = Allocate<u8>(rows + 1);
  ForEach(rows, [=] __device__(u64 i) { heads[i] = i == 0; });
  for (const ColumnView& key : keys) {
    ForEach(rows - 1, [=] __device__(u64 i) { heads[i + 1] |= Get(key, i) != Get(key, i + 1); });
  }
  return heads;
}

void CheckMoved(const Move& move, const u8* flags, const u32* ranks, u64 rows) {
  const ColumnView from = move.from;
  const ColumnView to = AsColumn(from.type, move.to);
  const auto holds = [=] __device__(u64 i) {
    if (!flags[i]) return true;
    if (!IsValid(from, i)) return !IsValid(to, ranks[i]) && Get(to, ranks[i]) == 0;
    return IsValid(to, ranks[i]) && Get(to, ranks[i]) == Get(from, i);
  };
  Require(CountFailures(rows, holds) == 0, "a row was moved wrongly");
}

void CheckReduced(const Fold& fold, const u32* ranks, u64 rows, u64 runs) {
  constexpr int kLift = 256;  // makes every value positive, so that 0 can mean none
  const ColumnView in = fold.input;
  const ColumnView out = AsColumn(fold.output_type, fold.output);
  const bool sums = fold.op == Operator::kSum;
  double* const sum = Allocate<double>(runs);
  int* const largest = Allocate<int>(runs);
  ForEach(runs, [=] __device__(u64 run) { sum[run] = largest[run] = 0; });
  ForEach(rows, [=] __device__(u64 i) {
    if (!IsValid(in, i)) return;
    atomicAdd(sum + ranks[i + 1] - 1, Get(in, i));
    atomicMax(largest + ranks[i + 1] - 1, static_cast<int>(Get(in, i)) + kLift);
  });
  const auto holds = [=] __device__(u64 run) {
    if (largest[run] == 0) return !IsValid(out, run) && Get(out, run) == 0;
    return IsValid(out, run) && Get(out, run) == (sums ? sum[run] : largest[run] - kLift);
  };
  Require(CountFailures(runs, holds) == 0, "a run has the wrong result");
}

}  // namespace

// By induction: each output is the one before it, combined with its own row.
u64 Check(const ScanJob& job) {
  const ColumnView in = job.fold.input;
  const ColumnView out = AsColumn(job.fold.output_type, job.fold.output);
  const u8* const heads = FindHeads(job.segments.keys, job.rows);
  const bool sums = job.fold.op == Operator::kSum;
  const auto holds = [=] __device__(u64 i) {
    if (!IsValid(in, i)) return Get(out, i) == 0;
    double want = Get(in, i);
    for (u64 j = i; !heads[j]; --j) {
      if (!IsValid(in, j - 1)) continue;
      want = sums ? want + Get(out, j - 1) : fmax(want, Get(out, j - 1));
      break;
    }
    if (out.type == Type::kInt8) want = static_cast<int8_t>(static_cast<int>(want));
    return Get(out, i) == want;
  };
  Require(CountFailures(job.rows, holds) == 0, "a row has the wrong prefix");
  u64 bytes = Bytes(in, job.rows) + Bytes(out, job.rows);
  for (const ColumnView& key : job.segments.keys) bytes += Bytes(key, job.rows);
  return bytes;
}

u64 Check(const ReduceJob& job) {
  const u8* const heads = FindHeads(job.segments.keys, job.rows);
  const u32* const ranks = CountBefore(heads, job.rows);
  const u64 runs = Fetch(ranks + job.rows);
  Require(Fetch(job.runs) == runs, "the number of runs is wrong");
  u64 bytes = 0;
  for (size_t k = 0; k < job.key_outputs.size(); ++k) {
    CheckMoved({job.segments.keys[k], job.key_outputs[k]}, heads, ranks, job.rows);
    bytes += Bytes(job.segments.keys[k], job.rows + runs);
  }
  for (const Fold& fold : job.folds) {
    CheckReduced(fold, ranks, job.rows, runs);
    bytes += Bytes(fold.input, job.rows) + Bytes(AsColumn(fold.output_type, fold.output), runs);
  }
  return bytes;
}

u64 Check(const CompactJob& job) {
  u8* const passes = Allocate<u8>(job.rows + 1);
  ForEach(job.rows, [=] __device__(u64 i) { passes[i] = 1; });
  u64 bytes = 0;
  for (const Condition& condition : job.conditions) {
    // Keeping() makes ranges that end at the largest value, and start at 0 or above.
    const ColumnView column = condition.column;
    const u64 low = condition.test.low;
    ForEach(job.rows, [=] __device__(u64 i) {
      const double least = Get({column.type, &low}, 0);
      passes[i] &= IsValid(column, i) && Get(column, i) >= least;
    });
    if (column.type == Type::kBool) bytes += Bytes(column, job.rows);
  }
  const u32* const ranks = CountBefore(passes, job.rows);
  const u64 kept = Fetch(ranks + job.rows);
  Require(Fetch(job.count) == kept, "the number of rows kept is wrong");
  for (const Move& move : job.columns) {
    CheckMoved(move, passes, ranks, job.rows);
    bytes += Bytes(move.from, job.rows + kept);
  }
  return bytes;
}

}  // namespace lookback::bench
