cmake_minimum_required(VERSION 3.22)
project(quorem VERSION 0.1.0 LANGUAGES NONE)

option(QUOREM_BUILD_TESTS "Build the GoogleTest suites" OFF)
option(QUOREM_BUILD_BENCHMARKS "Build the Google Benchmark programs" OFF)
option(QUOREM_BUILD_PYTHON "Build the Python module" OFF)

include(cmake/Dependencies.cmake)
include(cmake/Compiler.cmake)
include(cmake/Layers.cmake)
include(cmake/Precompiled.cmake)
include(cmake/Unity.cmake)

quorem_add_precompiled(quorem_layer_headers)
add_subdirectory(symbolic)
add_subdirectory(codegen)
add_subdirectory(backends)
add_subdirectory(core)
add_subdirectory(viz)

# What users link.
add_library(quorem INTERFACE)
add_library(quorem::quorem ALIAS quorem)
target_link_libraries(quorem INTERFACE quorem::viz)

include(cmake/Install.cmake)

if(QUOREM_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(QUOREM_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(QUOREM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
