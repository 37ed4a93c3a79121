// Checks of a request's columns that several operations make. Each error names the column.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>
#include <vector>

#include "server/engine/column.h"
#include "server/engine/reader.h"

namespace lookback {

// The position of a field's one column.
absl::StatusOr<int> Required(const Table& table, std::string_view field);

// The length that the columns share, leaving out those of the field `apart`.
absl::StatusOr<u64> CommonRows(const Table& table, std::string_view apart = {});

absl::Status CheckIsBool(const Column& column);
absl::Status CheckIsInteger(const Column& column);
absl::Status CheckHasNoNulls(const Column& column, Reader& reader);

// Integers in [0, last] that never fall, none of them null, as UINT64 in host memory.
absl::StatusOr<Column> RisingPositions(const Column& given, u64 last, Reader& reader);

}  // namespace lookback
