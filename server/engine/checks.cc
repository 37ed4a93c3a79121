#include "server/engine/checks.h"

#include <cstring>
#include <string>

#include "server/engine/scalar.h"
#include "server/status.h"

namespace lookback {

absl::StatusOr<int> Required(const Table& table, std::string_view field) {
  const std::vector<int> found = Find(table, field);
  if (found.empty()) return Invalid("%s is required", std::string(field));
  return found[0];
}

absl::StatusOr<u64> CommonRows(const Table& table, std::string_view apart) {
  const Column* first = nullptr;
  for (const Column& column : table) {
    if (column.field == apart) continue;
    if (first == nullptr) first = &column;
    if (column.rows != first->rows) {
      return Invalid("%s has %d rows but %s has %d", column.Name(), column.rows, first->Name(),
                     first->rows);
    }
  }
  return first == nullptr ? 0 : first->rows;
}

absl::Status CheckIsBool(const Column& column) {
  if (column.type == Type::kBool) return absl::OkStatus();
  return Invalid("%s is %s but must be BOOL", column.Name(), Info(column.type).name);
}

absl::Status CheckIsInteger(const Column& column) {
  if (IsInteger(column.type)) return absl::OkStatus();
  return Invalid("%s is %s but must have an integer type", column.Name(), Info(column.type).name);
}

absl::Status CheckHasNoNulls(const Column& column, Reader& reader) {
  if (column.validity.empty() && !column.resident_validity) return absl::OkStatus();
  LOOKBACK_ASSIGN(const auto row, reader.FirstFailure(column, RangeTest::Everything()));
  return row ? Invalid("%s[%d] is null, which no row of it may be", column.Name(), *row)
             : absl::OkStatus();
}

absl::StatusOr<Column> RisingPositions(const Column& given, u64 last, Reader& reader) {
  constexpr u64 kMostResident = 1 << 26;  // they pass through host memory
  LOOKBACK_TRY(CheckIsInteger(given));
  LOOKBACK_TRY(CheckHasNoNulls(given, reader));
  if (given.IsResident() && given.rows > kMostResident) {
    return Exhausted("%s has %d rows but the limit is %d; split the request", given.Name(),
                     given.rows, kMostResident);
  }
  LOOKBACK_ASSIGN(const Column column, reader.Read(given, 0, given.rows));
  const u64 most = std::min(last, static_cast<u64>(Highest(column.type)));
  Column positions{column.field, column.index, Type::kUint64, column.rows};
  positions.data.resize(column.rows * sizeof(u64));
  for (u64 row = 0, previous = 0; row < column.rows; ++row) {
    const u64 position = column.BitsAt(row);
    if (position > most) {
      return Invalid("%s[%d] is %s, outside [0, %d]", column.Name(), row,
                     ToString(FromBits(position, column.type)), last);
    }
    if (position < previous) {
      return Invalid("%s[%d] is %d, less than the %d before it", column.Name(), row, position,
                     previous);
    }
    std::memcpy(&positions.data[row * sizeof(u64)], &position, sizeof(u64));
    previous = position;
  }
  return positions;
}

}  // namespace lookback
