find_package(CLI11 REQUIRED)
find_package(civetweb REQUIRED)

add_executable(lookback-bench echo.cc load.cc main.cc resident.cc soak.cc workload.cc)
target_link_libraries(lookback-bench PRIVATE
  lookback::client CLI11::CLI11 absl::str_format absl::synchronization absl::time civetweb::civetweb)
install(TARGETS lookback-bench COMPONENT server)
