#include "server/engine/frame.h"

#include <algorithm>
#include <utility>

#include "server/memory/pool.h"
#include "server/status.h"

namespace lookback {

// A null pointer means "absent" in a job, so the first pass counts from another address.
Frame::Frame(const Chunk& chunk, u8* memory)
    : chunk_(chunk),
      base_(memory != nullptr ? reinterpret_cast<uintptr_t>(memory) : Pool::kAlignment) {}

void* Frame::Allocate(u64 bytes) {
  const u64 offset = bytes_;
  bytes_ += RoundUp(std::max<u64>(bytes, 1), Pool::kAlignment);
  return reinterpret_cast<void*>(base_ + offset);  // NOLINT(performance-no-int-to-ptr)
}

OutputView Frame::Output(Type type, u64 rows, bool nullable) {
  return {Allocate(rows * Width(type)), nullable ? Bitmap(rows) : nullptr};
}

ColumnView Frame::Add(std::vector<Piece> pieces) {
  const Type type = pieces.back().column->type;
  u64 rows = 0;
  bool nullable = false;
  for (const Piece& piece : pieces) {
    rows += piece.rows;
    nullable = nullable || !piece.column->validity.empty();
  }
  const OutputView to = Output(type, rows, nullable);
  transfers_.push_back({std::move(pieces), to});
  return {type, to.data, to.validity};
}

ColumnView Frame::Input(int index) {
  const auto [entry, is_new] = inputs_.try_emplace(index);
  if (is_new) {
    entry->second = Add({{&chunk_.replay[index], 0, chunk_.replayed},
                         {&chunk_.table[index], chunk_.first, chunk_.fresh}});
  }
  return entry->second;
}

ColumnView Frame::Whole(const Column& column) { return Add({{&column, 0, column.rows}}); }

absl::StatusOr<u64> Frame::Upload(Executor& executor) const {
  u64 sent = 0;
  for (const Transfer& transfer : transfers_) {
    std::string validity;
    u64 rows = 0;
    for (const Piece& piece : transfer.pieces) {
      const u64 width = Width(piece.column->type);
      const auto data =
          std::string_view(piece.column->data).substr(piece.first * width, piece.rows * width);
      LOOKBACK_TRY(executor.Upload(static_cast<u8*>(transfer.to.data) + rows * width, data));
      AppendBits(validity, rows, piece.column->validity, piece.first, piece.rows);
      rows += piece.rows;
      sent += data.size();
    }
    if (transfer.to.validity == nullptr) continue;
    validity.resize(BitmapBytes(rows), '\xff');
    LOOKBACK_TRY(executor.Upload(transfer.to.validity, validity));
    sent += validity.size();
  }
  return sent;
}

}  // namespace lookback
