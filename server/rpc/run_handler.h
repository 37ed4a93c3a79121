#pragma once

#include "server/rpc/serving.h"

namespace lookback {

// A chain of steps, each run as a unary call whose results stay on the device.
absl::Status ServeRun(Serving& serving);

}  // namespace lookback
