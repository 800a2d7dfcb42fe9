# Defines quorem::quorem, the whole library, and quorem::symbolic, the index expressions alone.
include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/quorem-targets.cmake)
