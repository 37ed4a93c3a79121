// A C++ client for Lookback.
#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/channel.h>

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "lookback/v1/service.grpc.pb.h"

namespace lookback::client {

// Takes the contract's requests at any size. A large one is cut into a stream, which is read while
// it is written, and the responses are joined: the result has the bits of one unary call. Only
// packed columns are cut, and a reverse scan or segments by offsets cannot be. Thread-safe.
class Client {
 public:
  struct Options {
    size_t chunk_bytes = size_t{1} << 20;  // of input in one message
  };

  // Connects, without TLS, on first use.
  explicit Client(const std::string& address) : Client(address, Options()) {}
  Client(const std::string& address, Options options);
  Client(const std::shared_ptr<grpc::Channel>& channel, Options options);

  absl::StatusOr<v1::ScanResponse> Scan(v1::ScanRequest request) const;
  absl::StatusOr<v1::ReduceByKeyResponse> ReduceByKey(v1::ReduceByKeyRequest request) const;
  absl::StatusOr<v1::CompactResponse> Compact(v1::CompactRequest request) const;
  absl::StatusOr<v1::GetServerInfoResponse> GetServerInfo() const;

 private:
  std::unique_ptr<v1::LookbackService::Stub> stub_;
  Options options_;
};

template <class T>
constexpr v1::DataType DataTypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<T, bool>) return v1::DATA_TYPE_BOOL;
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? v1::DATA_TYPE_FLOAT32 : v1::DATA_TYPE_FLOAT64;
  const int doublings = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  return static_cast<v1::DataType>(
      (std::is_signed_v<T> ? v1::DATA_TYPE_INT8 : v1::DATA_TYPE_UINT8) + doublings);
}

// A packed column of a contiguous range of numbers.
template <class Range>
v1::Column ToColumn(const Range& range) {
  const std::span rows(range);
  v1::Column column;
  column.set_type(DataTypeOf<typename decltype(rows)::value_type>());
  column.mutable_data()->assign(reinterpret_cast<const char*>(rows.data()), rows.size_bytes());
  return column;
}

// The rows of a packed column of T. A null row is 0: see IsNull.
template <class T>
absl::StatusOr<std::vector<T>> ToVector(const v1::Column& column) {
  if (column.type() != DataTypeOf<T>() || (column.data().empty() && column.length() != 0)) {
    return absl::InvalidArgumentError("the column is not packed " +
                                      v1::DataType_Name(DataTypeOf<T>()));
  }
  if constexpr (std::is_same_v<T, bool>) {
    return std::vector<bool>(column.data().begin(), column.data().end());
  } else {
    std::vector<T> rows(column.data().size() / sizeof(T));
    column.data().copy(reinterpret_cast<char*>(rows.data()), rows.size() * sizeof(T));
    return rows;
  }
}

inline bool IsNull(const v1::Column& packed, size_t row) {
  return !packed.validity().empty() && (packed.validity()[row / 8] >> row % 8 & 1) == 0;
}

}  // namespace lookback::client
