// Makes a client's calls: their channel, token, deadline and retries. Thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lookback/client.h"
#include "lookback/v1/service.grpc.pb.h"

namespace lookback::client {

using Stub = v1::LookbackService::Stub;

class Connection {
 public:
  using Attempt = std::function<grpc::Status(Stub&, grpc::ClientContext&)>;

  Connection(const std::string& address, Client::Options options);

  const Client::Options& options() const { return options_; }
  absl::Status Call(bool repeatable, const Attempt& attempt);

 private:
  const Client::Options options_;
  const std::unique_ptr<Stub> stub_;
};

}  // namespace lookback::client
