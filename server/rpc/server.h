#pragma once

#include <absl/status/statusor.h>

#include <algorithm>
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
    std::string shared_memory;  // a socket's path, or empty

    // The most that one response of a stream takes. gRPC's clients accept 4 MiB by default.
    u64 piece_bytes() const { return std::min<u64>(max_message_bytes, 4 << 20); }
    // The most host memory that one call holds: a message, and the pieces that a stream has under
    // way beside it.
    u64 place_bytes() const { return max_message_bytes + 8 * piece_bytes(); }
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
