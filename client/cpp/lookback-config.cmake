include(${CMAKE_CURRENT_LIST_DIR}/Grpc.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/lookback-targets.cmake)
