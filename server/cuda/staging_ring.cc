#include "server/cuda/staging_ring.h"

#include <algorithm>

#include "kernels/cuda_try.h"
#include "server/memory/cords.h"

namespace lookback {

cudaError_t StagingRing::Init(cudaStream_t stream) {
  stream_ = stream;
  for (CudaEvent& event : copied_) {
    LOOKBACK_CUDA_TRY(CreateInto(event, cudaEventCreateWithFlags, cudaEventDisableTiming));
  }
  return CreateInto(memory_, cudaMallocHost, kSlots * kSlotBytes);
}

cudaError_t StagingRing::Upload(void* to, const absl::Cord& from) {
  absl::Cord::CharIterator next = from.char_begin();
  for (u64 done = 0; done < from.size(); done += kSlotBytes) {
    const u64 turn = next_upload_++;
    const u64 bytes = std::min(kSlotBytes, from.size() - done);
    LOOKBACK_CUDA_TRY(cudaEventSynchronize(Copied(turn)));
    ReadNext(next, bytes, Slot(turn));
    LOOKBACK_CUDA_TRY(cudaMemcpyAsync(static_cast<char*>(to) + done, Slot(turn), bytes,
                                      cudaMemcpyHostToDevice, stream_));
    LOOKBACK_CUDA_TRY(cudaEventRecord(Copied(turn), stream_));
  }
  return cudaSuccess;
}

// The stream's own order keeps these copies behind any upload that still reads a slot.
cudaError_t StagingRing::Download(const void* from, u64 bytes, std::string& to) {
  const u64 turns = CeilDiv(bytes, kSlotBytes);
  const auto bytes_of = [&](u64 turn) { return std::min(kSlotBytes, bytes - turn * kSlotBytes); };
  to.reserve(to.size() + bytes);
  for (u64 started = 0, drained = 0; drained < turns; ++drained) {
    for (; started < std::min(turns, drained + kSlots); ++started) {
      LOOKBACK_CUDA_TRY(cudaMemcpyAsync(Slot(started),
                                        static_cast<const char*>(from) + started * kSlotBytes,
                                        bytes_of(started), cudaMemcpyDeviceToHost, stream_));
      LOOKBACK_CUDA_TRY(cudaEventRecord(Copied(started), stream_));
    }
    LOOKBACK_CUDA_TRY(cudaEventSynchronize(Copied(drained)));
    to.append(Slot(drained), bytes_of(drained));
  }
  return cudaSuccess;
}

}  // namespace lookback
