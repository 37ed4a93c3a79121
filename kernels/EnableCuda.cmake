# Turns on CUDA with C++20. A development build compiles one architecture: that of this machine's
# first GPU, or else Hopper's. LOOKBACK_ALL_GPUS compiles sm_75 to sm_120.
option(LOOKBACK_ALL_GPUS "Compile the kernels for every supported GPU" OFF)
if(LOOKBACK_ALL_GPUS)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 100-real 120)
elseif(NOT CMAKE_CUDA_ARCHITECTURES)
  execute_process(COMMAND nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capability ERROR_QUIET)
  if(capability MATCHES "^([0-9]+)\\.([0-9])")
    set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-real)
  else()
    set(CMAKE_CUDA_ARCHITECTURES 90-real)
  endif()
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12.0 REQUIRED)

# CMake learns of this flag only in 3.25.2, and Debian 12 has 3.25.1.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
