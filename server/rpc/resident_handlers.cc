#include "server/rpc/resident_handlers.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "lookback/v1/service.pb.h"
#include "server/engine/checks.h"
#include "server/engine/reader.h"
#include "server/engine/uploader.h"
#include "server/rpc/columns.h"
#include "server/rpc/options.h"

namespace lookback {
namespace {

std::vector<std::string> HandlesOf(const auto& request) {
  return {request.handles().begin(), request.handles().end()};
}

absl::StatusOr<Table> FindColumns(const v1::DownloadRequest& request, Store& store) {
  if (request.handles().empty()) return Invalid("handles is required");
  Table table;
  for (int i = 0; i < request.handles_size(); ++i) {
    LOOKBACK_ASSIGN(table.emplace_back(),
                    store.Use(request.handles(i), absl::StrCat("handles[", i, "]")));
    table.back().field = "handles";
    table.back().index = i;
  }
  return table;
}

absl::Status DownloadShared(const Serving& serving, const Table& table, u64 first, u64 rows,
                            const v1::SharedRows& into) {
  Places places(table.size());
  u64 bytes = 0;
  for (size_t i = 0; i < table.size(); ++i) {
    bytes = RoundUp(bytes, 256);
    *places[i].mutable_shared() = into;
    places[i].mutable_shared()->set_offset(into.offset() + bytes);
    bytes += rows * Width(table[i].type);
  }
  LOOKBACK_ASSIGN(const auto memory,
                  serving.regions.Find(into.region(), into.offset(), bytes, "into"));
  // Only a validity takes room in a response.
  const u64 step = std::ranges::any_of(table, &Column::HasValidity)
                       ? serving.StreamedRows(table, Form::kShared)
                       : rows;
  Reader reader(serving.scheduler, serving.call.stop_token());
  do {
    const u64 count = std::min(step, rows);
    Table piece;
    for (size_t i = 0; i < table.size(); ++i) {
      u8* const to = memory.get() + (places[i].shared().offset() - into.offset());
      LOOKBACK_ASSIGN(piece.emplace_back(), reader.ReadInto(to, table[i], first, count));
      piece.back().field = "chunks";
    }
    serving.metrics.Record(reader.TakeCost(), count);
    LOOKBACK_TRY(serving.Send(v1::DownloadResponse(), std::move(piece), /*lists=*/false, places));
    for (size_t i = 0; i < table.size(); ++i) {
      v1::SharedRows& place = *places[i].mutable_shared();
      place.set_offset(place.offset() + count * Width(table[i].type));
    }
    first += count;
    rows -= count;
  } while (rows != 0);
  return absl::OkStatus();
}

}  // namespace

absl::Status ServeUpload(Serving& serving) {
  v1::UploadRequest first;
  LOOKBACK_ASSIGN(bool received, serving.Receive(first));
  if (first.chunks().empty()) return Invalid("chunks is required in the first message");
  LOOKBACK_ASSIGN(const Clock::duration lease, serving.Lease(first.keep()));
  Sources sources = serving.sources();
  sources.regions = &serving.regions;
  LOOKBACK_ASSIGN(Decoded decoded, TakeColumns(first, nullptr, sources));
  Uploader uploader(serving.scheduler, decoded.table, first.total_length(),
                    serving.call.stop_token());
  const auto append = [&](const Table& piece) -> absl::Status {
    LOOKBACK_ASSIGN(const Cost cost, uploader.Append(piece));
    serving.metrics.Record(cost, piece[0].rows);
    return absl::OkStatus();
  };
  while (true) {
    LOOKBACK_TRY(serving.OnHost(std::exchange(decoded.table, {}), append));
    v1::UploadRequest request;
    LOOKBACK_ASSIGN(received, serving.Receive(request));
    if (!received) break;
    LOOKBACK_ASSIGN(decoded, TakeColumns(request, &uploader.shape(), sources));
    LOOKBACK_TRY(CheckRepeats(request, first));
  }
  LOOKBACK_ASSIGN(Table columns, std::move(uploader).Finish());
  for (Column& column : columns) column.field = "columns";
  return serving.SendKept(columns, lease, v1::UploadResponse());
}

absl::Status ServeDownload(Serving& serving) {
  v1::DownloadRequest request;
  LOOKBACK_TRY(serving.ReceiveOnly(request));
  LOOKBACK_ASSIGN(const bool lists, DecodeEncoding(request.encoding(), /*prefers_lists=*/false));
  LOOKBACK_ASSIGN(const Table table, FindColumns(request, serving.store));
  LOOKBACK_ASSIGN(const u64 rows, CommonRows(table));
  const u64 first = request.offset();
  if (first > rows) return Invalid("offset is %d but the columns have %d rows", first, rows);
  const u64 length = request.has_length() ? request.length() : rows - first;
  if (length > rows - first) {
    return Invalid("length is %d but only %d rows follow offset %d", length, rows - first, first);
  }
  if (request.has_into()) {
    if (lists) return Invalid("encoding is LISTS, but rows in shared memory are packed");
    return DownloadShared(serving, table, first, length, request.into());
  }
  Reader reader(serving.scheduler, serving.call.stop_token());
  return reader.ForEachPiece(table, first, length,
                             serving.StreamedRows(table, lists ? Form::kLists : Form::kPacked),
                             [&](Table piece) {
                               serving.metrics.Record(reader.TakeCost(), piece[0].rows);
                               for (Column& column : piece) column.field = "chunks";
                               return serving.Send(v1::DownloadResponse(), std::move(piece), lists);
                             });
}

absl::Status ServeRenew(Serving& serving) {
  v1::RenewRequest request;
  LOOKBACK_TRY(serving.ReceiveOnly(request));
  std::optional<Clock::duration> lease;
  if (request.has_lease()) {
    LOOKBACK_ASSIGN(lease, serving.Lease(request.lease(), "lease"));
  }
  LOOKBACK_TRY(serving.store.Renew(HandlesOf(request), lease));
  return serving.Send(v1::RenewResponse());
}

absl::Status ServeRelease(Serving& serving) {
  v1::ReleaseRequest request;
  LOOKBACK_TRY(serving.ReceiveOnly(request));
  serving.store.Release(HandlesOf(request));
  return serving.Send(v1::ReleaseResponse());
}

}  // namespace lookback
