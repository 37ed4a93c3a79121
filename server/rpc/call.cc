#include "server/rpc/call.h"

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <string>
#include <utility>

#include "server/status.h"

namespace lookback {
namespace {

absl::Status Cancelled() { return absl::CancelledError("the call was cancelled"); }

}  // namespace

Call::Call(grpc::CallbackServerContext* context, std::chrono::nanoseconds idle_timeout,
           std::function<void(Call&)> on_cancel)
    : context_(context), idle_timeout_(idle_timeout), on_cancel_(std::move(on_cancel)) {}

// The client is idle only if neither direction moves.
template <class Ready>
absl::Status Call::Await(std::unique_lock<std::mutex>& lock, Ready ready) {
  const Clock::time_point start = Clock::now();
  while (failure_.ok() && !ready()) {
    const Clock::time_point deadline = std::max(start, last_progress_) + idle_timeout_;
    if (Clock::now() < deadline) {
      changed_.wait_until(lock, deadline);
      continue;
    }
    const std::string time = absl::FormatDuration(absl::FromChrono(idle_timeout_));
    failure_ = absl::DeadlineExceededError(
        writing_
            ? absl::StrCat("the client has read no response for ", time, "; read while you write")
            : absl::StrCat("the client has sent nothing for ", time));
    changed_.notify_all();
  }
  return failure_;
}

// gRPC may run the reaction at once, on this thread.
void Call::BeginRead(std::unique_lock<std::mutex>& lock) {
  reading_ = Reading::kStarted;
  lock.unlock();
  StartRead(&in_);
  lock.lock();
}

absl::StatusOr<std::optional<grpc::ByteBuffer>> Call::Read(bool more) {
  std::unique_lock lock(mutex_);
  if (reading_ == Reading::kIdle) BeginRead(lock);
  LOOKBACK_TRY(Await(lock, [&] { return reading_ != Reading::kStarted; }));
  if (reading_ == Reading::kClosed) return std::optional<grpc::ByteBuffer>();
  std::optional<grpc::ByteBuffer> message(std::in_place);
  message->Swap(&in_);
  reading_ = Reading::kIdle;
  if (more) BeginRead(lock);
  return message;
}

absl::Status Call::Write(grpc::ByteBuffer message) {
  std::unique_lock lock(mutex_);
  LOOKBACK_TRY(Await(lock, [&] { return !writing_; }));
  writing_ = true;
  out_.Swap(&message);
  lock.unlock();
  StartWrite(&out_);
  return absl::OkStatus();
}

absl::Status Call::Flush() {
  std::unique_lock lock(mutex_);
  return Await(lock, [&] { return !writing_; });
}

void Call::Fail(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  failure_.Update(status);
  changed_.notify_all();
}

void Call::End(const absl::Status& status) {
  const std::string message(status.message());
  std::unique_lock lock(mutex_);
  const bool blocked = writing_;
  lock.unlock();
  // Finish would wait behind the write, so a client that has stopped reading would never hear.
  if (blocked && !status.ok()) {
    grpc_call_cancel_with_status(context_->c_call(), static_cast<grpc_status_code>(status.code()),
                                 message.c_str(), nullptr);
  }
  Finish({static_cast<grpc::StatusCode>(status.code()), message});
}

void Call::OnReadDone(bool ok) {
  // A read that a cancellation ends must not pass for the end of the rows.
  if (!ok && context_->IsCancelled()) Fail(Cancelled());
  const std::lock_guard lock(mutex_);
  reading_ = ok ? Reading::kArrived : Reading::kClosed;
  last_progress_ = Clock::now();
  changed_.notify_all();
}

void Call::OnWriteDone(bool ok) {
  if (!ok) Fail(Cancelled());
  const std::lock_guard lock(mutex_);
  writing_ = false;
  out_.Clear();
  last_progress_ = Clock::now();
  changed_.notify_all();
}

void Call::OnCancel() {
  Fail(Cancelled());
  stop_.request_stop();
  on_cancel_(*this);
}

}  // namespace lookback
