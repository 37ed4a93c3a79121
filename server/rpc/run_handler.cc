#include "server/rpc/run_handler.h"

#include <absl/strings/str_cat.h>

#include <map>
#include <set>
#include <utility>

#include "lookback/v1/service.pb.h"
#include "server/engine/launch.h"
#include "server/engine/uploader.h"
#include "server/rpc/prepare.h"
#include "server/rpc/responder.h"
#include "server/rpc/wire.h"

namespace lookback {
namespace {

absl::StatusOr<Prepared> PrepareStep(v1::Step step, const Sources& sources) {
  const auto prepare = [&](auto* request) -> absl::StatusOr<Prepared> {
    if (request->has_keep() || request->encoding() != v1::ENCODING_UNSPECIFIED) {
      return Invalid("keep and encoding belong to the RunRequest, not to a step");
    }
    return Prepare(*request, sources, /*streaming=*/false);
  };
  switch (step.operation_case()) {
    case v1::Step::kScan:
      return prepare(step.mutable_scan());
    case v1::Step::kReduceByKey:
      return prepare(step.mutable_reduce_by_key());
    case v1::Step::kCompact:
      return prepare(step.mutable_compact());
    case v1::Step::kPartition:
      return prepare(step.mutable_partition());
    case v1::Step::kCompactPool:
      return prepare(step.mutable_compact_pool());
    default:
      return Invalid("an operation is required");
  }
}

Column OneRow(const char* field, Type type, const Scalar& value) {
  const u64 bits = IsNull(value) ? 0 : ToBits(value, type).value_or(0);
  return {field,
          -1,
          type,
          1,
          std::string(reinterpret_cast<const char*>(&bits), Width(type)),
          std::string(IsNull(value) ? 1 : 0, '\0')};
}

void Define(Variables& variables, const v1::Step& step, Result result) {
  if (step.has_scan())
    result.columns.push_back(OneRow("total", result.columns[0].type, result.total));
  if (step.has_compact()) result.columns.push_back(OneRow("count", Type::kInt64, result.count));
  for (Column& column : result.columns) {
    std::string name = absl::StrCat(step.name(), ".", column.field);
    if (column.index >= 0) absl::StrAppend(&name, ".", column.index);
    variables.emplace(std::move(name), std::move(column));
  }
}

class Chain {
 public:
  Chain(const Serving& serving, v1::RunRequest& request) : serving_(serving), request_(request) {}

  const Forms& forms() const { return forms_; }

  // Of all names and types.
  absl::Status Check() {
    Variables types;
    for (auto& [name, wire] : *request_.mutable_inputs()) {
      LOOKBACK_TRY(Claim(name, "an input's name"));
      LOOKBACK_ASSIGN(Decoded input,
                      TakeColumn(wire, "inputs[" + Quote(name) + "]", {serving_.store}));
      forms_.Add(input.forms);
      types.emplace(name, input.table[0].Slice(0, 0));
      variables_.emplace(name, std::move(input.table[0]));
    }
    LOOKBACK_TRY(ForEachStep([&](int index, const v1::Step& step) -> absl::Status {
      LOOKBACK_TRY(Claim(step.name(), "name"));
      LOOKBACK_ASSIGN(const Prepared prepared,
                      PrepareStep(step, {serving_.store, &types, /*have_rows=*/false}));
      forms_.Add(prepared.columns.forms);
      for (const std::string& name : prepared.columns.variables) last_use_[name] = index;
      Define(types, step, {prepared.operation->Outputs()});
      return absl::OkStatus();
    }));
    return CheckOutputs(types);
  }

