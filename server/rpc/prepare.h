#pragma once

#include <memory>
#include <utility>

#include "server/rpc/columns.h"
#include "server/rpc/options.h"

namespace lookback {

// A call's first message, or a step, made ready to run.
struct Prepared {
  Decoded columns;
  std::unique_ptr<Operation> operation;
  bool lists = false;
};

template <class Request>
absl::StatusOr<Prepared> Prepare(Request& request, const Sources& sources, bool streaming) {
  LOOKBACK_ASSIGN(Decoded decoded, TakeColumns(request, nullptr, sources));
  bool lists = false;
  if constexpr (requires { request.encoding(); }) {
    LOOKBACK_ASSIGN(lists, DecodeEncoding(request.encoding(), decoded.forms.prefer_lists()));
  }
  LOOKBACK_ASSIGN(const auto options, DecodeOptions(request));
  LOOKBACK_ASSIGN(auto operation, Plan(options, decoded.table, streaming));
  return Prepared{std::move(decoded), std::move(operation), lists};
}

}  // namespace lookback
