// Partition. Up to 256 buckets take one pass. More are sorted a byte at a time, together with the
// rows' positions, from which the columns are then gathered.
#include <algorithm>

#include "../cuda_try.h"
#include "../device/partition.cuh"
#include "../launchers.h"
#include "../step_launchers.h"
#include "internal.h"

namespace lookback::gpu {
namespace {

static_assert(device::kBins == PartitionJob::kPassBuckets);
static_assert(device::kBinTileRows == PartitionJob::kTileRows);

template <class T>
device::ScatterArgs<T> Typed(const Move& move) {
  return {static_cast<const T*>(move.from.data), move.from.validity, static_cast<T*>(move.to.data),
          move.to.validity};
}

class Pass {
 public:
  Pass(const PartitionJob& job, const void* buckets, int shift, u64* offsets, Workspace& workspace,
       cudaStream_t stream)
      : pass_{.buckets = buckets,
              .bucket_width = Width(job.buckets.type),
              .shift = shift,
              .bins = std::min<u32>(((job.bucket_count - 1) >> shift) + 1, device::kBins),
              .rows = job.rows,
              .tiles = static_cast<u32>(job.tiles()),
              .stretch_tiles = job.stretch_tiles(),
              .stretches = static_cast<u32>(job.stretches()),
              .offsets = offsets},
        workspace_(workspace),
        stream_(stream) {
    if (pass_.tiles == 1) return;
    pass_.bases = static_cast<u64*>(job.scratch);
    pass_.counts = reinterpret_cast<u32*>(pass_.bases + u64{pass_.stretches} * device::kBins);
    pass_.earlier = reinterpret_cast<u16*>(pass_.counts + u64{pass_.stretches} * device::kBins);
  }

  cudaError_t Count() const {
    if (pass_.tiles == 1) return cudaSuccess;
    WithWidth(pass_.bucket_width, [&]<class B>(B) {
      device::CountBins<B><<<pass_.stretches, device::kBins, 0, stream_>>>(pass_);
    });
    LOOKBACK_CUDA_TRY(cudaGetLastError());
    const Fold sum{.op = Operator::kSum,
                   .input = {Type::kUint32, pass_.counts},
                   .output_type = Type::kUint64,
                   .output = {pass_.bases}};
    return Run(ScanJob{.rows = u64{pass_.stretches} * pass_.bins, .fold = sum, .exclusive = true},
               workspace_, stream_);
  }

  cudaError_t Scatter(const Move& move) const {
    LOOKBACK_CUDA_TRY(MarkAll(move.to.validity, pass_.rows, stream_));
    return WithWidth(Width(move.from.type), [&]<class T>(T) {
      if (pass_.bins <= 16) return Launch<T, 4, 1>(move);
      if constexpr (sizeof(T) <= 4) {
        int room = 0;
        LOOKBACK_CUDA_TRY(cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                                 workspace_.device()));
        // Where tiles are so many that pairs of them still fill the GPU.
        if (pass_.stretch_tiles > 1 && room >= sizeof(device::ScatterTile<T, 2>))
          return Launch<T, 8, 2>(move);
      }
      return Launch<T, 8, 1>(move);
    });
  }

 private:
  template <class T, int kBinBits, int kTiles>
  cudaError_t Launch(const Move& move) const {
    constexpr int kBytes = sizeof(device::ScatterTile<T, kTiles>);
    const auto kernel = device::ScatterKernel<T, kBinBits, kTiles>;
    if constexpr (kBytes > 48 * 1024) {
      LOOKBACK_CUDA_TRY(
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
    }
    kernel<<<CeilDiv(pass_.tiles, kTiles), device::kBins, kBytes, stream_>>>(pass_, Typed<T>(move));
    return cudaGetLastError();
  }

  device::PartitionPass pass_;
  Workspace& workspace_;
  cudaStream_t stream_;
};

constexpr int kThreads = 256;

template <class B>
__global__ void FindOffsets(const B* sorted, u64 rows, u64* offsets, u32 bucket_count) {
  const u64 bucket = u64{blockIdx.x} * kThreads + threadIdx.x;
  if (bucket > bucket_count) return;
  u64 low = 0;
  for (u64 high = rows; low < high;) {
    const u64 middle = (low + high) / 2;
    if (sorted[middle] < bucket) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  offsets[bucket] = low;
}

cudaError_t RunOnePass(const PartitionJob& job, Workspace& workspace, cudaStream_t stream) {
  const Pass pass(job, job.buckets.data, 0, job.offsets, workspace, stream);
  LOOKBACK_CUDA_TRY(pass.Count());
  for (const Move& move : job.columns) LOOKBACK_CUDA_TRY(pass.Scatter(move));
  // Every scatter writes the offsets, so there must be one, even of nothing.
  if (job.indices == nullptr && !job.columns.empty()) return cudaSuccess;
  return pass.Scatter({{Type::kUint64}, {job.indices}});
}

cudaError_t RunPasses(const PartitionJob& job, Workspace& workspace, cudaStream_t stream) {
  const void* buckets = job.buckets.data;
  const u64* indices = nullptr;
  for (int byte = 0; byte < 4 && (job.bucket_count - 1) >> 8 * byte != 0; ++byte) {
    const bool is_last = byte == 3 || (job.bucket_count - 1) >> 8 * (byte + 1) == 0;
    u8* const sorted = static_cast<u8*>(job.scratch) + job.count_bytes() +
                       byte % 2 * (job.bucket_bytes() + job.index_bytes());
    u64* const moved =
        is_last && job.indices ? job.indices : reinterpret_cast<u64*>(sorted + job.bucket_bytes());
    const Pass pass(job, buckets, 8 * byte, nullptr, workspace, stream);
    LOOKBACK_CUDA_TRY(pass.Count());
    LOOKBACK_CUDA_TRY(pass.Scatter({{job.buckets.type, buckets}, {sorted}}));
    LOOKBACK_CUDA_TRY(pass.Scatter({{Type::kUint64, indices}, {moved}}));
    buckets = sorted;
    indices = moved;
  }
  WithWidth(Width(job.buckets.type), [&]<class B>(B) {
    FindOffsets<<<job.bucket_count / kThreads + 1, kThreads, 0, stream>>>(
        static_cast<const B*>(buckets), job.rows, job.offsets, job.bucket_count);
  });
  LOOKBACK_CUDA_TRY(cudaGetLastError());
  return Run(GatherJob::Of(job.columns, job.rows, {Type::kUint64, indices}, job.rows), workspace,
             stream);
}

}  // namespace

cudaError_t Run(const PartitionJob& job, Workspace& workspace, cudaStream_t stream) {
  return job.bucket_count <= job.kPassBuckets ? RunOnePass(job, workspace, stream)
                                              : RunPasses(job, workspace, stream);
}

}  // namespace lookback::gpu