  // Leaves the outputs in the result, each in the field of its name.
  absl::StatusOr<Result> Run() && {
    LOOKBACK_TRY(ForEachStep([&](int index, const v1::Step& step) -> absl::Status {
      DropUnusedFrom(index);
      LOOKBACK_ASSIGN(const Prepared prepared, PrepareStep(step, {serving_.store, &variables_}));
      LOOKBACK_ASSIGN(Result result,
                      RunWhole(serving_.scheduler, *prepared.operation, prepared.columns.table,
                               {.keep = true, .stop = serving_.call.stop_token()}));
      result_.rows_done += result.rows_done;
      result_.cost.Add(result.cost);
      Define(variables_, step, std::move(result));
      return absl::OkStatus();
    }));
    DropUnusedFrom(request_.steps_size());
    for (auto& [name, column] : variables_) {
      column.field = name;
      column.index = -1;
      result_.columns.push_back(std::move(column));
    }
    return std::move(result_);
  }

 private:
  absl::Status Claim(const std::string& name, const char* what) {
    if (name.empty()) return Invalid("%s is required", what);
    if (name.find('.') != std::string::npos)
      return Invalid("%s is %s, which has a dot", what, Quote(name));
    if (names_.insert(name).second) return absl::OkStatus();
    return Invalid("%s is %s, like that of an input or an earlier step", what, Quote(name));
  }

  absl::Status CheckOutputs(const Variables& types) {
    if (request_.outputs().empty()) return Invalid("outputs is required");
    if (static_cast<u64>(request_.outputs_size()) > kMostListed) {
      return Exhausted("outputs has %d entries but the limit is %d; split the request",
                       request_.outputs_size(), kMostListed);
    }
    for (int i = 0; i < request_.outputs_size(); ++i) {
      const std::string& name = request_.outputs(i);
      if (!types.contains(name)) {
        return Invalid("outputs[%d] is %s, which is no input and no result of a step", i,
                       Quote(name));
      }
      last_use_[name] = request_.steps_size();
    }
    return absl::OkStatus();
  }

  // An error names its step.
  template <class Body>
  absl::Status ForEachStep(Body body) {
    for (int i = 0; i < request_.steps_size(); ++i) {
      const absl::Status status = body(i, request_.steps(i));
      if (status.ok()) continue;
      return {status.code(), absl::StrCat("steps[", i, "] (", Quote(request_.steps(i).name()),
                                          "): ", status.message())};
    }
    return absl::OkStatus();
  }

  void DropUnusedFrom(int step) {
    std::erase_if(variables_, [&](const auto& variable) {
      const auto use = last_use_.find(variable.first);
      return use == last_use_.end() || use->second < step;
    });
  }

  const Serving& serving_;
  v1::RunRequest& request_;
  std::set<std::string> names_;
  std::map<std::string, int> last_use_;  // a step's position; for an output, one past the last
  Forms forms_;
  Variables variables_;
  Result result_;
};

absl::Status MakeResident(Result& result, const Serving& serving) {
  for (Column& column : result.columns) {
    if (column.IsResident()) continue;
    const Table table{std::move(column)};
    Uploader uploader(serving.scheduler, table, 0, serving.call.stop_token());
    LOOKBACK_ASSIGN(const Cost cost, uploader.Append(table));
    LOOKBACK_ASSIGN(const Table uploaded, std::move(uploader).Finish());
    result.cost.Add(cost);
    column = uploaded[0];
  }
  return absl::OkStatus();
}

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

absl::Status ServeRun(const Serving& serving) {
  v1::RunRequest request;
  LOOKBACK_TRY(serving.ReceiveOnly(request));
  LOOKBACK_ASSIGN(const auto lease, serving.LeaseIfKept(request));
  Chain chain(serving, request);
  LOOKBACK_TRY(chain.Check());
  LOOKBACK_ASSIGN(const bool lists,
                  DecodeEncoding(request.encoding(), chain.forms().prefer_lists()));
  LOOKBACK_ASSIGN(Result result, std::move(chain).Run());
  LOOKBACK_TRY(lease ? MakeResident(result, serving) : BringToHost(result, serving));
  return Responder<v1::RunResponse>(serving, lists, lease)(std::move(result));
}

}  // namespace lookback
