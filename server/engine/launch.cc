#include "server/engine/launch.h"

#include <utility>

namespace lookback {
namespace {

class Stopwatch {
 public:
  // The time since the last lap.
  Clock::duration Lap() {
    const Clock::time_point start = std::exchange(last_, Clock::now());
    return last_ - start;
  }

 private:
  Clock::time_point last_ = Clock::now();
};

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

}  // namespace

u64 Launch::Measure(const Operation& operation, const Chunk& chunk) {
  Frame frame(chunk);
  operation.Lay(frame);
  return frame.bytes();
}

absl::StatusOr<Launch> Launch::Compute(Scheduler& scheduler, Operation& operation,
                                       const Chunk& chunk, const std::stop_token& stop) {
  const u64 bytes = Measure(operation, chunk);
  if (bytes > scheduler.pool_bytes()) {
    return Exhausted("the request needs %s but the pool is %s; %s", FormatBytes(bytes),
                     FormatBytes(scheduler.pool_bytes()),
                     chunk.streaming ? "send fewer columns, or raise --pool-size"
                                     : "send it through a stream, or raise --pool-size");
  }
  Launch launch;
  Result& result = launch.result_;
  Stopwatch stopwatch;
  LOOKBACK_ASSIGN(launch.grant_, scheduler.Acquire(bytes, stop));
  result.cost.queue = stopwatch.Lap();

  Executor& executor = launch.grant_->executor();
  Frame frame(chunk, launch.grant_->memory());
  const Job job = operation.Lay(frame);
  LOOKBACK_ASSIGN(result.cost.uploaded_bytes, frame.Upload(executor));
  LOOKBACK_TRY(executor.Wait());
  result.cost.upload = stopwatch.Lap();

  LOOKBACK_TRY(executor.Run(job));
  result.columns = operation.Outputs();
  result.rows_done = chunk.position + chunk.rows();
  LOOKBACK_ASSIGN(launch.pending_, operation.Collect(chunk, job, executor, result));
  result.cost.compute = stopwatch.Lap();
  return launch;
}

u64 Launch::result_bytes() const {
  u64 bytes = 0;
  for (size_t i = 0; i < pending_.size(); ++i)
    bytes += pending_[i].rows * Width(result_.columns[i].type);
  return bytes;
}

absl::StatusOr<Result> Launch::Download() && {
  const auto grant = std::move(grant_);
  Stopwatch stopwatch;
  for (size_t i = 0; i < pending_.size(); ++i) {
    LOOKBACK_TRY(DownloadInto(result_.columns[i], pending_[i], grant->executor(), result_.cost));
  }
  result_.cost.download = stopwatch.Lap();
  return std::move(result_);
}

absl::StatusOr<Result> RunWhole(Scheduler& scheduler, Operation& operation, const Table& table,
                                u64 most_bytes, const std::stop_token& stop) {
  LOOKBACK_ASSIGN(const u64 rows, operation.Check(table));
  const Chunk chunk{.replay = table, .table = table, .fresh = rows};
  LOOKBACK_ASSIGN(Launch launch, Launch::Compute(scheduler, operation, chunk, stop));
  LOOKBACK_TRY(CheckResponseSize(launch.result_bytes(), most_bytes));
  return std::move(launch).Download();
}

absl::Status CheckResponseSize(u64 bytes, u64 most_bytes) {
  if (bytes <= most_bytes) return absl::OkStatus();
  return Exhausted(
      "the response needs %s but the limit is %s; use a stream, or raise --max-message-size",
      FormatBytes(bytes), FormatBytes(most_bytes));
}

}  // namespace lookback
