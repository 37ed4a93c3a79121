#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <string>
#include <vector>

#include "lookback/v1/operations.pb.h"

namespace lookback::bench {

// The rows that a response holds, and its stats.
struct Answer {
  std::vector<const std::string*> columns;
  const v1::Stats& stats;
};

// One request, and what a serial loop says its results are. Sending it many times in a stream gives
// those results as many times.
struct Workload {
  std::string method;  // the unary one
  grpc::ByteBuffer request;
  size_t bytes;  // of rows in the request
  const google::protobuf::Message* response;
  std::function<Answer(const google::protobuf::Message&)> read;
  std::vector<std::string> expected;
};

// `operation` is scan, reduce_by_key or compact, and `type` is i8 to i64, f32 or f64.
Workload MakeWorkload(const std::string& operation, const std::string& type, size_t bytes);

// A scan whose result is its input, as the echo server answers it.
Workload MakeEcho(size_t bytes);

}  // namespace lookback::bench
