// Scan and reduce-by-key of one column, beside CUB.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#include "tests/bench/harness.h"

namespace lookback::bench {
namespace {

constexpr Type kI8 = Type::kInt8, kI32 = Type::kInt32, kI64 = Type::kInt64;
constexpr Type kF32 = Type::kFloat32, kF64 = Type::kFloat64;

template <class In, class Out, class Combine = cuda::std::plus<>>
bool AddScan(const std::string& name, Operator op, Type in, Type out) {
  return Register(name, [=](u64 rows) {
    const ScanJob job = MakeScan(rows, MakeFold(op, RandomValues(in, rows, 1), out, rows));
    Contest contest = ContestOf(job);
    contest.peer = [=](void* scratch, size_t& bytes) {
      const In* from = Rows<In>(job.fold.input);
      auto* to = static_cast<Out*>(job.fold.output.data);
      if constexpr (std::is_same_v<In, Out>) {
        return cub::DeviceScan::InclusiveScan(scratch, bytes, from, to, Combine(), int(rows));
      } else {
        return cub::DeviceScan::InclusiveScanInit(scratch, bytes, from, to, Combine(), Out{0},
                                                  int(rows));
      }
    };
    return contest;
  });
}

Contest ScanByKey(u64 rows) {
  const ScanJob job =
      MakeScan(rows, MakeFold(Operator::kSum, RandomValues(kF32, rows, 1), kF32, rows),
               {RandomKeys(kI32, rows, 2, 16)});
  Contest contest = ContestOf(job);
  contest.peer = [=](void* scratch, size_t& bytes) {
    return cub::DeviceScan::InclusiveSumByKey(scratch, bytes, Rows<i32>(job.segments.keys[0]),
                                              Rows<float>(job.fold.input),
                                              static_cast<float*>(job.fold.output.data), int(rows));
  };
  return contest;
}

template <class K, class V>
bool AddReduce(const std::string& name, Type key, Type value) {
  for (const u64 run : {1, 16, 4096}) {
    Register(name + "/runs_of_" + std::to_string(run), [=](u64 rows) {
      const Fold sum = MakeFold(Operator::kSum, RandomValues(value, rows, 1), value, rows);
      const ReduceJob job = MakeReduce(rows, {RandomKeys(key, rows, 2, run)}, {sum});
      Contest contest = ContestOf(job);
      contest.peer = [=](void* scratch, size_t& bytes) {
        return cub::DeviceReduce::ReduceByKey(scratch, bytes, Rows<K>(job.segments.keys[0]),
                                              static_cast<K*>(job.key_outputs[0].data),
                                              Rows<V>(sum.input), static_cast<V*>(sum.output.data),
                                              job.runs, cuda::std::plus<>(), int(rows));
      };
      return contest;
    });
  }
  return true;
}

const bool registered =
    AddScan<i32, i32>("scan/sum/i32/i32", Operator::kSum, kI32, kI32) &&
    AddScan<i64, i64>("scan/sum/i64/i64", Operator::kSum, kI64, kI64) &&
    AddScan<i32, i64>("scan/sum/i32/i64", Operator::kSum, kI32, kI64) &&
    AddScan<float, float>("scan/sum/f32/f32", Operator::kSum, kF32, kF32) &&
    AddScan<double, double>("scan/sum/f64/f64", Operator::kSum, kF64, kF64) &&
    AddScan<float, float, cuda::maximum<>>("scan/max/f32/f32", Operator::kMax, kF32, kF32) &&
    AddScan<int8_t, int8_t>("scan/sum/i8/i8", Operator::kSum, kI8, kI8) &&
    Register("scan_by_key/sum/i32/f32", ScanByKey) &&
    AddReduce<i32, float>("reduce_by_key/sum/i32/f32", kI32, kF32) &&
    AddReduce<i64, double>("reduce_by_key/sum/i64/f64", kI64, kF64);

}  // namespace
}  // namespace lookback::bench
