// What each method does with an admitted call. Handlers only translate: the engine does the work.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <string_view>

#include "server/engine/scheduler.h"
#include "server/metrics/metrics.h"
#include "server/rpc/call.h"

namespace lookback {

struct Serving {
  Call& call;
  Scheduler& scheduler;
  Metrics::Method& metrics;
  u64 max_message_bytes;
  const std::string& server_id;
};

using Handler = absl::Status (*)(const Serving&);

// Null for a method that is not built.
Handler FindHandler(std::string_view method);

}  // namespace lookback
