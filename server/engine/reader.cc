#include "server/engine/reader.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace lookback {
namespace {

absl::StatusOr<std::optional<u64>> FirstClearBit(Executor& executor, const u32* bitmap, u64 rows) {
  constexpr u64 kWordsAtOnce = 1 << 18;
  for (u64 first = 0; first < CeilDiv(rows, 32); first += kWordsAtOnce) {
    LOOKBACK_ASSIGN(const auto words, Fetch(executor, bitmap + first,
                                            std::min(kWordsAtOnce, CeilDiv(rows, 32) - first)));
    const auto word = std::ranges::find_if(words, [](u32 bits) { return bits != ~0U; });
    if (word != words.end())
      return std::optional(32 * (first + (word - words.begin())) + std::countr_one(*word));
  }
  return std::optional<u64>();
}

// A client may have put anything there.
Column ZeroUnderNulls(Column column) {
  const int width = Width(column.type);
  for (u64 row = 0; !column.validity.empty() && row < column.rows; ++row) {
    if (column.IsNull(row)) std::memset(&column.data[row * width], 0, width);
  }
  return column;
}

}  // namespace

absl::Status DownloadInto(Column& column, const Pending& pending, Executor& executor, Cost& cost) {
  const auto [view, first, rows] = pending;
  const u64 width = Width(column.type);
  column.rows = rows;
  LOOKBACK_TRY(
      executor.Download(static_cast<u8*>(view.data) + first * width, rows * width, column.data));
  std::string bits;
  if (view.validity != nullptr && rows != 0) {
    LOOKBACK_TRY(
        executor.Download(view.validity + first / 32, BitmapBytes(first % 32 + rows), bits));
    AppendBits(column.validity, 0, bits, first % 32, rows);
    column.TidyValidity();
  }
  cost.downloaded_bytes += column.data.size() + bits.size();
  return absl::OkStatus();
}

OutputView ViewOf(const Column& resident) {
  const auto& validity = resident.resident_validity;
  return {resident.resident_data->memory(),
          validity ? reinterpret_cast<u32*>(validity->memory()) : nullptr};
}

absl::StatusOr<Column> Reader::Read(const Column& column, u64 first, u64 rows) {
  if (!column.IsResident()) return ZeroUnderNulls(column.Slice(first, rows));
  Stopwatch stopwatch;
  LOOKBACK_ASSIGN(const auto grant, scheduler_.Acquire(0, stop_));
  cost_.queue += stopwatch.Lap();
  Column host = column.Slice(0, 0);
  LOOKBACK_TRY(DownloadInto(host, {ViewOf(column), first, rows}, grant->executor(), cost_));
  cost_.download += stopwatch.Lap();
  return ZeroUnderNulls(std::move(host));
}

absl::Status Reader::ForEachPiece(const Table& table, u64 first, u64 rows, u64 step,
                                  const std::function<absl::Status(Table)>& take) {
  const u64 end = first + rows;
  do {
    const u64 count = std::min(step, end - first);
    Table piece;
    for (const Column& column : table) {
      LOOKBACK_ASSIGN(piece.emplace_back(), Read(column, first, count));
    }
    LOOKBACK_TRY(take(std::move(piece)));
    first += count;
  } while (first < end);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<u64>> Reader::FirstFailure(const Column& column,
                                                        const RangeTest& test) {
  if (!column.IsResident()) {
    return WithWidth(Width(column.type), [&]<class T>(T row) -> std::optional<u64> {
      for (u64 i = 0; i < column.rows; ++i) {
        std::memcpy(&row, column.data.data() + i * sizeof(T), sizeof(T));
        if (!test(row) || column.IsNull(i)) return i;
      }
      return std::nullopt;
    });
  }
  LOOKBACK_ASSIGN(const auto grant,
                  scheduler_.Acquire(Pool::kAlignment + BitmapBytes(column.rows), stop_));
  const OutputView view = ViewOf(column);
  // With no columns to move, a compaction counts the rows that pass and leaves them in its bitmap.
  const CompactJob job{.rows = column.rows,
                       .conditions = {{{column.type, view.data, view.validity}, test}},
                       .count = reinterpret_cast<u64*>(grant->memory()),
                       .bitmap = reinterpret_cast<u32*>(grant->memory() + Pool::kAlignment)};
  LOOKBACK_TRY(grant->executor().Run(job));
  LOOKBACK_ASSIGN(const auto passed, Fetch(grant->executor(), job.count));
  if (passed[0] == column.rows) return std::optional<u64>();
  return FirstClearBit(grant->executor(), job.bitmap, column.rows);
}

}  // namespace lookback
