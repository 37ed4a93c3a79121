#include "server/engine/admission.h"

#include <algorithm>
#include <utility>

#include "server/status.h"

namespace lookback {

void Admission::Submit(Call call) {
  std::unique_lock lock(mutex_);
  const void* const owner = call.owner;
  waiting_.push_back(std::move(call));
  StartWhatFits();
  if (!starting_.empty() && starting_.back().owner == owner) starting_.back().head_start();
  if (waiting_.size() <= options_.most_waiting) return;
  const auto done = std::move(waiting_.back().done);
  waiting_.pop_back();
  const absl::Status full =
      Exhausted("the queue is full: %d calls are running and %d are waiting; try again later",
                running_, waiting_.size());
  lock.unlock();
  done(full);
}

void Admission::Withdraw(const void* owner) {
  std::unique_lock lock(mutex_);
  const auto call = std::ranges::find(waiting_, owner, &Call::owner);
  if (call == waiting_.end()) return;
  const auto done = std::move(call->done);
  waiting_.erase(call);
  lock.unlock();
  done(absl::CancelledError());
}

absl::StatusOr<std::shared_ptr<void>> Admission::Reserve(u64 bytes, const char* what) {
  std::unique_lock lock(mutex_);
  const u64 most = std::min(options_.bytes / 2, options_.bytes - options_.place_bytes);
  if (bytes > most - reserved_) {
    return Exhausted("%s needs %s of host memory but %s of %s is left; raise --host-memory", what,
                     FormatBytes(bytes), FormatBytes(most - reserved_), FormatBytes(most));
  }
  reserved_ += bytes;
  const bool fits =
      ended_.wait_for(lock, std::chrono::seconds(1), [&] { return running_ <= Places(); });
  lock.unlock();
  std::shared_ptr<void> reservation(this, [this, bytes](void*) {
    const std::lock_guard guard(mutex_);
    reserved_ -= bytes;
    StartWhatFits();
  });
  if (fits) return reservation;
  return Exhausted("%s needs %s of host memory, which running calls hold; try again later", what,
                   FormatBytes(bytes));
}

u64 Admission::waiting() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

void Admission::StartWhatFits() {
  const u64 most_streams = Places() == 1 ? 1 : Places() - CeilDiv(Places(), 4);
  for (auto next = waiting_.begin(); next != waiting_.end() && running_ < Places();) {
    const auto call = next++;
    if (call->is_stream && streams_ >= most_streams) continue;
    streams_ += call->is_stream ? 1 : 0;
    starting_.splice(starting_.end(), waiting_, call);
    if (++running_ > threads_.size())
      threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
    started_.notify_one();
  }
}

void Admission::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (started_.wait(lock, stop, [&] { return !starting_.empty(); })) {
    const Call call = std::move(starting_.front());
    starting_.pop_front();
    lock.unlock();
    const absl::Status status = call.work();
    lock.lock();
    --running_;
    streams_ -= call.is_stream ? 1 : 0;
    StartWhatFits();
    ended_.notify_all();
    lock.unlock();
    call.done(status);
    lock.lock();
  }
}

}  // namespace lookback
