#include <algorithm>

#include "../cuda_try.h"
#include "../device/warp.cuh"
#include "../step_launchers.h"

namespace lookback::gpu {
namespace {

constexpr int kThreads = 512;

template <class T>
__global__ __launch_bounds__(kThreads) void SurveyRows(const SurveyJob job) {
  Survey mine;
#pragma unroll 4
  for (u64 row = u64{blockIdx.x} * kThreads + threadIdx.x; row < job.rows;
       row += u64{gridDim.x} * kThreads) {
    job.Visit<T>(row, mine);
  }
  mine.ForEachField(*job.survey, [](u64 least, u64& all) {
    for (int distance = 16; distance != 0; distance /= 2) {
      Survey::Lower(least, __shfl_xor_sync(device::kAllLanes, least, distance));
    }
    if (device::Lane() == 0 && least != Survey::kNone)
      atomicMin(reinterpret_cast<unsigned long long*>(&all), least);
  });
}

}  // namespace

cudaError_t Run(const SurveyJob& job, Workspace& workspace, cudaStream_t stream) {
  LOOKBACK_CUDA_TRY(cudaMemsetAsync(job.survey, 0xff, sizeof(Survey), stream));
  const u64 blocks = std::clamp<u64>(job.rows / (4 * kThreads), 1, 4 * workspace.blocks);
  WithWidth(Width(job.column.type),
            [&]<class T>(T) { SurveyRows<T><<<blocks, kThreads, 0, stream>>>(job); });
  return cudaGetLastError();
}

}  // namespace lookback::gpu
