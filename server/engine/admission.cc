#include "server/engine/admission.h"

#include <algorithm>
#include <utility>

#include "server/status.h"

namespace lookback {

absl::Status Admission::Submit(const void* owner, std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (admitted_ >= most_running_ + most_waiting_) {
    return Exhausted("the queue is full: %d calls are running and %d are waiting; try again later",
                     most_running_, most_waiting_);
  }
  queue_.push_back({owner, std::move(work)});
  if (threads_.size() < std::min(++admitted_, most_running_)) {
    threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
  }
  submitted_.notify_one();
  return absl::OkStatus();
}

bool Admission::Withdraw(const void* owner) {
  const std::lock_guard lock(mutex_);
  const u64 removed = queue_.remove_if([&](const Entry& entry) { return entry.owner == owner; });
  admitted_ -= removed;
  return removed != 0;
}

u64 Admission::waiting() const {
  const std::lock_guard lock(mutex_);
  return admitted_ - std::min(admitted_, most_running_);
}

void Admission::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (submitted_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    const std::function<void()> work = std::move(queue_.front().work);
    queue_.pop_front();
    lock.unlock();
    work();
    lock.lock();
    --admitted_;
  }
}

}  // namespace lookback
