#include <tbb/parallel_for.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "server/cpu/bitmap.h"
#include "server/cpu/operations.h"

namespace lookback::cpu {
namespace {

// Each thread takes a stretch of rows, and has a cursor for each bucket. A lone stretch, whose
// buckets may far outnumber its rows, keeps its cursors in the job's offsets.
template <class B>
class Partitioner {
 public:
  explicit Partitioner(const PartitionJob& job)
      : job_(job),
        buckets_(static_cast<const B*>(job.buckets.data)),
        // Long enough that the cursors are few beside the rows.
        stretch_rows_(std::max<u64>(kBlockRows, u64{1024} * job.bucket_count)),
        stretches_(std::max<u64>(CeilDiv(job.rows, stretch_rows_), 1)),
        own_bases_(stretches_ == 1 ? 0 : stretches_ * job.bucket_count),
        bases_(stretches_ == 1 ? job.offsets : own_bases_.data(), stretches_ * job.bucket_count) {
    std::ranges::fill(bases_, 0);
    ForEachStretch([&](u64* counts, u64 first, u64 end) {
      for (u64 row = first; row < end; ++row) ++counts[buckets_[row]];
    });
    u64 total = 0;
    for (u32 bucket = 0; bucket < job.bucket_count; ++bucket) {
      for (u64 i = bucket; i < bases_.size(); i += job.bucket_count)
        total += std::exchange(bases_[i], total);
      job.offsets[bucket] = bases_[bucket];
    }
    job.offsets[job.bucket_count] = total;
  }

  // Calls put(row, position) for each row.
  template <class Put>
  void Scatter(Put put) {
    if (stretches_ == 1) {
      for (u64 row = 0; row < job_.rows; ++row) put(row, job_.offsets[buckets_[row]]++);
      // Each cursor has come to the next bucket's start.
      std::shift_right(bases_.begin(), bases_.end(), 1);
      bases_[0] = 0;
      return;
    }
    ForEachStretch([&](const u64* bases, u64 first, u64 end) {
      std::vector<u64> cursors(bases, bases + job_.bucket_count);
      for (u64 row = first; row < end; ++row) put(row, cursors[buckets_[row]]++);
    });
  }

 private:
  template <class Body>
  void ForEachStretch(Body body) {
    tbb::parallel_for(u64{0}, stretches_, [&](u64 i) {
      body(&bases_[i * job_.bucket_count], i * stretch_rows_,
           std::min(job_.rows, (i + 1) * stretch_rows_));
    });
  }

  const PartitionJob& job_;
  const B* buckets_;
  u64 stretch_rows_;
  u64 stretches_;
  std::vector<u64> own_bases_;
  std::span<u64> bases_;
};

}  // namespace

void Run(const PartitionJob& job) {
  WithWidth(Width(job.buckets.type), [&]<class B>(B) {
    Partitioner<B> partitioner(job);
    for (const Move& move : job.columns) {
      MarkAll(move.to.validity, job.rows);
      WithWidth(Width(move.from.type), [&]<class T>(T) {
        partitioner.Scatter([move](u64 row, u64 position) {
          const bool valid = move.from.validity == nullptr || GetBit(move.from.validity, row);
          static_cast<T*>(move.to.data)[position] =
              valid ? static_cast<const T*>(move.from.data)[row] : 0;
          if (!valid) ClearBit(move.to.validity, position);
        });
      });
    }
    if (job.indices == nullptr) return;
    partitioner.Scatter([&](u64 row, u64 position) { job.indices[position] = row; });
  });
}

}  // namespace lookback::cpu
