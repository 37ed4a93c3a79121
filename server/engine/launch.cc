#include "server/engine/launch.h"

#include <algorithm>
#include <utility>

namespace lookback {

u64 Launch::Measure(const Operation& operation, const Chunk& chunk) {
  Frame frame(chunk);
  operation.Lay(frame);
  return frame.bytes();
}

absl::StatusOr<Launch> Launch::Compute(Scheduler& scheduler, Operation& operation,
                                       const Chunk& chunk, bool keep, const std::stop_token& stop) {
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
  u8* const small = keep ? nullptr : executor.SmallFrame(bytes);
  Frame frame(chunk, small != nullptr ? small : launch.grant_->memory());
  const Job job = operation.Lay(frame);
  LOOKBACK_ASSIGN(result.cost.uploaded_bytes, frame.Upload(executor));
  result.cost.upload = stopwatch.Lap();

  LOOKBACK_TRY(executor.Run(job));
  result.columns = operation.Outputs();
  result.rows_done = chunk.position + chunk.rows();
  LOOKBACK_ASSIGN(launch.pending_, operation.Collect(chunk, job, executor, result));
  LOOKBACK_TRY(executor.Wait());
  result.cost.compute = stopwatch.Lap();
  return launch;
}

u64 Launch::result_bytes() const {
  u64 bytes = 0;
  for (size_t i = 0; i < pending_.size(); ++i) {
    bytes += pending_[i].rows * Width(result_.columns[i].type);
  }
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

Result Launch::Keep(const Table& inputs) && {
  const auto grant = std::move(grant_);
  for (size_t i = 0; i < pending_.size(); ++i) {
    Column& column = result_.columns[i];
    const OutputView& view = pending_[i].view;
    column.rows = pending_[i].rows;
    column.resident_data =
        grant->Keep(view.data, column.rows * Width(column.type), /*is_borrowed=*/true);
    if (view.validity == nullptr) continue;
    // A scan's output has the nulls of its input.
    const auto shared = std::ranges::find_if(inputs, [&](const Column& input) {
      return input.IsResident() && ViewOf(input).validity == view.validity;
    });
    column.resident_validity =
        shared != inputs.end()
            ? shared->resident_validity
            : grant->Keep(view.validity, BitmapBytes(column.rows), /*is_borrowed=*/true);
  }
  return std::move(result_);
}

absl::StatusOr<Result> RunWhole(Scheduler& scheduler, Operation& operation, Table table,
                                const WholeOptions& options) {
  Reader reader(scheduler, options.stop);
  LOOKBACK_ASSIGN(const u64 rows, operation.Check(table, reader));
  const Chunk chunk{.replay = table, .table = table, .fresh = rows};
  LOOKBACK_ASSIGN(Launch launch,
                  Launch::Compute(scheduler, operation, chunk, options.keep, options.stop));
  launch.AddCost(reader.TakeCost());
  if (options.keep) return std::move(launch).Keep(table);
  LOOKBACK_TRY(CheckResponseSize(launch.result_bytes(), options.most_bytes));
  // The request and the response are never both in host memory.
  for (Column& column : table) column.data.Clear();
  return std::move(launch).Download();
}

absl::Status CheckResponseSize(u64 bytes, u64 most_bytes) {
  if (bytes <= most_bytes) return absl::OkStatus();
  return Exhausted(
      "the response needs %s but the limit is %s; use a stream or keep, or raise "
      "--max-message-size",
      FormatBytes(bytes), FormatBytes(most_bytes));
}

}  // namespace lookback
