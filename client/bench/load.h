// Sends workloads to a server, and checks every byte that comes back.
#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/grpcpp.h>

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/bench/workload.h"

namespace lookback::bench {

using Clock = std::chrono::steady_clock;

struct Target {
  std::string address;
  std::shared_ptr<grpc::ChannelCredentials> credentials;  // absent for plain text
  std::string tls_name;
  std::string token;

  // A connection of its own.
  std::shared_ptr<grpc::Channel> Connect() const;
  std::unique_ptr<grpc::ClientContext> NewCall() const;
};

struct Tally {
  static constexpr std::array kStages = {"queue", "upload", "compute", "download"};

  std::vector<double> latencies;  // of each request answered, in seconds
  std::array<double, kStages.size()> stage_seconds{};
  size_t refused = 0;  // calls, with RESOURCE_EXHAUSTED
  double seconds = 0;

  void Answered(Clock::time_point sent);
  void Add(const v1::Stats& stats);
  // A refusal is counted. Any other failure is returned.
  absl::Status Note(const grpc::Status& status);
};

// One client. Both fail with DATA_LOSS if a result is wrong.
class Caller {
 public:
  explicit Caller(const Target& target) : target_(target), channel_(target.Connect()) {}

  absl::Status Unary(const Workload& workload, Tally& tally) const;
  // Sends until `end`, and at least once. With `abandon`, it then cancels the call.
  absl::Status Stream(const Workload& workload, Clock::time_point end, bool abandon,
                      Tally& tally) const;

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

 private:
  const Target& target_;
  std::shared_ptr<grpc::Channel> channel_;
};

// Runs `work` on so many threads, and adds up their tallies.
absl::StatusOr<Tally> InParallel(int threads, const std::function<absl::Status(int, Tally&)>& work);

}  // namespace lookback::bench
