#include <cstdlib>
#include <iostream>

#include "tests/conformance/fixture.h"

namespace lookback::testing {
namespace {

// Launches on a null column, which poisons the CUDA context for the rest of the process.
void PoisonAndExit() {
  const Backend backend = *CreateBackend("cuda", 1 << 20);
  Executor& executor = *backend.executors[0];
  absl::Status status = executor.Run(ScanJob{.rows = 1000});
  status.Update(executor.Wait());
  std::cerr << status;
  std::_Exit(*backend.lost ? 0 : 1);
}

TEST(LostDeviceDeathTest, APoisonedContextIsUnavailableAndMarksTheDeviceLost) {
  if (SchedulerOf("cuda") == nullptr) GTEST_SKIP() << "needs a GPU";
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(PoisonAndExit(), ::testing::ExitedWithCode(0), "UNAVAILABLE: the device is lost");
}

}  // namespace
}  // namespace lookback::testing
