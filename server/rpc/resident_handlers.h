// The methods that make, read and end resident columns.
#pragma once

#include "server/rpc/serving.h"

namespace lookback {

absl::Status ServeUpload(const Serving& serving);
absl::Status ServeDownload(const Serving& serving);
absl::Status ServeRenew(const Serving& serving);
absl::Status ServeRelease(const Serving& serving);

}  // namespace lookback
