# The library, its headers, the command line, and what find_package(samebits) reads.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/samebits)
install(TARGETS samebits EXPORT samebits-targets)
install(DIRECTORY include/samebits DESTINATION include)
install(EXPORT samebits-targets NAMESPACE samebits:: DESTINATION ${config_folder})
configure_file(cmake/samebits-config.cmake.in samebits-config.cmake @ONLY)
write_basic_package_version_file(samebits-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/standard-library.cmake ${PROJECT_BINARY_DIR}/samebits-config.cmake
  ${PROJECT_BINARY_DIR}/samebits-config-version.cmake DESTINATION ${config_folder})
if(SAMEBITS_CLI)
  install(TARGETS samebits_cli)
endif()
