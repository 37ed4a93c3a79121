add_library(lookback_kernels STATIC src/compact.cu src/fold.cc src/marks.cu)
add_library(lookback::kernels ALIAS lookback_kernels)
target_link_libraries(lookback_kernels PUBLIC CUDA::cudart_static)
# A fused multiply-add rounds differently, and floats must have the same bits as on the CPU.
target_compile_options(lookback_kernels PUBLIC $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)

foreach(family IntegerSum IntegerProduct FloatSum FloatProduct Order Other)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/fold_${family}.cu)
  file(CONFIGURE OUTPUT ${source} CONTENT
       "#define LOOKBACK_FAMILY k${family}\n#include \"src/fold_family.cu\"\n")
  target_sources(lookback_kernels PRIVATE ${source})
endforeach()
target_include_directories(lookback_kernels PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
