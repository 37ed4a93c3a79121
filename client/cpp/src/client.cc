#include "lookback/client.h"

#include <grpcpp/grpcpp.h>

#include <thread>
#include <utility>

#include "chunks.h"

namespace lookback::client {
namespace {

using Stub = v1::LookbackService::Stub;

std::shared_ptr<grpc::Channel> Connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);  // the server has its own limit
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

template <class Response>
absl::StatusOr<Response> Outcome(const grpc::Status& status, Response response) {
  if (status.ok()) return response;
  return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
}

template <class Request, class Response>
absl::StatusOr<Response> Unary(Stub& stub,
                               grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Response*),
                               const Request& request) {
  grpc::ClientContext context;
  Response response;
  const grpc::Status status = (stub.*method)(&context, request, &response);
  return Outcome(status, std::move(response));
}

// Totals and stats are cumulative, so the later message's stand.
template <class Response>
void Join(Response& joined, Response& later) {
  const auto columns = ColumnsOf(joined);
  const auto more = ColumnsOf(later);
  for (size_t i = 0; i < columns.size(); ++i) Append(*columns[i], *more.at(i));
  *joined.mutable_stats() = later.stats();
  if constexpr (requires { joined.total(); }) *joined.mutable_total() = later.total();
  if constexpr (requires { joined.count(); }) joined.set_count(joined.count() + later.count());
}

bool CanStream(const auto& request) {
  if constexpr (requires { request.reverse(); }) {
    if (request.reverse()) return false;
  }
  if constexpr (requires { request.segments(); }) {
    if (request.segments().has_offsets()) return false;
  }
  return !request.has_keep() && request.encoding() != v1::ENCODING_LISTS;
}

template <class Request, class Response, class Open>
absl::StatusOr<Response> AtAnySize(Stub& stub,
                                   grpc::Status (Stub::*unary)(grpc::ClientContext*, const Request&,
                                                               Response*),
                                   Open open, Request& request, size_t chunk_bytes) {
  if (!CanStream(request)) return Unary(stub, unary, request);
  Cutter cutter(request, chunk_bytes);
  if (!cutter.cuts()) return Unary(stub, unary, request);
  grpc::ClientContext context;
  const auto stream = (stub.*open)(&context);
  std::jthread writer([&] {
    while (cutter.Next()) {
      if (!stream->Write(request)) return;
    }
    stream->WritesDone();
  });
  Response joined;
  if (stream->Read(&joined)) {
    for (Response later; stream->Read(&later);) Join(joined, later);
  }
  writer.join();
  return Outcome(stream->Finish(), std::move(joined));
}

}  // namespace

Client::Client(const std::string& address, Options options) : Client(Connect(address), options) {}

Client::Client(const std::shared_ptr<grpc::Channel>& channel, Options options)
    : stub_(v1::LookbackService::NewStub(channel)), options_(options) {}

absl::StatusOr<v1::ScanResponse> Client::Scan(v1::ScanRequest request) const {
  return AtAnySize(*stub_, &Stub::Scan, &Stub::StreamScan, request, options_.chunk_bytes);
}

absl::StatusOr<v1::ReduceByKeyResponse> Client::ReduceByKey(v1::ReduceByKeyRequest request) const {
  return AtAnySize(*stub_, &Stub::ReduceByKey, &Stub::StreamReduceByKey, request,
                   options_.chunk_bytes);
}

absl::StatusOr<v1::CompactResponse> Client::Compact(v1::CompactRequest request) const {
  return AtAnySize(*stub_, &Stub::Compact, &Stub::StreamCompact, request, options_.chunk_bytes);
}

absl::StatusOr<v1::GetServerInfoResponse> Client::GetServerInfo() const {
  return Unary(*stub_, &Stub::GetServerInfo, v1::GetServerInfoRequest());
}

}  // namespace lookback::client
