// Between the wire's columns and scalars, and the engine's.
#pragma once

#include <absl/status/statusor.h>
#include <google/protobuf/message.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lookback/v1/column.pb.h"
#include "server/engine/column.h"
#include "server/engine/scalar.h"
#include "server/engine/store.h"

namespace lookback {

using Variables = std::map<std::string, Column>;

// What a column may refer to instead of bringing rows.
struct Sources {
  Store& store;
  const Variables* variables = nullptr;  // in a step of Run
  bool have_rows = true;                 // or else the variables have only their types yet
};

// The forms in which a message has rows.
struct Forms {
  bool list = false;
  bool data = false;

  void Add(const Forms& more) { *this = {list || more.list, data || more.data}; }
  bool prefer_lists() const { return list && !data; }
};

struct Decoded {
  Table table;
  Forms forms;
  std::vector<std::string> variables;  // those that it uses
};

// Moves every column out of a request, which is left with its options alone. `shape`, if given, is
// the first table of the stream that the request continues.
absl::StatusOr<Decoded> TakeColumns(google::protobuf::Message& request, const Table* shape,
                                    const Sources& sources);
absl::StatusOr<Decoded> TakeColumn(v1::Column& wire, const std::string& name,
                                   const Sources& sources);

// Moves each column into the field of `response` that it names, or for Run under that name.
void PutColumns(Table table, bool lists, google::protobuf::Message& response);

// Likewise, a handle for each column.
void PutHandles(const Table& table, const std::vector<std::string>& handles,
                google::protobuf::Message& response);

// The most rows of these columns that are sure to fit a response of `bytes`; at least one.
u64 RowsThatFit(const Table& columns, bool lists, u64 bytes);

// Nothing if the type is unspecified.
absl::StatusOr<std::optional<Type>> DecodeType(int type, const std::string& field);

Scalar Decode(const v1::Scalar& scalar);
v1::Scalar Encode(const Scalar& scalar);

}  // namespace lookback
