# The Debian package of the server. Its dependencies are those of the distribution that builds it.
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright COMPONENT server)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};${PROJECT_NAME};server;/")
set(CPACK_PACKAGE_CONTACT "The Lookback project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU scan, reduce-by-key and compaction over gRPC")
set(CPACK_PACKAGE_DESCRIPTION "The server lookbackd, and its load generator lookback-bench.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
