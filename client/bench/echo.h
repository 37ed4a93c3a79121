#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace lookback::bench {

// Starts a process that sends each scan's input straight back, through generated protobuf code and
// a tuned transport, and gives its loopback address. It ends with this one. It must be started
// before this process uses gRPC or has threads.
absl::StatusOr<std::string> StartEcho();

}  // namespace lookback::bench
