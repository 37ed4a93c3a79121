#pragma once

#include <cuda_runtime_api.h>

// Returns the error of a CUDA call that fails.
#define LOOKBACK_CUDA_TRY(...)                                   \
  do {                                                           \
    if (const cudaError_t error_ = (__VA_ARGS__)) return error_; \
  } while (false)
