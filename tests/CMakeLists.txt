if(TARGET lookback::kernels)
  find_package(benchmark REQUIRED)
  add_executable(lookback-kernel-bench bench/check.cu bench/compact_cases.cu bench/fold_cases.cu
                                       bench/general_cases.cu bench/harness.cu bench/inputs.cu)
  target_compile_options(lookback-kernel-bench PRIVATE --extended-lambda --expt-relaxed-constexpr)
  target_link_libraries(lookback-kernel-bench lookback::kernels benchmark::benchmark)
endif()
