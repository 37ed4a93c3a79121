#include "client/bench/load.h"

#include <grpcpp/impl/codegen/client_unary_call.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include <deque>
#include <future>
#include <mutex>
#include <string_view>
#include <thread>

namespace lookback::bench {
namespace {

using google::protobuf::Message;
using grpc::internal::RpcMethod;

constexpr char kService[] = "/lookback.v1.LookbackService/";

double Since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Follows the results of one call.
class Checker {
 public:
  explicit Checker(const Workload& workload)
      : workload_(workload), seen_(workload.expected.size()) {}

  void Take(const Message& response) {
    const Answer answer = workload_.read(response);
    stats_ = answer.stats;
    right_ = right_ && answer.columns.size() == seen_.size();
    for (size_t i = 0; right_ && i < seen_.size(); ++i) {
      const std::string_view expected = workload_.expected[i];
      for (std::string_view rows = *answer.columns[i]; right_ && !rows.empty();) {
        const std::string_view part = expected.substr(seen_[i] % expected.size(), rows.size());
        right_ = rows.starts_with(part);
        rows.remove_prefix(part.size());
        seen_[i] += part.size();
      }
    }
  }

  size_t answered() const { return seen_[0] / workload_.expected[0].size(); }

  absl::Status Finish(size_t requests, Tally& tally) const {
    tally.Add(stats_);
    bool whole = true;
    for (size_t i = 0; i < seen_.size(); ++i)
      whole = whole && seen_[i] == requests * workload_.expected[i].size();
    return right_ && whole ? absl::OkStatus()
                           : absl::DataLossError(workload_.method + " gave a wrong result");
  }

 private:
  const Workload& workload_;
  std::vector<size_t> seen_;  // bytes of each column
  bool right_ = true;
  v1::Stats stats_;
};

}  // namespace

std::shared_ptr<grpc::Channel> Target::Connect() const {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  arguments.SetMaxReceiveMessageSize(-1);
  // With retries, gRPC 1.51 may never finish a read whose call is cancelled.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  if (!tls_name.empty()) arguments.SetSslTargetNameOverride(tls_name);
  return grpc::CreateCustomChannel(
      address, credentials ? credentials : grpc::InsecureChannelCredentials(), arguments);
}

std::unique_ptr<grpc::ClientContext> Target::NewCall() const {
  auto context = std::make_unique<grpc::ClientContext>();
  if (!token.empty()) context->AddMetadata("authorization", "Bearer " + token);
  return context;
}

void Tally::Answered(Clock::time_point sent) { latencies.push_back(Since(sent)); }

void Tally::Add(const v1::Stats& stats) {
  const std::array stages{&stats.queue(), &stats.upload(), &stats.compute(), &stats.download()};
  for (size_t i = 0; i < stages.size(); ++i)
    stage_seconds[i] += static_cast<double>(stages[i]->seconds()) + 1e-9 * stages[i]->nanos();
}

absl::Status Tally::Note(const grpc::Status& status) {
  if (status.error_code() != grpc::StatusCode::RESOURCE_EXHAUSTED ||
      !status.error_message().ends_with("try again later")) {
    return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }
  ++refused;
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return absl::OkStatus();
}

absl::Status Caller::Unary(const Workload& workload, Tally& tally) const {
  const std::string path = kService + workload.method;
  const std::unique_ptr<Message> response(workload.response->New());
  const auto context = target_.NewCall();
  const Clock::time_point start = Clock::now();
  const grpc::Status status = grpc::internal::BlockingUnaryCall(
      channel_.get(), RpcMethod(path.c_str(), RpcMethod::NORMAL_RPC), context.get(),
      workload.request, response.get());
  if (!status.ok()) return tally.Note(status);
  tally.Answered(start);
  Checker checker(workload);
  checker.Take(*response);
  return checker.Finish(1, tally);
}

absl::Status Caller::Stream(const Workload& workload, Clock::time_point end, bool abandon,
                            Tally& tally) const {
  using Factory = grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, Message>;
  const std::string path = kService + ("Stream" + workload.method);
  const auto context = target_.NewCall();
  const std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, Message>> stream(Factory::Create(
      channel_.get(), RpcMethod(path.c_str(), RpcMethod::BIDI_STREAMING), context.get()));
  std::mutex mutex;
  std::deque<Clock::time_point> unanswered;
  std::thread writer([&] {
    do {
      const std::lock_guard lock(mutex);
      unanswered.push_back(Clock::now());
    } while (stream->Write(workload.request) && Clock::now() < end);
    abandon ? context->TryCancel() : static_cast<void>(stream->WritesDone());
  });

  Checker checker(workload);
  size_t answered = 0;
  const std::unique_ptr<Message> response(workload.response->New());
  while (stream->Read(response.get())) {
    checker.Take(*response);
    const std::lock_guard lock(mutex);
    for (; answered < checker.answered() && !unanswered.empty(); ++answered) {
      tally.Answered(unanswered.front());
      unanswered.pop_front();
    }
  }
  writer.join();
  const grpc::Status status = stream->Finish();
  if (abandon && status.error_code() == grpc::StatusCode::CANCELLED) return absl::OkStatus();
  return status.ok() ? checker.Finish(answered + unanswered.size(), tally) : tally.Note(status);
}

absl::StatusOr<Tally> InParallel(int threads,
                                 const std::function<absl::Status(int, Tally&)>& work) {
  const Clock::time_point start = Clock::now();
  std::vector<Tally> tallies(threads);
  std::vector<std::future<absl::Status>> ends;
  ends.reserve(threads);
  for (int i = 0; i < threads; ++i)
    ends.push_back(std::async(std::launch::async, work, i, std::ref(tallies[i])));
  absl::Status status;
  for (auto& end : ends) status.Update(end.get());
  if (!status.ok()) return status;
  Tally all{.seconds = Since(start)};
  for (const Tally& tally : tallies) {
    all.latencies.insert(all.latencies.end(), tally.latencies.begin(), tally.latencies.end());
    for (size_t i = 0; i < Tally::kStages.size(); ++i)
      all.stage_seconds[i] += tally.stage_seconds[i];
    all.refused += tally.refused;
  }
  return all;
}

}  // namespace lookback::bench
