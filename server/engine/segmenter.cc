#include "server/engine/segmenter.h"

#include "server/engine/checks.h"
#include "server/status.h"

namespace lookback {

constexpr char kOffsets[] = "segments.offsets";

absl::StatusOr<Segmenter> Segmenter::Create(const Table& table, std::optional<u64> length,
                                            bool streaming) {
  Segmenter segmenter;
  if (!length) return segmenter;
  segmenter.keys_ = Find(table, "segments.keys");
  segmenter.heads_ = Find(table, "segments.heads");
  segmenter.tails_ = Find(table, "segments.tails");
  segmenter.offsets_ = Find(table, kOffsets);
  segmenter.length_ = *length;
  int ways = *length != 0 ? 1 : 0;
  for (const auto* way :
       {&segmenter.keys_, &segmenter.heads_, &segmenter.tails_, &segmenter.offsets_}) {
    ways += way->empty() ? 0 : 1;
  }
  if (ways != 1) {
    return Invalid("segments fills %d of keys, heads, tails, offsets and length; fill exactly one",
                   ways);
  }
  if (streaming && !segmenter.offsets_.empty()) {
    return Invalid("%s is for unary calls; in a stream use heads, tails, keys or length", kOffsets);
  }
  for (const int i : segmenter.heads_) LOOKBACK_TRY(CheckIsBool(table[i]));
  for (const int i : segmenter.tails_) LOOKBACK_TRY(CheckIsBool(table[i]));
  return segmenter;
}

absl::StatusOr<u64> Segmenter::Check(const Table& table, Reader& reader) {
  LOOKBACK_ASSIGN(const u64 rows, CommonRows(table, kOffsets));
  if (offsets_.empty()) return rows;
  LOOKBACK_ASSIGN(positions_, RisingPositions(table[offsets_[0]], rows, reader));
  if (positions_.rows == 0) return Invalid("%s is empty but must start with 0", kOffsets);
  if (const u64 first = positions_.BitsAt(0); first != 0) {
    return Invalid("%s[0] is %d but must be 0", kOffsets, first);
  }
  if (const u64 last = positions_.BitsAt(positions_.rows - 1); last != rows) {
    return Invalid("%s[%d] is %d but must be the row count, %d", kOffsets, positions_.rows - 1,
                   last, rows);
  }
  for (u64 i = 1; i < positions_.rows && !has_empty_; ++i) {
    has_empty_ = positions_.BitsAt(i) == positions_.BitsAt(i - 1);
  }
  return rows;
}

Segments Segmenter::Lay(Frame& frame) const {
  Segments segments{
      .has_empty = has_empty_, .length = length_, .first_row = frame.chunk().position};
  for (const int i : keys_) segments.keys.push_back(frame.Input(i));
  for (const int i : heads_) segments.heads = frame.Input(i);
  for (const int i : tails_) segments.tails = frame.Input(i);
  if (!offsets_.empty()) {
    segments.offsets = static_cast<const u64*>(frame.Whole(positions_).data);
    segments.offset_count = positions_.rows;
  }
  return segments;
}

}  // namespace lookback
