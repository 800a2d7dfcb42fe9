cmake_minimum_required(VERSION 3.22)
project(quorem VERSION 0.1.0 LANGUAGES CXX)

option(QUOREM_BUILD_TESTS "Build the GoogleTest suites" OFF)

include(cmake/Layers.cmake)

find_package(absl REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(symbolic)
add_subdirectory(codegen)
add_subdirectory(backends)
add_subdirectory(core)

if(QUOREM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
