#include "lookback/client.h"

#include <future>
#include <utility>

#include "chunks.h"
#include "connection.h"

namespace lookback::client {
namespace {

template <class Request, class Response>
using UnaryMethod = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);
template <class Request, class Response>
using StreamMethod =
    std::unique_ptr<grpc::ClientReaderWriter<Request, Response>> (Stub::*)(grpc::ClientContext*);

// Gives the next request, which lasts until it is asked again, or null.
template <class Request>
using Next = std::function<const Request*()>;

template <class Request>
Next<Request> From(const Source<Request>& source) {
  return [&source, request = std::optional<Request>()]() mutable {
    request = source();
    return request ? &*request : nullptr;
  };
}

template <class Request>
Next<Request> From(Cutter& cutter, const Request& request) {
  cutter.Rewind();
  return [&] { return cutter.Next() ? &request : nullptr; };
}

// If `work` throws, the other half of the call must not wait for it.
void CancelIfThrows(grpc::ClientContext& context, const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    context.TryCancel();
    throw;
  }
}

template <class Request>
void WriteAll(auto& stream, grpc::ClientContext& context, const Next<Request>& next) {
  CancelIfThrows(context, [&] {
    while (const Request* request = next()) {
      if (!stream.Write(*request)) return;
    }
    stream.WritesDone();
  });
}

template <class Response>
void ReadAll(auto& stream, grpc::ClientContext& context, const Sink<Response>& sink) {
  CancelIfThrows(context, [&] {
    for (Response response; stream.Read(&response);) sink(std::exchange(response, {}));
  });
}

template <class Request>
State StateOf(const Request& request) {
  if constexpr (requires { request.has_keep(); }) {
    return request.has_keep() ? State::kKeeps : HasHandle(request) ? State::kUses : State::kNone;
  }
  // Leases, and the description of the replica that has the columns.
  return State::kUses;
}

template <class Request, class Response>
absl::StatusOr<Response> Unary(Connection& connection, UnaryMethod<Request, Response> method,
                               const Request& request) {
  Response response;
  const absl::Status status = connection.Call(StateOf(request), [&](Stub& stub, auto& context) {
    return (stub.*method)(&context, request, &response);
  });
  if (!status.ok()) return status;
  return response;
}

template <class Request, class Response>
grpc::Status Exchange(Stub& stub, grpc::ClientContext& context,
                      StreamMethod<Request, Response> method, const Next<Request>& next,
                      const Sink<Response>& sink) {
  const auto stream = (stub.*method)(&context);
  auto writer = std::async(std::launch::async, [&] { WriteAll(*stream, context, next); });
  ReadAll(*stream, context, sink);
  writer.get();
  return stream->Finish();
}

template <class Request, class Response>
absl::Status Stream(Connection& connection, StreamMethod<Request, Response> method,
                    const Source<Request>& source, const Sink<Response>& sink) {
  // The first request chooses the replica.
  std::optional<Request> first = source();
  if (!first) return absl::OkStatus();
  const State state = StateOf(*first);
  const Source<Request> all = [&] { return first ? std::exchange(first, std::nullopt) : source(); };
  return connection.CallOnce(state, [&](Stub& stub, auto& context) {
    return Exchange(stub, context, method, From(all), sink);
  });
}

absl::StatusOr<v1::UploadResponse> UploadAll(Connection& connection,
                                             const Next<v1::UploadRequest>& next) {
  v1::UploadResponse response;
  const absl::Status status = connection.Call(State::kKeeps, [&](Stub& stub, auto& context) {
    const auto stream = stub.Upload(&context, &response);
    WriteAll(*stream, context, next);
    return stream->Finish();
  });
  if (!status.ok()) return status;
  return response;
}

grpc::Status DownloadAll(Stub& stub, grpc::ClientContext& context,
                         const v1::DownloadRequest& request,
                         const Sink<v1::DownloadResponse>& sink) {
  const auto stream = stub.Download(&context, request);
  ReadAll(*stream, context, sink);
  return stream->Finish();
}

// Totals and stats are cumulative, so the later message's stand.
template <class Response>
Sink<Response> JoinInto(std::optional<Response>& joined) {
  joined.reset();
  return [&joined](Response later) {
    if (!joined) return void(joined = std::move(later));
    const auto columns = ColumnsOf(*joined);
    const auto more = ColumnsOf(later);
    for (size_t i = 0; i < columns.size(); ++i) Append(*columns[i], *more.at(i));
    if constexpr (requires { later.stats(); }) *joined->mutable_stats() = later.stats();
    if constexpr (requires { later.total(); }) *joined->mutable_total() = later.total();
    if constexpr (requires { later.count(); }) joined->set_count(joined->count() + later.count());
  };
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

template <class Request, class Response>
absl::StatusOr<Response> AtAnySize(Connection& connection, UnaryMethod<Request, Response> unary,
                                   StreamMethod<Request, Response> stream, Request& request) {
  if (!CanStream(request)) return Unary(connection, unary, request);
  Cutter cutter(request, connection.options().chunk_bytes);
  if (!cutter.cuts()) return Unary(connection, unary, request);
  std::optional<Response> joined;
  const absl::Status status = connection.Call(State::kNone, [&](Stub& stub, auto& context) {
    return Exchange(stub, context, stream, From(cutter, request), JoinInto(joined));
  });
  if (!status.ok()) return status;
  return std::move(joined).value_or(Response());
}

}  // namespace

