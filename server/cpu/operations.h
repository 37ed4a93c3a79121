// The operations on host memory. Each returns when it is done, and may use all cores.
#pragma once

#include "kernels/jobs.h"

namespace lookback::cpu {

void Run(const ScanJob& job);
void Run(const ReduceJob& job);
void Run(const CompactJob& job);

}  // namespace lookback::cpu
