find_package(benchmark QUIET)
quorem_require(benchmark_FOUND "Google Benchmark" libbenchmark-dev)

file(GLOB sources CONFIGURE_DEPENDS *_benchmark.cc)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE quorem::quorem benchmark::benchmark_main)
endforeach()
