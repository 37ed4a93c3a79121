#include "server/rpc/run_handler.h"

#include <utility>

#include "server/engine/launch.h"
#include "server/rpc/chain.h"
#include "server/rpc/responder.h"

namespace lookback {
namespace {

absl::Status BringToHost(Result& result, const Serving& serving) {
  u64 bytes = 0;
  for (const Column& column : result.columns) bytes += column.rows * Width(column.type);
  LOOKBACK_TRY(CheckResponseSize(bytes, serving.options.max_message_bytes));
  Reader reader(serving.scheduler, serving.call.stop_token());
  for (Column& column : result.columns) {
    LOOKBACK_ASSIGN(column, reader.Read(column, 0, column.rows));
  }
  result.cost.Add(reader.TakeCost());
  return absl::OkStatus();
}

}  // namespace

absl::Status ServeRun(Serving& serving) {
  v1::RunRequest request;
  LOOKBACK_TRY(serving.ReceiveOnly(request));
  LOOKBACK_ASSIGN(const auto lease, serving.LeaseIfKept(request));
  Chain chain(serving);
  LOOKBACK_TRY(chain.Check(request));
  LOOKBACK_ASSIGN(const bool lists,
                  DecodeEncoding(request.encoding(), chain.forms().prefer_lists()));
  LOOKBACK_ASSIGN(Result result, std::move(chain).Run(/*keep=*/lease.has_value()));
  if (!lease) LOOKBACK_TRY(BringToHost(result, serving));
  return Responder<v1::RunResponse>(serving, lists, lease)(std::move(result));
}

}  // namespace lookback
