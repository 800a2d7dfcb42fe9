# The package that find_package(quorem) finds. Each layer installs its own library and headers.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/quorem)
write_basic_package_version_file(quorem-config-version.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS quorem EXPORT quorem)
install(EXPORT quorem NAMESPACE quorem:: FILE quorem-targets.cmake
  DESTINATION ${package_folder} COMPONENT cpp)
install(FILES cmake/quorem-config.cmake ${PROJECT_BINARY_DIR}/quorem-config-version.cmake
  DESTINATION ${package_folder} COMPONENT cpp)
