// The CUDA back end of a build without nvcc.
#include "server/cuda/cuda_backend.h"

namespace lookback {

absl::StatusOr<Backend> CreateCudaBackend(const CudaOptions& /*options*/) {
  return absl::NotFoundError("this build has no CUDA support");
}

}  // namespace lookback
