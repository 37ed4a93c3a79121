#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/grpcpp.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

namespace lookback {

// One call of any method, as raw messages, with blocking reads and writes for the thread that
// serves it. Nothing is read before the first Read. One thread may read while another writes.
class Call final : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  using Clock = std::chrono::steady_clock;

  // `on_cancel` runs on one of gRPC's threads, and must not block.
  Call(grpc::CallbackServerContext* context, std::chrono::nanoseconds idle_timeout,
       std::function<void(Call&)> on_cancel);

  // Nothing, once the client has closed its side. With `more`, starts on the next message.
  absl::StatusOr<std::optional<grpc::ByteBuffer>> Read(bool more);
  // Waits for the previous write, and starts this one.
  absl::Status Write(grpc::ByteBuffer message);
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
  void OnDone() override { delete this; }

  template <class Ready>
  absl::Status Await(std::unique_lock<std::mutex>& lock, Ready ready);
  void BeginRead(std::unique_lock<std::mutex>& lock);

  grpc::CallbackServerContext* context_;
  std::chrono::nanoseconds idle_timeout_;
  std::function<void(Call&)> on_cancel_;
  std::stop_source stop_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Reading reading_ = Reading::kIdle;
  bool writing_ = false;
  Clock::time_point last_progress_;
  absl::Status failure_;
  grpc::ByteBuffer in_, out_;
};

}  // namespace lookback
