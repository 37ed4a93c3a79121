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
  std::latch started(1), released(1), finished(1);
  int owners[3] = {};
  Admission admission(1, 1);
  ASSERT_TRUE(admission.Submit(&owners[0], [&] { started.count_down(), released.wait(); }).ok());
  started.wait();
  EXPECT_TRUE(admission.Submit(&owners[1], [] { ADD_FAILURE(); }).ok());
  EXPECT_EQ(admission.waiting(), 1);
  EXPECT_TRUE(absl::IsResourceExhausted(admission.Submit(&owners[2], [] { ADD_FAILURE(); })));
  EXPECT_FALSE(admission.Withdraw(&owners[0]));
  EXPECT_TRUE(admission.Withdraw(&owners[1]));
  EXPECT_TRUE(admission.Submit(&owners[2], [&] { finished.count_down(); }).ok());
  released.count_down();
  finished.wait();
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
