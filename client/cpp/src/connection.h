// Makes a client's calls: their replica, token, deadline and retries. Thread-safe.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "lookback/client.h"
#include "lookback/v1/service.grpc.pb.h"

namespace lookback::client {

using Stub = v1::LookbackService::Stub;

// What a call has to do with resident columns.
enum class State { kNone, kUses, kKeeps };

class Connection {
 public:
  using Attempt = std::function<grpc::Status(Stub&, grpc::ClientContext&)>;

  Connection(std::string address, Client::Options options);

  const Client::Options& options() const { return options_; }
  // A call without state goes to any replica, and the others all go to one.
  absl::Status CallOnce(State state, const Attempt& attempt);
  // Repeats it while the server is unavailable, unless it keeps columns.
  absl::Status Call(State state, const Attempt& attempt);

 private:
  std::shared_ptr<Stub> Home();
  std::shared_ptr<grpc::Channel> Pin() const;

  const std::string address_;
  const Client::Options options_;
  const std::shared_ptr<grpc::Channel> any_;
  const std::shared_ptr<Stub> any_stub_;
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> pinned_;
  std::shared_ptr<Stub> home_stub_;
  std::atomic<bool> home_in_doubt_ = true;
};

}  // namespace lookback::client