Client::Client(const std::string& address, Options options)
    : connection_(std::make_shared<Connection>(address, std::move(options))) {}

absl::StatusOr<v1::ScanResponse> Client::Scan(v1::ScanRequest request) const {
  return AtAnySize(*connection_, &Stub::Scan, &Stub::StreamScan, request);
}

absl::StatusOr<v1::ReduceByKeyResponse> Client::ReduceByKey(v1::ReduceByKeyRequest request) const {
  return AtAnySize(*connection_, &Stub::ReduceByKey, &Stub::StreamReduceByKey, request);
}

absl::StatusOr<v1::CompactResponse> Client::Compact(v1::CompactRequest request) const {
  return AtAnySize(*connection_, &Stub::Compact, &Stub::StreamCompact, request);
}

absl::StatusOr<v1::UploadResponse> Client::Upload(v1::UploadRequest request) const {
  Cutter cutter(request, connection_->options().chunk_bytes);
  if (!cutter.cuts()) {
    return UploadAll(*connection_,
                     [unsent = &request]() mutable { return std::exchange(unsent, nullptr); });
  }
  if (request.total_length() == 0) request.set_total_length(cutter.rows());
  return UploadAll(*connection_, From(cutter, request));
}

absl::StatusOr<v1::DownloadResponse> Client::Download(const v1::DownloadRequest& request) const {
  if (request.encoding() == v1::ENCODING_LISTS) {
    return absl::InvalidArgumentError("encoding is LISTS, which is not joined; give a Sink");
  }
  std::optional<v1::DownloadResponse> joined;
  const absl::Status status = connection_->Call(State::kUses, [&](Stub& stub, auto& context) {
    return DownloadAll(stub, context, request, JoinInto(joined));
  });
  if (!status.ok()) return status;
  return std::move(joined).value_or(v1::DownloadResponse());
}

absl::StatusOr<v1::PartitionResponse> Client::Partition(const v1::PartitionRequest& request) const {
  return Unary(*connection_, &Stub::Partition, request);
}

absl::StatusOr<v1::CompactPoolResponse> Client::CompactPool(
    const v1::CompactPoolRequest& request) const {
  return Unary(*connection_, &Stub::CompactPool, request);
}

absl::StatusOr<v1::RunResponse> Client::Run(const v1::RunRequest& request) const {
  return Unary(*connection_, &Stub::Run, request);
}

absl::Status Client::Renew(const v1::RenewRequest& request) const {
  return Unary(*connection_, &Stub::Renew, request).status();
}

absl::Status Client::Release(const v1::ReleaseRequest& request) const {
  return Unary(*connection_, &Stub::Release, request).status();
}

absl::StatusOr<v1::GetServerInfoResponse> Client::GetServerInfo() const {
  return Unary(*connection_, &Stub::GetServerInfo, v1::GetServerInfoRequest());
}

absl::Status Client::StreamScan(const Source<v1::ScanRequest>& source,
                                const Sink<v1::ScanResponse>& sink) const {
  return Stream(*connection_, &Stub::StreamScan, source, sink);
}

absl::Status Client::StreamReduceByKey(const Source<v1::ReduceByKeyRequest>& source,
                                       const Sink<v1::ReduceByKeyResponse>& sink) const {
  return Stream(*connection_, &Stub::StreamReduceByKey, source, sink);
}

absl::Status Client::StreamCompact(const Source<v1::CompactRequest>& source,
                                   const Sink<v1::CompactResponse>& sink) const {
  return Stream(*connection_, &Stub::StreamCompact, source, sink);
}

absl::StatusOr<v1::UploadResponse> Client::Upload(const Source<v1::UploadRequest>& source) const {
  return UploadAll(*connection_, From(source));
}

absl::Status Client::Download(const v1::DownloadRequest& request,
                              const Sink<v1::DownloadResponse>& sink) const {
  return connection_->CallOnce(State::kUses, [&](Stub& stub, auto& context) {
    return DownloadAll(stub, context, request, sink);
  });
}

}  // namespace lookback::client
