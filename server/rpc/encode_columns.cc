#include <algorithm>
#include <utility>

#include "lookback/v1/service.pb.h"
#include "server/memory/cords.h"
#include "server/rpc/columns.h"

namespace lookback {
namespace {

void EncodeLists(const Column& column, v1::Column& wire) {
  absl::Cord::CharIterator next = column.data.char_begin();
  for (u64 row = 0; row < column.rows; ++row) {
    if (column.IsNull(row)) wire.add_nulls(row);
    u64 bits = 0;
    ReadNext(next, Width(column.type), &bits);
    const Scalar value = FromBits(bits, column.type);
    if (const auto* number = std::get_if<i64>(&value)) wire.add_ints(*number);
    if (const auto* number = std::get_if<u64>(&value)) wire.add_uints(*number);
    if (const auto* number = std::get_if<double>(&value)) wire.add_floats(*number);
    if (const auto* truth = std::get_if<bool>(&value)) wire.add_bools(*truth);
  }
}

v1::Column& AddTo(google::protobuf::Message& response, const std::string& name) {
  if (response.GetDescriptor() == v1::RunResponse::descriptor()) {
    return (*static_cast<v1::RunResponse&>(response).mutable_outputs())[name];
  }
  const auto& reflection = *response.GetReflection();
  const auto* field = response.GetDescriptor()->FindFieldByName(name);
  return static_cast<v1::Column&>(field->is_repeated()
                                      ? *reflection.AddMessage(&response, field)
                                      : *reflection.MutableMessage(&response, field));
}

v1::Column& Describe(const Column& column, v1::Column& wire) {
  wire.set_type(static_cast<v1::DataType>(column.type));
  wire.set_length(column.rows);
  return wire;
}

}  // namespace

void PutHandles(const Table& table, const std::vector<std::string>& handles,
                google::protobuf::Message& response) {
  for (size_t i = 0; i < table.size(); ++i)
    Describe(table[i], AddTo(response, table[i].field)).set_handle(handles[i]);
}

absl::Cord EncodeColumns(Table table, bool lists, const google::protobuf::Descriptor& response) {
  constexpr int kMapKey = 1, kMapValue = 2;
  absl::Cord fields;
  for (Column& column : table) {
    v1::Column wire;
    Describe(column, wire);
    if (lists) EncodeLists(std::exchange(column, column.Slice(0, 0)), wire);
    wire.set_validity(std::move(column.validity));
    absl::Cord bytes(wire.SerializeAsString());
    if (!column.data.empty())
      bytes.Append(EncodeField(v1::Column::kDataFieldNumber, std::move(column.data)));
    if (&response != v1::RunResponse::descriptor()) {
      fields.Append(
          EncodeField(response.FindFieldByName(column.field)->number(), std::move(bytes)));
      continue;
    }
    absl::Cord entry = EncodeField(kMapKey, absl::Cord(column.field));
    entry.Append(EncodeField(kMapValue, std::move(bytes)));
    fields.Append(EncodeField(v1::RunResponse::kOutputsFieldNumber, std::move(entry)));
  }
  return fields;
}

void PutShared(Table table, const std::vector<v1::SharedRows>& places,
               google::protobuf::Message& response) {
  for (size_t i = 0; i < table.size(); ++i) {
    v1::Column& wire = Describe(table[i], AddTo(response, table[i].field));
    *wire.mutable_shared() = places[i];
    wire.set_validity(std::move(table[i].validity));
  }
}

u64 RowsThatFit(const Table& columns, Form form, u64 bytes) {
  constexpr u64 kMessageOverhead = 256;  // the stats, and a total or a count
  constexpr u64 kColumnOverhead = 80;    // tags, lengths, the type and a place in a region
  u64 row_bits = 0;
  for (const Column& column : columns) {
    row_bits += form == Form::kLists    ? 8 * kListRowBytes
                : form == Form::kPacked ? 8 * Width(column.type) + 1
                                        : 1;
  }
  if (row_bits == 0) return ~u64{0};
  const u64 overhead = kMessageOverhead + kColumnOverhead * columns.size();
  return std::max<u64>(8 * (bytes - std::min(bytes, overhead)) / row_bits, 1);
}

v1::Scalar Encode(const Scalar& scalar) {
  v1::Scalar wire;
  if (const auto* number = std::get_if<i64>(&scalar)) wire.set_int_value(*number);
  if (const auto* number = std::get_if<u64>(&scalar)) wire.set_uint_value(*number);
  if (const auto* number = std::get_if<double>(&scalar)) wire.set_float_value(*number);
  if (const auto* truth = std::get_if<bool>(&scalar)) wire.set_bool_value(*truth);
  return wire;
}

}  // namespace lookback
