#include "server/cpu/compact.h"

#include <numeric>

#include "server/cpu/bitmap.h"
#include "server/cpu/marks.h"
#include "server/cpu/operations.h"
#include "server/cpu/vectors.h"

namespace lookback::cpu {

Selection::Selection(const u32* bitmap, u64 rows)
    : bitmap_(bitmap), rows_(rows), before_(CeilDiv(rows, kBlockRows) + 1) {
  ForEachBlock(rows, [&](u64 block, u64 first, u64 end) {
    before_[block + 1] = VectorCount(bitmap + first / 32, CeilDiv(end - first, 32));
  });
  std::partial_sum(before_.begin(), before_.end(), before_.begin());
}

void Selection::Apply(const Move& move) const {
  MarkAll(move.to.validity, rows_);
  WithWidth(Width(move.from.type), [&]<class T>(T) {
    const auto* from = static_cast<const T*>(move.from.data);
    auto* to = static_cast<T*>(move.to.data);
    ForEachBlock(rows_, [&](u64 block, u64 first, u64 end) {
      const u32 last_bits = end % 32 == 0 ? 0 : bitmap_[end / 32];
      u64 position = before_[block + 1] - std::popcount(last_bits);
      VectorPack(sizeof(T), from + first, bitmap_ + first / 32, (end - first) / 32,
                 to + before_[block], position - before_[block]);
      ForEachSetBit(last_bits, [&](int i) { to[position++] = from[end / 32 * 32 + i]; });
      if (move.from.validity == nullptr) return;
      position = before_[block];
      for (u64 word = first / 32; word < CeilDiv(end, 32); ++word) {
        const u32 kept = bitmap_[word];
        ForEachSetBit(kept & ~move.from.validity[word], [&](int i) {
          const u64 null = position + std::popcount(kept & LowBits(i));
          to[null] = 0;
          ClearBit(move.to.validity, null);
        });
        position += std::popcount(kept);
      }
    });
  });
}

void Selection::WriteIndices(u64* indices, u64 first_index) const {
  ForEachBlock(rows_, [&](u64 block, u64 first, u64 end) {
    u64* next = indices + before_[block];
    for (u64 row = first; row < end; row += 32) {
      ForEachSetBit(bitmap_[row / 32], [&](int i) { *next++ = first_index + row + i; });
    }
  });
}

void Run(const CompactJob& job) {
  MarkPassing(job.conditions, job.rows, job.bitmap);
  const Selection selection(job.bitmap, job.rows);
  for (const Move& move : job.columns) selection.Apply(move);
  if (job.indices != nullptr) selection.WriteIndices(job.indices, job.first_index);
  *job.count = selection.count();
}

}  // namespace lookback::cpu
