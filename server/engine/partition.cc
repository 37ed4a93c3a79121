#include "server/engine/partition.h"

#include <utility>

#include "server/engine/checks.h"
#include "server/engine/mover.h"

namespace lookback {
namespace {

constexpr u32 kMostBuckets = 1 << 24;

class Partition final : public Operation {
 public:
  Partition(Mover mover, int buckets, u32 bucket_count)
      : mover_(std::move(mover)), buckets_(buckets), bucket_count_(bucket_count) {}

  Table Outputs() const override {
    Table outputs = mover_.outputs();
    outputs.push_back({.field = "offsets", .type = Type::kInt64});
    return outputs;
  }

  absl::StatusOr<u64> Check(const Table& table, Reader& reader) override {
    const Column& buckets = table[buckets_];
    LOOKBACK_ASSIGN(const Survey survey, CheckIndices(buckets, bucket_count_, reader));
    LOOKBACK_TRY(CheckHasNoNulls(buckets, survey));
    return CommonRows(table);
  }

  Job Lay(Frame& frame) const override {
    PartitionJob job{.buckets = frame.Input(buckets_),
                     .bucket_count = bucket_count_,
                     .offsets = frame.Scratch<u64>(bucket_count_ + 1)};
    mover_.Lay(frame, job);
    job.scratch = frame.Scratch<u8>(job.scratch_bytes());
    return job;
  }

  absl::StatusOr<std::vector<Pending>> Collect(const Chunk& chunk, const Job& any_job,
                                               Executor& /*executor*/,
                                               Result& /*result*/) override {
    const auto& job = std::get<PartitionJob>(any_job);
    std::vector<Pending> pending = Mover::Moved(job, chunk.rows());
    pending.push_back({{job.offsets}, 0, bucket_count_ + 1});
    return pending;
  }

 private:
  Mover mover_;
  int buckets_;  // a position in the table
  u32 bucket_count_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Operation>> Plan(const PartitionOptions& options, const Table& table,
                                                bool /*streaming*/) {
  LOOKBACK_ASSIGN(const int buckets, Required(table, "buckets"));
  LOOKBACK_TRY(CheckIsInteger(table[buckets]));
  if (options.bucket_count == 0) return Invalid("bucket_count is required, and is at least 1");
  if (options.bucket_count > kMostBuckets) {
    return Exhausted(
        "bucket_count is %d but the limit is %d; partition by the low bits, and then by the high",
        options.bucket_count, kMostBuckets);
  }
  return std::make_unique<Partition>(Mover(table, options.return_indices), buckets,
                                     options.bucket_count);
}

}  // namespace lookback
