// Between raw messages and protobuf objects.
#pragma once

#include <absl/status/statusor.h>
#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "kernels/portable.h"

namespace lookback {

// Looks through the bytes before it parses them, since a small message can expand a hundredfold.
// Refuses unknown fields, too many sub-messages, and lists that would take more than `most_bytes`.
absl::Status Parse(grpc::ByteBuffer bytes, u64 most_bytes, google::protobuf::Message& message);

absl::StatusOr<grpc::ByteBuffer> Serialize(const google::protobuf::Message& message,
                                           u64 most_bytes);

}  // namespace lookback
