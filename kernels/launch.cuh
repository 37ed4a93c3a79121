// Runs an algorithm of device/skeleton.cuh on the driver that suits the GPU.
#pragma once

#include <algorithm>
#include <atomic>

#include "cuda_try.h"
#include "device/pipeline.cuh"
#include "device/plain.cuh"
#include "workspace.h"

namespace lookback::gpu {

// Whether this device can run A's pipeline: it has the shared memory, and the kernel was compiled
// for sm_90 or later. The first call on a device also grants the kernel that memory.
template <class A>
cudaError_t PipelineFits(int device, bool* fits) {
  enum : u8 { kUnknown, kFits, kDoesNot };
  static std::atomic<u8> known[256];
  if (known[device] == kUnknown) {
    int room = 0;
    cudaFuncAttributes kernel{};
    LOOKBACK_CUDA_TRY(
        cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    LOOKBACK_CUDA_TRY(cudaFuncGetAttributes(&kernel, device::PipelineKernel<A>));
    const bool suits = room >= device::kPipelineSharedBytes && kernel.ptxVersion >= 90;
    if (suits) {
      LOOKBACK_CUDA_TRY(cudaFuncSetAttribute(device::PipelineKernel<A>,
                                             cudaFuncAttributeMaxDynamicSharedMemorySize,
                                             sizeof(device::Ring<A>)));
    }
    known[device] = suits ? kFits : kDoesNot;
  }
  *fits = known[device] == kFits;
  return cudaSuccess;
}

template <class A>
cudaError_t Launch(const A& algorithm, Workspace& workspace, cudaStream_t stream) {
  static_assert(sizeof(typename A::Agg) <= Workspace::kPrefixBytes);
  bool pipelined = false;
  if (!workspace.force_plain) LOOKBACK_CUDA_TRY(PipelineFits<A>(workspace.device(), &pipelined));
  const u64 cell = pipelined ? sizeof(device::DigestCell<A>) : sizeof(device::AggCell<A>);
  const u64 most = std::min<u64>(workspace.cell_bytes() / cell, 1 << 30);
  const u64 tiles = algorithm.tiles();

  for (u64 index = 0, first = 0; first < tiles; ++index, first += most) {
    device::Batch batch{
        .first_tile = first,
        .tiles = static_cast<u32>(std::min(tiles - first, most)),
        .ticket = workspace.ticket(),
        .cells = workspace.cells(),
        .prefix_in = first == 0 ? nullptr : workspace.prefix(index),
        .prefix_out = first + most >= tiles ? nullptr : workspace.prefix(index + 1)};
    LOOKBACK_CUDA_TRY(workspace.NextEpoch(stream, &batch.epoch));
    if (pipelined) {
      const u32 blocks = std::min<u32>(batch.tiles, workspace.blocks);
      device::PipelineKernel<<<blocks, device::kPipelineThreads, sizeof(device::Ring<A>), stream>>>(
          algorithm, batch);
    } else {
      device::PlainKernel<<<batch.tiles, device::kTileThreads, 0, stream>>>(algorithm, batch);
    }
    LOOKBACK_CUDA_TRY(cudaGetLastError());
  }
  return cudaSuccess;
}

}  // namespace lookback::gpu
