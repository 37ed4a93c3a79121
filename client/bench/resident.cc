#include "client/bench/resident.h"

#include <numeric>

#include "lookback/client.h"
#include "lookback/v1/service.grpc.pb.h"

namespace lookback::bench {
namespace {

using Stub = v1::LookbackService::Stub;

absl::Status Release(const Target& target, Stub& stub, const v1::Column& column, Tally& tally) {
  v1::ReleaseRequest request;
  request.add_handles(column.handle());
  v1::ReleaseResponse response;
  while (true) {
    const grpc::Status status = stub.Release(target.NewCall().get(), request, &response);
    absl::Status failure = tally.Note(status);
    if (status.ok() || !failure.ok()) return failure;
  }
}

absl::Status WithCountdown(const Target& target, const Caller& caller, int64_t rows, Tally& tally,
                           const std::function<absl::Status(Stub&, const v1::Column&)>& use) {
  Stub stub(caller.channel());
  v1::RunRequest request;
  v1::Step& step = *request.add_steps();
  step.set_name("s");
  step.mutable_sequence()->set_length(rows);
  step.mutable_sequence()->mutable_step()->set_int_value(-1);
  request.add_outputs("s.output");
  request.mutable_keep();
  v1::RunResponse response;
  if (const auto status = stub.Run(target.NewCall().get(), request, &response); !status.ok())
    return tally.Note(status);
  const v1::Column& column = response.outputs().at("s.output");
  absl::Status status = use(stub, column);
  status.Update(Release(target, stub, column, tally));
  return status;
}

}  // namespace

absl::Status ScanResident(const Target& target, const Caller& caller, int64_t rows,
                          Clock::time_point end, Tally& tally) {
  // It wraps as the scan does.
  const uint64_t total = 0 - static_cast<uint64_t>(rows / 2) * ((rows - 1) | 1);
  return WithCountdown(target, caller, rows, tally, [&](Stub& stub, const v1::Column& column) {
    v1::ScanRequest request;
    *request.mutable_input() = column;
    request.set_op(v1::OPERATOR_SUM);
    request.mutable_keep();
    absl::Status status;
    do {
      v1::ScanResponse response;
      const Clock::time_point start = Clock::now();
      const grpc::Status scanned = stub.Scan(target.NewCall().get(), request, &response);
      if (!scanned.ok()) return tally.Note(scanned);
      tally.Answered(start);
      tally.Add(response.stats());
      status = Release(target, stub, response.output(), tally);
      if (static_cast<uint64_t>(response.total().int_value()) != total)
        return absl::DataLossError("Scan gave a wrong total");
    } while (status.ok() && Clock::now() < end);
    return status;
  });
}

absl::Status SortResident(const Target& target, const Caller& caller, int64_t rows, Tally& tally) {
  return WithCountdown(target, caller, rows, tally, [&](Stub& stub, const v1::Column& column) {
    v1::RunRequest request;
    v1::Step& step = *request.add_steps();
    step.set_name("s");
    *step.mutable_sort()->add_columns() = column;
    step.mutable_sort()->add_keys();
    request.add_outputs("s.columns.0");
    v1::RunResponse response;
    if (const auto status = stub.Run(target.NewCall().get(), request, &response); !status.ok())
      return tally.Note(status);
    std::vector<int64_t> expected(rows);
    std::iota(expected.begin(), expected.end(), 1 - rows);
    return response.outputs().at("s.columns.0").data() == client::ToColumn(expected).data()
               ? absl::OkStatus()
               : absl::DataLossError("Run gave a wrong result");
  });
}

}  // namespace lookback::bench
