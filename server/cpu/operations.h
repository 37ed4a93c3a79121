// The operations on host memory. Each returns when it is done, and may use all cores.
#pragma once

#include "kernels/jobs.h"
#include "kernels/partition_job.h"
#include "kernels/pool_job.h"

namespace lookback::cpu {

void Run(const ScanJob& job);
void Run(const ReduceJob& job);
void Run(const CompactJob& job);
void Run(const PartitionJob& job);
void Run(const PoolJob& job);

}  // namespace lookback::cpu
