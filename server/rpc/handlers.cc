#include "server/rpc/handlers.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <map>
#include <utility>

#include "lookback/v1/service.pb.h"
#include "server/engine/launch.h"
#include "server/engine/stream.h"
#include "server/rpc/columns.h"
#include "server/rpc/options.h"
#include "server/rpc/wire.h"

namespace lookback {
namespace {

constexpr u64 kDefaultClientLimit = 4 << 20;

// False once the client has closed its side.
absl::StatusOr<bool> Receive(const Serving& serving, bool more,
                             google::protobuf::Message& request) {
  LOOKBACK_ASSIGN(auto bytes, serving.call.Read(more));
  if (!bytes) return false;
  LOOKBACK_TRY(Parse(*bytes, serving.max_message_bytes, request));
  return true;
}

absl::Status ReceiveOnly(const Serving& serving, google::protobuf::Message& request) {
  LOOKBACK_ASSIGN(const bool received, Receive(serving, /*more=*/false, request));
  return received ? absl::OkStatus() : Invalid("the call ended without a request");
}

absl::Status Send(const Serving& serving, const google::protobuf::Message& response) {
  LOOKBACK_ASSIGN(auto bytes, Serialize(response, serving.max_message_bytes));
  return serving.call.Write(bytes);
}

// A call's first message, made ready to run.
struct Prepared {
  Table table;
  std::unique_ptr<Operation> operation;
  bool lists = false;
};

template <class Request>
absl::StatusOr<Prepared> Prepare(Request& request, bool streaming) {
  if (request.has_keep()) {
    return streaming ? Invalid("keep is for unary calls")
                     : absl::UnimplementedError("keep: this server does not hold columns");
  }
  LOOKBACK_ASSIGN(Decoded decoded, TakeColumns(request, nullptr));
  LOOKBACK_ASSIGN(const bool lists, DecodeEncoding(request.encoding(), decoded.prefers_lists));
  LOOKBACK_ASSIGN(const auto options, DecodeOptions(request));
  LOOKBACK_ASSIGN(auto operation, Plan(options, decoded.table, streaming));
  return Prepared{std::move(decoded.table), std::move(operation), lists};
}

// Turns a call's results into its responses, and keeps its running totals.
template <class Response>
class Responder {
 public:
  Responder(const Serving& serving, bool lists) : serving_(serving), lists_(lists) {}

  absl::Status operator()(Result result) {
    serving_.metrics.Record(result.cost, result.rows_done - stats_.rows());
    stats_.set_rows(result.rows_done);
    stats_.set_device(serving_.scheduler.backend().id);
    Add(*stats_.mutable_queue(), result.cost.queue);
    Add(*stats_.mutable_upload(), result.cost.upload);
    Add(*stats_.mutable_compute(), result.cost.compute);
    Add(*stats_.mutable_download(), result.cost.download);

    Response response;
    *response.mutable_stats() = stats_;
    if constexpr (requires { response.total(); }) *response.mutable_total() = Encode(result.total);
    if constexpr (requires { response.count(); }) response.set_count(result.count);
    PutColumns(std::move(result.columns), lists_, response);
    return Send(serving_, response);
  }

 private:
  static void Add(google::protobuf::Duration& total, std::chrono::nanoseconds more) {
    total += google::protobuf::util::TimeUtil::NanosecondsToDuration(more.count());
  }

  const Serving& serving_;
  bool lists_;
  v1::Stats stats_;
};

template <class Request, class Response>
absl::Status ServeUnary(const Serving& serving) {
  Request request;
  LOOKBACK_TRY(ReceiveOnly(serving, request));
  LOOKBACK_ASSIGN(Prepared prepared, Prepare(request, /*streaming=*/false));
  LOOKBACK_ASSIGN(Result result, RunWhole(serving.scheduler, *prepared.operation, prepared.table,
                                          serving.max_message_bytes, serving.call.stop_token()));
  prepared.table.clear();
  return Responder<Response>(serving, prepared.lists)(std::move(result));
}

template <class Request, class Response>
absl::Status ServeStream(const Serving& serving) {
  Request first;
  LOOKBACK_ASSIGN(bool received, Receive(serving, /*more=*/true, first));
  if (!received) return absl::OkStatus();
  LOOKBACK_ASSIGN(Prepared prepared, Prepare(first, /*streaming=*/true));
  const u64 limit = std::min(serving.max_message_bytes, kDefaultClientLimit);
  Stream stream(serving.scheduler, *prepared.operation, prepared.table,
                {.most_rows = RowsThatFit(prepared.operation->Outputs(), prepared.lists, limit),
                 .send = Responder<Response>(serving, prepared.lists),
                 .on_failure = [&](const absl::Status& status) { serving.call.Fail(status); },
                 .stop = serving.call.stop_token()});
  LOOKBACK_TRY(stream.Push(std::exchange(prepared.table, {})));
  while (true) {
    Request request;
    LOOKBACK_ASSIGN(received, Receive(serving, /*more=*/true, request));
    if (!received) return stream.Close();
    LOOKBACK_ASSIGN(const Decoded decoded, TakeColumns(request, &stream.shape()));
    LOOKBACK_TRY(CheckRepeats(request, first));
    LOOKBACK_TRY(stream.Push(decoded.table));
  }
}

absl::Status ServeInfo(const Serving& serving) {
  v1::GetServerInfoRequest request;
  LOOKBACK_TRY(ReceiveOnly(serving, request));
  v1::GetServerInfoResponse response;
  response.set_version(LOOKBACK_VERSION);
  response.set_server_id(serving.server_id);
  response.set_max_message_bytes(serving.max_message_bytes);
  v1::Device& device = *response.add_devices();
  device.set_id(serving.scheduler.backend().id);
  device.set_name(serving.scheduler.backend().name);
  device.set_pool_bytes(serving.scheduler.pool_bytes());
  device.set_used_bytes(serving.scheduler.used_bytes());
  return Send(serving, response);
}

}  // namespace

Handler FindHandler(std::string_view method) {
  static const std::map<std::string_view, Handler> handlers = {
      {"Scan", ServeUnary<v1::ScanRequest, v1::ScanResponse>},
      {"ReduceByKey", ServeUnary<v1::ReduceByKeyRequest, v1::ReduceByKeyResponse>},
      {"Compact", ServeUnary<v1::CompactRequest, v1::CompactResponse>},
      {"Partition", ServeUnary<v1::PartitionRequest, v1::PartitionResponse>},
      {"CompactPool", ServeUnary<v1::CompactPoolRequest, v1::CompactPoolResponse>},
      {"StreamScan", ServeStream<v1::ScanRequest, v1::ScanResponse>},
      {"StreamReduceByKey", ServeStream<v1::ReduceByKeyRequest, v1::ReduceByKeyResponse>},
      {"StreamCompact", ServeStream<v1::CompactRequest, v1::CompactResponse>},
      {"GetServerInfo", ServeInfo},
  };
  const auto found = handlers.find(method);
  return found == handlers.end() ? nullptr : found->second;
}

}  // namespace lookback
