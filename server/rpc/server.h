#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <memory>
#include <string>

#include "server/backend.h"

namespace lookback {

class Metrics;

// LookbackService on one back end, with gRPC health and reflection. Thread-safe.
class Server {
 public:
  struct Options {
    std::string listen = "127.0.0.1:50051";
    u64 max_message_bytes = u64{64} << 20;
    u64 host_memory_bytes = u64{2} << 30;
    u64 max_queue = 256;
    std::chrono::nanoseconds idle_timeout = std::chrono::seconds(60);
    std::chrono::nanoseconds default_lease = std::chrono::minutes(10);
    std::chrono::nanoseconds max_lease = std::chrono::hours(24);
  };

  static absl::StatusOr<std::unique_ptr<Server>> Create(const Options& options, Backend backend);
  virtual ~Server() = default;

  // With the port that was chosen, if `listen` left it at 0.
  virtual const std::string& address() const = 0;
  virtual Metrics& metrics() = 0;

  // Refuses new calls, lets running ones finish, and cancels those left after `timeout`.
  virtual void Drain(std::chrono::nanoseconds timeout) = 0;
};

}  // namespace lookback
