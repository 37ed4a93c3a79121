find_package(CLI11 REQUIRED)
find_package(TBB REQUIRED)
find_package(civetweb REQUIRED)
find_package(hwy REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)

add_compile_definitions(LOOKBACK_VERSION="${PROJECT_VERSION}")

add_library(lookback_engine STATIC
  engine/admission.cc engine/checks.cc engine/column.cc engine/compact.cc engine/compact_pool.cc
  engine/fold_rules.cc engine/frame.cc engine/launch.cc engine/partition.cc engine/predicate.cc
  engine/reader.cc engine/reduce_by_key.cc engine/scalar.cc engine/scan.cc engine/scheduler.cc
  engine/segmenter.cc engine/slide.cc engine/store.cc engine/stream.cc engine/uploader.cc
  memory/pool.cc)
target_link_libraries(lookback_engine PUBLIC absl::statusor absl::str_format absl::strings Threads::Threads)

add_library(lookback_cpu STATIC
  cpu/compact.cc cpu/compact_pool.cc cpu/cpu_backend.cc cpu/fold.cc cpu/look_back.cc cpu/marks.cc
  cpu/partition.cc cpu/vectors.cc)
target_link_libraries(lookback_cpu PUBLIC lookback_engine TBB::tbb PRIVATE hwy::hwy)
target_compile_options(lookback_cpu PRIVATE $<$<CONFIG:Release>:-ftree-vectorize -fvect-cost-model=dynamic>)

add_library(lookback_cuda STATIC)
target_link_libraries(lookback_cuda PUBLIC lookback_engine)
if(TARGET lookback::kernels)
  target_sources(lookback_cuda PRIVATE cuda/cuda_backend.cc cuda/staging_ring.cc)
  target_link_libraries(lookback_cuda PRIVATE lookback::kernels)
else()
  target_sources(lookback_cuda PRIVATE cuda/no_cuda.cc)
endif()

add_library(lookback_rpc STATIC
  metrics/metrics.cc rpc/call.cc rpc/decode_columns.cc rpc/encode_columns.cc rpc/handlers.cc
  rpc/options.cc rpc/resident_handlers.cc rpc/run_handler.cc rpc/server.cc
  rpc/serving.cc rpc/wire.cc)
target_link_libraries(lookback_rpc PUBLIC
  lookback_engine lookback_proto gRPC::grpc++_reflection prometheus-cpp::core)

# Reflection can describe gRPC's built-in health service only if its descriptor is linked in.
find_path(LOOKBACK_GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED)
lookback_generate(health_sources ${LOOKBACK_GRPC_PROTO_DIR} grpc/health/v1/health.proto)

add_executable(lookbackd flags.cc main.cc metrics/http_endpoint.cc ${health_sources})
target_link_libraries(lookbackd PRIVATE
  lookback_cpu lookback_cuda lookback_rpc CLI11::CLI11 absl::time civetweb::civetweb-cpp spdlog::spdlog)
