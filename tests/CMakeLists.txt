include(GoogleTest)

set(test_environment QUOREM_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache)

# Optimising the assertion macros takes longer than running them.
add_compile_options(-O0)
# A precompiled header is made as a library is, and must match the executables that use it.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
quorem_add_precompiled(quorem_test_headers <gmock/gmock.h>)
target_link_libraries(quorem_test_headers PRIVATE GTest::gmock)

# One executable a layer, linked to that layer alone, so that a dependency the wrong way fails.
foreach(layer symbolic codegen backends core viz)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cc)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_precompile_headers(${layer}_test REUSE_FROM quorem_test_headers)
    quorem_unite_folders(${layer}_test)
    target_link_libraries(${layer}_test PRIVATE quorem::${layer} GTest::gmock_main)
    gtest_discover_tests(${layer}_test TEST_PREFIX ${layer}. NO_PRETTY_VALUES
      TEST_FILTER -AccuracyTable.* # It prints the manual's table, and checks nothing.
      DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
      PROPERTIES ENVIRONMENT ${test_environment} TIMEOUT 600)
  endif()
endforeach()
target_link_libraries(symbolic_test PRIVATE quorem::prover)
include(core/docs.cmake)

add_test(NAME install COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
  -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/install/run_examples.cmake)
set_tests_properties(install PROPERTIES ENVIRONMENT ${test_environment} TIMEOUT 600)

# Never built: it tells linters and editors how the examples and the fuzzer compile.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/cpp/*.cc)
add_library(examples OBJECT EXCLUDE_FROM_ALL ${examples} fuzz/parsers.cc)
target_link_libraries(examples PRIVATE quorem::quorem)
