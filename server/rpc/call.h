#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/grpcpp.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

#include "server/rpc/backstop.h"

namespace lookback {

// One call of any method, as raw messages, with blocking reads and writes for the thread that
// serves it. Nothing is read before the first Read. One thread may read while another writes.
class Call final : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    std::chrono::nanoseconds idle_timeout;
    u64 piece_bytes;  // a larger message is never read, or written, beside another
    bool has_one_response;
    Backstop& backstop;
    std::function<void(Call&)> on_cancel;  // runs on one of gRPC's threads, and must not block
  };

  Call(grpc::CallbackServerContext* context, Options options);

  // Starts on the first message before Read asks for it.
  void ReadAhead();
  // Nothing, once the client has closed its side. With `more`, may start on the next message.
  absl::StatusOr<std::optional<grpc::ByteBuffer>> Read(bool more);
  // Waits for the previous write, and starts this one. If it succeeds, and the call later ends
  // without the client's hearing OK, `on_lost` runs on one of gRPC's threads.
  absl::Status Write(grpc::ByteBuffer message, std::function<void()> on_lost);
  // Waits for the last write.
  absl::Status Flush();
  // Makes every read and write fail from now on, unless something else already has.
  void Fail(const absl::Status& status);

  // Must be called once, and last: the call then deletes itself.
  void End(const absl::Status& status);

  std::stop_token stop_token() const { return stop_.get_token(); }

 private:
  enum class Reading { kIdle, kStarted, kArrived, kClosed };

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

  template <class Ready>
  absl::Status Await(std::unique_lock<std::mutex>& lock, Ready ready);
  void BeginRead(std::unique_lock<std::mutex>& lock);

  grpc::CallbackServerContext* context_;
  const Options options_;
  std::stop_source stop_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Reading reading_ = Reading::kIdle;
  bool writing_ = false;
  Clock::time_point last_progress_;
  absl::Status failure_;
  grpc::ByteBuffer in_, out_;
  bool sends_with_status_ = false;  // out_ waits for End
  std::shared_ptr<void> out_memory_;
  bool failed_ = false;
  std::function<void()> on_lost_;
};

}  // namespace lookback
