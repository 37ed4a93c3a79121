#include "server/rpc/server.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include <grpcpp/resource_quota.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "lookback/v1/service.grpc.pb.h"
#include "server/engine/admission.h"
#include "server/rpc/handlers.h"
#include "server/rpc/region_socket.h"
#include "server/status.h"

namespace lookback {
namespace {

const google::protobuf::ServiceDescriptor& Contract() {
  return *v1::GetServerInfoRequest::descriptor()->file()->FindServiceByName("LookbackService");
}

// Every method, unary or not, is served as a raw stream. Generated unary handlers run only after
// gRPC has buffered and parsed the request, which is too late to refuse it.
class RawServer final : public Server, private grpc::Service {
 public:
  RawServer(Options options, Backend backend)
      : options_(std::move(options)),
        scheduler_(std::move(backend)),
        metrics_(scheduler_.backend().id, [this] { return Levels(); }),
        admission_({options_.host_memory_bytes, options_.place_bytes(), options_.max_queue}),
        regions_(scheduler_.backend(), admission_) {
    for (int i = 0; i < Contract().method_count(); ++i) AddRawMethod(*Contract().method(i));
  }

  ~RawServer() override { RawServer::Drain({}); }

  absl::Status Start() {
    if (!options_.shared_memory.empty()) {
      LOOKBACK_ASSIGN(region_socket_, RegionSocket::Create(options_.shared_memory, regions_));
    }
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort(options_.listen, grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(this);
    builder.SetMaxReceiveMessageSize(static_cast<int>(options_.max_message_bytes));
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(options_.host_memory_bytes));
    // Or a second server would silently share the port.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
    // A compressed message could expand far past the size limit.
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(
          absl::StrCat("cannot listen on ", options_.listen,
                       ": it is in use, or is not an address of this host"));
    }
    server_->GetHealthCheckService()->SetServingStatus(std::string(Contract().full_name()), true);
    address_ = options_.listen;
    if (!absl::StartsWith(address_, "unix:") && absl::EndsWith(address_, ":0")) {
      address_.replace(address_.size() - 1, 1, std::to_string(port));
    }
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }
  Metrics& metrics() override { return metrics_; }

  void Drain(std::chrono::nanoseconds timeout) override {
    if (server_ == nullptr) return;
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() + timeout);
  }

 private:
  void AddRawMethod(const google::protobuf::MethodDescriptor& method) {
    const std::string name(method.name());
    const bool is_stream = method.client_streaming() || method.server_streaming();
    using grpc::internal::RpcMethod;
    const std::string& path =
        paths_.emplace_back(absl::StrCat("/", Contract().full_name(), "/", name));
    AddMethod(
        new grpc::internal::RpcServiceMethod(path.c_str(), RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodRawCallback(
        method.index(),
        new grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>(
            [this, is_stream, handler = FindHandler(name),
             &metrics = metrics_.AddMethod(name)](grpc::CallbackServerContext* context) {
              return Admit(context, is_stream, handler, metrics);
            }));
  }

  Call* Admit(grpc::CallbackServerContext* context, bool is_stream, Handler handler,
              Metrics::Method& metrics) {
    auto* call = new Call(context, options_.idle_timeout,
                          [this](Call& cancelled) { admission_.Withdraw(&cancelled); });
    const auto serve = [this, call, handler, &metrics] {
      absl::Status status = handler({*call, scheduler_, store_, regions_, metrics, options_});
      // The last response's memory counts against this call until it has left.
      status.Update(call->Flush());
      return status;
    };
    const auto end = [call, &metrics, start = metrics.Begin()](const absl::Status& status) {
      metrics.End(start, status.code());
      call->End(status);
    };
    admission_.Submit({call, is_stream, serve, end});
    return call;
  }

  Metrics::Levels Levels() const {
    const u64 used = scheduler_.used_bytes();
    return {admission_.waiting() + scheduler_.waiting(), used, scheduler_.pool_bytes() - used,
            store_.size(), scheduler_.compactions()};
  }

  const Options options_;
  Scheduler scheduler_;
  Store store_;
  Metrics metrics_;
  Admission admission_;
  Regions regions_;
  std::unique_ptr<RegionSocket> region_socket_;
  std::deque<std::string> paths_;  // gRPC keeps pointers to these
  std::string address_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Create(const Options& options, Backend backend) {
  auto server = std::make_unique<RawServer>(options, std::move(backend));
  LOOKBACK_TRY(server->Start());
  return server;
}

}  // namespace lookback
