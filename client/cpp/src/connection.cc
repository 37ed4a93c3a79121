#include "connection.h"

#include <google/protobuf/empty.pb.h>
#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <optional>
#include <random>
#include <regex>
#include <thread>
#include <utility>

namespace lookback::client {
namespace {

std::shared_ptr<grpc::Channel> Connect(const std::string& address, const Client::Options& options,
                                       grpc::ChannelArguments arguments = {}) {
  arguments.SetMaxReceiveMessageSize(-1);  // the server has its own limit
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // With gRPC 1.51's own retries, a read can hang after its call is cancelled.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return grpc::CreateCustomChannel(
      address, options.credentials ? options.credentials : grpc::InsecureChannelCredentials(),
      arguments);
}

grpc::ChannelArguments RoundRobin() {
  grpc::ChannelArguments arguments;
  arguments.SetLoadBalancingPolicyName("round_robin");
  return arguments;
}

// The address of a replica that is serving, if there is one. gRPC's health service needs no token
// and never waits in the queue. Its messages have the layout of these two.
std::optional<std::string> ServingPeer(const std::shared_ptr<grpc::Channel>& channel) {
  constexpr uint32_t kServing = 1;
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(5));
  grpc::TemplatedGenericStub<google::protobuf::Empty, google::protobuf::UInt32Value> stub(channel);
  grpc::CompletionQueue queue;
  google::protobuf::UInt32Value health;
  grpc::Status status;
  const auto call = stub.PrepareUnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &queue);
  call->StartCall();
  call->Finish(&health, &status, &queue);
  void* tag = nullptr;
  bool ok = false;
  if (!queue.Next(&tag, &ok) || !status.ok() || health.value() != kServing) return std::nullopt;
  return context.peer();
}

void BackOff(int failures) {
  const int milliseconds = std::min(100 << std::min(failures, 6), 5000);
  std::random_device random;
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds) *
                              std::uniform_real_distribution(0.8, 1.2)(random));
}

}  // namespace

Connection::Connection(std::string address, Client::Options options)
    : address_(std::move(address)),
      options_(std::move(options)),
      any_(Connect(address_, options_, RoundRobin())),
      any_stub_(v1::LookbackService::NewStub(any_)) {}

absl::Status Connection::CallOnce(State state, const Attempt& attempt) {
  // gRPC aborts the process on such a header.
  if (std::ranges::any_of(options_.token, [](char c) { return c < ' ' || c > '~'; })) {
    return absl::InvalidArgumentError("the token has a line break or a character outside ASCII");
  }
  const std::shared_ptr<Stub> stub = state == State::kNone ? any_stub_ : Home();
  grpc::ClientContext context;
  if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
  if (options_.timeout) context.set_deadline(std::chrono::system_clock::now() + *options_.timeout);
  const grpc::Status status = attempt(*stub, context);
  if (state != State::kNone && status.error_code() == grpc::UNAVAILABLE) home_in_doubt_ = true;
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

absl::Status Connection::Call(State state, const Attempt& attempt) {
  const int retries = state == State::kKeeps ? 0 : options_.retries;
  for (int failures = 0;; BackOff(failures++)) {
    absl::Status status = CallOnce(state, attempt);
    if (!absl::IsUnavailable(status) || failures >= retries) return status;
  }
}

std::shared_ptr<Stub> Connection::Home() {
  const std::lock_guard lock(mutex_);
  if (home_in_doubt_.exchange(false) && !(pinned_ && ServingPeer(pinned_))) {
    pinned_ = Pin();
    // Without one, there is a Unix socket or a proxy, or a call will say what is wrong.
    home_stub_ = v1::LookbackService::NewStub(pinned_ ? pinned_ : Connect(address_, options_));
  }
  return home_stub_;
}

// gRPC's own policy would choose again whenever the connection ends, so this connects to one
// replica's IP address.
std::shared_ptr<grpc::Channel> Connection::Pin() const {
  ServingPeer(any_);  // the first call goes to whichever replica connects first
  const std::optional<std::string> peer = ServingPeer(any_);
  if (!peer || !peer->starts_with("ipv")) return nullptr;
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!address_.starts_with("ipv4:") && !address_.starts_with("ipv6:")) {
    // TLS still checks the certificate against the name.
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY,
                        std::regex_replace(address_, std::regex("^dns:(//[^/]*/)?"), ""));
  }
  const auto channel = Connect(*peer, options_, arguments);
  return ServingPeer(channel) ? channel : nullptr;
}

}  // namespace lookback::client
