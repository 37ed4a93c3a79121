// The options of a request whose columns have been taken out.
#pragma once

#include <absl/status/statusor.h>

#include "lookback/v1/operations.pb.h"
#include "server/engine/compact.h"
#include "server/engine/compact_pool.h"
#include "server/engine/partition.h"
#include "server/engine/reduce_by_key.h"
#include "server/engine/scan.h"

namespace lookback {

absl::StatusOr<ScanOptions> DecodeOptions(const v1::ScanRequest& request);
absl::StatusOr<ReduceOptions> DecodeOptions(const v1::ReduceByKeyRequest& request);
absl::StatusOr<CompactOptions> DecodeOptions(const v1::CompactRequest& request);
absl::StatusOr<PartitionOptions> DecodeOptions(const v1::PartitionRequest& request);
absl::StatusOr<PoolOptions> DecodeOptions(const v1::CompactPoolRequest& request);

// Whether the response's columns are lists.
absl::StatusOr<bool> DecodeEncoding(int encoding, bool prefers_lists);

// Fails if a later message of a stream sets an option to something other than the first did.
absl::Status CheckRepeats(const google::protobuf::Message& later,
                          const google::protobuf::Message& first);

}  // namespace lookback
