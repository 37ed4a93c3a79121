// The methods that make, read and end resident columns.
#pragma once

#include "server/rpc/serving.h"

namespace lookback {

absl::Status ServeUpload(Serving& serving);
absl::Status ServeDownload(Serving& serving);
absl::Status ServeRenew(Serving& serving);
absl::Status ServeRelease(Serving& serving);

}  // namespace lookback
