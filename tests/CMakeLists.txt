find_package(GTest REQUIRED)

# One executable a layer, linked to that layer alone, so that a dependency the wrong way fails.
foreach(layer symbolic codegen backends core)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cc)
  if(sources)
    add_executable(${layer}_test ${sources})
    # Optimising the assertion macros takes longer than running them.
    target_compile_options(${layer}_test PRIVATE -O0)
    target_link_libraries(${layer}_test PRIVATE quorem::${layer} GTest::gmock_main)
    add_test(NAME ${layer} COMMAND ${layer}_test)
  endif()
endforeach()
