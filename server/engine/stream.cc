#include "server/engine/stream.h"

#include <algorithm>
#include <utility>

namespace lookback {
namespace {

absl::Status Outcome(const std::shared_future<absl::Status>& delivery) {
  return delivery.valid() ? delivery.get() : absl::OkStatus();
}

}  // namespace

Stream::Stream(Scheduler& scheduler, Operation& operation, const Table& first, Options options)
    : scheduler_(scheduler), operation_(operation), options_(std::move(options)) {
  for (const Column& column : first) replay_.push_back(column.Slice(0, 0));
}

Stream::~Stream() {
  Outcome(older_).IgnoreError();
  Outcome(newer_).IgnoreError();
}

Chunk Stream::Cut(const Table& table, u64 first, u64 left) const {
  constexpr u64 kSmallChunk = 4096;
  const u64 tile = operation_.ReplayRows();
  const u64 pool = scheduler_.spare_bytes();
  Chunk chunk{replay_,   table, replayed_, first, std::min(left, options_.most_rows),
              position_, 0,     true};
  // Leave room in the pool for other chunks, unless that makes this one too small to be worth it.
  while (chunk.fresh > 1 &&
         Launch::Measure(operation_, chunk) > (chunk.fresh > kSmallChunk ? pool / 4 : pool)) {
    chunk.fresh /= 2;
  }
  // A tile is finished only once the next row has arrived, which may or may not be a head.
  chunk.checkpoint =
      tile == 0 || chunk.rows() == 0 ? chunk.rows() : (chunk.rows() - 1) / tile * tile;
  return chunk;
}

void Stream::KeepForReplay(const Chunk& chunk) {
  const u64 skipped = chunk.checkpoint == 0 ? 0 : chunk.checkpoint - chunk.replayed;
  for (size_t i = 0; i < replay_.size(); ++i) {
    if (chunk.checkpoint != 0) replay_[i] = replay_[i].Slice(0, 0);
    replay_[i].Append(chunk.table[i], chunk.first + skipped, chunk.fresh - skipped);
    replay_[i].data = std::string(replay_[i].data);  // lets go of the message
  }
  replayed_ = chunk.rows() - chunk.checkpoint;
  position_ += chunk.checkpoint;
}

u64 Stream::ReplayBytes() const {
  u64 row_bytes = 0;
  for (const Column& column : replay_) row_bytes += Width(column.type) + 1;
  return operation_.ReplayRows() * row_bytes;
}

absl::Status Stream::Push(const Table& table) {
  Reader reader(scheduler_, options_.stop);
  LOOKBACK_ASSIGN(const u64 rows, operation_.Check(table, reader));
  u64 done = 0;
  do {
    LOOKBACK_TRY(Outcome(older_));
    const Chunk chunk = Cut(table, done, rows - done);
    LOOKBACK_ASSIGN(Launch launch, Launch::Compute(scheduler_, operation_, chunk, options_.stop));
    // The task lets go of `previous` when it runs, or each delivery would keep all earlier ones.
    auto deliver = [this, launch = std::move(launch), previous = newer_]() mutable {
      absl::Status status = Deliver(std::move(launch), std::exchange(previous, {}));
      if (!status.ok() && options_.on_failure) options_.on_failure(status);
      return status;
    };
    older_ = std::exchange(newer_, std::async(std::launch::async, std::move(deliver)));
    KeepForReplay(chunk);
    done += chunk.fresh;
  } while (done < rows);
  return absl::OkStatus();
}

// Downloads first, so that nothing on the device is held while a client is slow to read.
absl::Status Stream::Deliver(Launch launch, const std::shared_future<absl::Status>& previous) {
  LOOKBACK_ASSIGN(Result result, std::move(launch).Download());
  LOOKBACK_TRY(Outcome(previous));
  operation_.Amend(result);
  return options_.send(std::move(result));
}

absl::Status Stream::Close() {
  LOOKBACK_TRY(Outcome(newer_));
  std::optional<Table> remainder = operation_.Remainder();
  if (!remainder) return absl::OkStatus();
  return options_.send({.columns = *std::move(remainder), .rows_done = position_ + replayed_});
}

}  // namespace lookback
