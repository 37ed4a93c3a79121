#include "connection.h"

#include <grpcpp/create_channel.h>

#include <algorithm>
#include <random>
#include <thread>
#include <utility>

namespace lookback::client {
namespace {

std::unique_ptr<Stub> Connect(const std::string& address, const Client::Options& options) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);  // the server has its own limit
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // With gRPC 1.51's own retries, a read can hang after its call is cancelled.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return v1::LookbackService::NewStub(grpc::CreateCustomChannel(
      address, options.credentials ? options.credentials : grpc::InsecureChannelCredentials(),
      arguments));
}

void BackOff(int failures) {
  const int milliseconds = std::min(100 << std::min(failures, 6), 5000);
  std::random_device random;
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds) *
                              std::uniform_real_distribution(0.8, 1.2)(random));
}

}  // namespace

Connection::Connection(const std::string& address, Client::Options options)
    : options_(std::move(options)), stub_(Connect(address, options_)) {}

absl::Status Connection::Call(bool repeatable, const Attempt& attempt) {
  // gRPC aborts the process on such a header.
  if (std::ranges::any_of(options_.token, [](char c) { return c < ' ' || c > '~'; })) {
    return absl::InvalidArgumentError("the token has a line break or a character outside ASCII");
  }
  for (int failures = 0;; BackOff(failures++)) {
    grpc::ClientContext context;
    if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
    if (options_.timeout)
      context.set_deadline(std::chrono::system_clock::now() + *options_.timeout);
    const grpc::Status status = attempt(*stub_, context);
    if (status.error_code() != grpc::UNAVAILABLE || !repeatable || failures >= options_.retries) {
      return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
    }
  }
}

}  // namespace lookback::client
