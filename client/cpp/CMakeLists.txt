add_library(lookback_client STATIC src/chunks.cc src/client.cc)
add_library(lookback::client ALIAS lookback_client)
target_include_directories(lookback_client PUBLIC include)
target_link_libraries(lookback_client PUBLIC lookback_proto absl::statusor Threads::Threads)
