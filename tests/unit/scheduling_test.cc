#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "server/cpu/cpu_backend.h"
#include "server/engine/admission.h"
#include "server/engine/scheduler.h"

namespace lookback {
namespace {

// Its calls run until they are let go.
class AdmissionTest : public ::testing::Test {
 protected:
  void Submit(int i, bool is_stream) {
    admission_.Submit({&ends_[i], is_stream, [] {},
                       [this, i] {
                         releases_[i].get_future().wait();
                         return absl::OkStatus();
                       },
                       [this, i](const absl::Status& status) { ends_[i].set_value(status); }});
  }

  absl::Status End(int i) { return ends_[i].get_future().get(); }
  bool Finishes(int i) {
    releases_[i].set_value();
    return End(i).ok();
  }

  std::promise<void> releases_[8];
  std::promise<absl::Status> ends_[8];
  Admission admission_{{.bytes = 400, .place_bytes = 100, .most_waiting = 1}};
};

TEST_F(AdmissionTest, QueuesThenRefusesAndNeverRunsWhatWasWithdrawn) {
  for (int i = 0; i < 6; ++i) Submit(i, /*is_stream=*/false);
  EXPECT_EQ(admission_.waiting(), 1);
  EXPECT_TRUE(absl::IsResourceExhausted(End(5)));
  admission_.Withdraw(&ends_[0]);
  admission_.Withdraw(&ends_[4]);
  EXPECT_TRUE(absl::IsCancelled(End(4)));
  Submit(6, /*is_stream=*/false);
  for (const int i : {0, 6, 1, 2, 3}) EXPECT_TRUE(Finishes(i));
}

TEST_F(AdmissionTest, AUnaryCallRunsWhileStreamsFillTheirPlacesAndTheQueue) {
  for (int i = 0; i < 4; ++i) Submit(i, /*is_stream=*/true);
  EXPECT_EQ(admission_.waiting(), 1);
  Submit(4, /*is_stream=*/false);
  for (const int i : {4, 0, 3, 1, 2}) EXPECT_TRUE(Finishes(i));
}

TEST_F(AdmissionTest, AReservationTakesPlacesUntilItEnds) {
  auto reservation = *admission_.Reserve(150, "it");
  EXPECT_TRUE(absl::IsResourceExhausted(admission_.Reserve(51, "it").status()));
  for (int i = 0; i < 3; ++i) Submit(i, /*is_stream=*/false);
  EXPECT_EQ(admission_.waiting(), 1);
  reservation.reset();
  EXPECT_EQ(admission_.waiting(), 0);
  EXPECT_TRUE(absl::IsResourceExhausted(admission_.Reserve(150, "it").status()));
  for (const int i : {2, 1, 0}) EXPECT_TRUE(Finishes(i));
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
