#include "server/engine/scheduler.h"

#include <utility>

namespace lookback {

Scheduler::Scheduler(Backend backend) : backend_(std::move(backend)), pool_(backend_.memory_bytes) {
  for (const auto& executor : backend_.executors) idle_.push_back(executor.get());
}

absl::StatusOr<std::unique_ptr<Scheduler::Grant>> Scheduler::Acquire(u64 bytes,
                                                                     const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto place = line_.insert(line_.end(), bytes);
  std::optional<Pool::Range> range;
  changed_.wait(lock, stop, [&] {
    if (place == line_.begin() && !idle_.empty() && !stop.stop_requested())
      range = pool_.Reserve(bytes);
    return range.has_value();
  });
  line_.erase(place);
  changed_.notify_all();
  if (!range) return absl::CancelledError("the call was cancelled");
  Executor& executor = *idle_.back();
  idle_.pop_back();
  return std::make_unique<Grant>(*this, executor, *range);
}

Scheduler::Grant::~Grant() {
  // After a failure, work may still be under way in this memory.
  executor_.Wait().IgnoreError();
  const std::lock_guard lock(scheduler_.mutex_);
  scheduler_.pool_.Release(range_);
  scheduler_.idle_.push_back(&executor_);
  scheduler_.changed_.notify_all();
}

u64 Scheduler::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return pool_.used();
}

u64 Scheduler::waiting() const {
  const std::lock_guard lock(mutex_);
  return line_.size();
}

}  // namespace lookback
