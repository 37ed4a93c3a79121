include(CMakeFindDependencyMacro)
find_dependency(CUDAToolkit)
include(${CMAKE_CURRENT_LIST_DIR}/lookback-kernels-targets.cmake)

# The headers need C++20. A compile feature would say so, but CMake 3.25.1 has none for CUDA.
set_property(TARGET lookback::kernels APPEND PROPERTY INTERFACE_COMPILE_OPTIONS -std=c++20)
