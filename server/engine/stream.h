#pragma once

#include <absl/status/status.h>

#include <functional>
#include <future>
#include <stop_token>

#include "server/engine/launch.h"
#include "server/engine/operation.h"
#include "server/engine/scheduler.h"

namespace lookback {

// Runs an operation on rows that come in pieces, and gives the bits of one unary call. While one
// chunk is uploaded and computed, those before it are downloaded and sent. Between chunks a stream
// holds host memory only. Not thread-safe.
class Stream {
 public:
  struct Options {
    u64 most_rows;  // in one result
    // Gets each result, in order, on another thread. It may block.
    std::function<absl::Status(Result)> send;
    // Told at once of a failure on another thread, which the next Push or Close returns too.
    std::function<void(const absl::Status&)> on_failure;
    std::stop_token stop;
  };

  // `first` is the table for which the operation was planned. Push it too.
  Stream(Scheduler& scheduler, Operation& operation, const Table& first, Options options);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // Takes the next rows of each column, in host memory, and causes at least one result.
  absl::Status Push(const Table& table);
  // Returns when all results have been sent.
  absl::Status Close();

  // Has the columns and types that every table must have.
  const Table& shape() const { return replay_; }
  // The most host memory that it holds between messages.
  u64 ReplayBytes() const;

 private:
  Chunk Cut(const Table& table, u64 first, u64 left) const;
  void KeepForReplay(const Chunk& chunk);
  absl::Status Deliver(Launch launch, const std::shared_future<absl::Status>& previous);

  Scheduler& scheduler_;
  Operation& operation_;
  Options options_;
  Table replay_;
  u64 replayed_ = 0;
  u64 position_ = 0;  // of the first replayed row
  // The deliveries of the last two chunks.
  std::shared_future<absl::Status> older_, newer_;
};

}  // namespace lookback
