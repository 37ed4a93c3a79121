#include <gtest/gtest.h>

#include <future>
#include <latch>
#include <thread>

#include "server/cpu/cpu_backend.h"
#include "server/engine/admission.h"
#include "server/engine/scheduler.h"

namespace lookback {
namespace {

TEST(AdmissionTest, QueuesThenRefusesAndNeverRunsWhatWasWithdrawn) {
  std::latch started(1), released(1);
  std::promise<absl::Status> ends[4];
  Admission admission(1, 1);
  const auto submit = [&](int i, const Admission::Work& work) {
    admission.Submit(&ends[i], work,
                     [&ends, i](const absl::Status& status) { ends[i].set_value(status); });
  };
  submit(0, [&] {
    started.count_down();
    released.wait();
    return absl::OkStatus();
  });
  started.wait();
  submit(1, absl::OkStatus);
  EXPECT_EQ(admission.waiting(), 1);
  submit(2, absl::OkStatus);
  EXPECT_TRUE(absl::IsResourceExhausted(ends[2].get_future().get()));
  admission.Withdraw(&ends[0]);
  admission.Withdraw(&ends[1]);
  EXPECT_TRUE(absl::IsCancelled(ends[1].get_future().get()));
  submit(3, absl::OkStatus);
  released.count_down();
  EXPECT_TRUE(ends[0].get_future().get().ok());
  EXPECT_TRUE(ends[3].get_future().get().ok());
}

class SchedulerTest : public ::testing::Test {
 protected:
  // Returns once the request is in line.
  auto Wait(u64 bytes, const std::stop_token& stop = {}) {
    const u64 before = scheduler_.waiting();
    auto grant = std::async(std::launch::async,
                            [this, bytes, stop] { return scheduler_.Acquire(bytes, stop); });
    while (scheduler_.waiting() == before) std::this_thread::yield();
    return grant;
  }

  Scheduler scheduler_{*CreateCpuBackend(4096)};
};

TEST_F(SchedulerTest, ASmallRequestDoesNotOvertakeALargeOne) {
  auto held = *scheduler_.Acquire(2048, {});
  auto large = Wait(4096);
  auto small = Wait(256);
  held.reset();
  held = *large.get();
  EXPECT_EQ(scheduler_.used_bytes(), 4096);
  held.reset();
  held = *small.get();
  EXPECT_EQ(scheduler_.used_bytes(), 256);
}

TEST_F(SchedulerTest, ACancelledRequestLeavesTheLine) {
  const auto held = *scheduler_.Acquire(2048, {});
  std::stop_source stop;
  auto large = Wait(4096, stop.get_token());
  auto small = Wait(256);
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(large.get().status()));
  EXPECT_TRUE(small.get().ok());
}

}  // namespace
}  // namespace lookback
