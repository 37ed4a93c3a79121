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

Call::Call(grpc::CallbackServerContext* context, Options options)
    : context_(context), options_(std::move(options)) {}

// The client is idle only if neither direction moves.
template <class Ready>
absl::Status Call::Await(std::unique_lock<std::mutex>& lock, Ready ready) {
  const Clock::time_point start = Clock::now();
  while (failure_.ok() && !ready()) {
    const Clock::time_point deadline = std::max(start, last_progress_) + options_.idle_timeout;
    if (Clock::now() < deadline) {
      changed_.wait_until(lock, deadline);
      continue;
    }
    const std::string time = absl::FormatDuration(absl::FromChrono(options_.idle_timeout));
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

void Call::ReadAhead() {
  std::unique_lock lock(mutex_);
  BeginRead(lock);
}

absl::StatusOr<std::optional<grpc::ByteBuffer>> Call::Read(bool more) {
  std::unique_lock lock(mutex_);
  if (reading_ == Reading::kIdle) BeginRead(lock);
  LOOKBACK_TRY(Await(lock, [&] { return reading_ != Reading::kStarted; }));
  if (reading_ == Reading::kClosed) return std::optional<grpc::ByteBuffer>();
  std::optional<grpc::ByteBuffer> message(std::in_place);
  message->Swap(&in_);
  reading_ = Reading::kIdle;
  if (more && message->Length() <= options_.piece_bytes) BeginRead(lock);
  return message;
}

absl::Status Call::Write(grpc::ByteBuffer message, std::function<void()> on_lost) {
  constexpr u64 kSmall = 16 << 10;
  std::unique_lock lock(mutex_);
  LOOKBACK_TRY(Await(lock, [&] { return !writing_; }));
  out_.Swap(&message);
  on_lost_ = std::move(on_lost);
  // One write to the socket instead of two. It outlasts the call's place, so it must be small.
  sends_with_status_ = options_.has_one_response && out_.Length() <= kSmall;
  if (sends_with_status_) return absl::OkStatus();
  if (out_.Length() > options_.piece_bytes) out_memory_ = options_.backstop.Hold(out_.Length());
  writing_ = true;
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
  failed_ = !status.ok();
  lock.unlock();
  if (status.ok() && sends_with_status_) return StartWriteAndFinish(&out_, {}, grpc::Status::OK);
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
  out_memory_.reset();
  last_progress_ = Clock::now();
  changed_.notify_all();
}

void Call::OnDone() {
  if (on_lost_ && (failed_ || context_->IsCancelled())) on_lost_();
  delete this;
}

void Call::OnCancel() {
  Fail(Cancelled());
  stop_.request_stop();
  options_.on_cancel(*this);
}

}  // namespace lookback
