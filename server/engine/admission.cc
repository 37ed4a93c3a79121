#include "server/engine/admission.h"

#include <algorithm>
#include <utility>

#include "server/status.h"

namespace lookback {

void Admission::Submit(const void* owner, Work work, Done done) {
  std::unique_lock lock(mutex_);
  if (admitted_ >= most_running_ + most_waiting_) {
    lock.unlock();
    return done(
        Exhausted("the queue is full: %d calls are running and %d are waiting; try again later",
                  most_running_, most_waiting_));
  }
  queue_.push_back({owner, std::move(work), std::move(done)});
  if (threads_.size() < std::min(++admitted_, most_running_)) {
    threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
  }
  submitted_.notify_one();
}

void Admission::Withdraw(const void* owner) {
  std::unique_lock lock(mutex_);
  const auto entry = std::ranges::find(queue_, owner, &Entry::owner);
  if (entry == queue_.end()) return;
  const Done done = std::move(entry->done);
  queue_.erase(entry);
  --admitted_;
  lock.unlock();
  done(absl::CancelledError());
}

u64 Admission::waiting() const {
  const std::lock_guard lock(mutex_);
  return admitted_ - std::min(admitted_, most_running_);
}

void Admission::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (submitted_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    const Entry entry = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    const absl::Status status = entry.work();
    lock.lock();
    --admitted_;
    lock.unlock();
    entry.done(status);
    lock.lock();
  }
}

}  // namespace lookback
