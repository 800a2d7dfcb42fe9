# Defines quorem::quorem, the whole library; quorem::symbolic, the index expressions alone; and
# quorem::prover, which adds their proofs.
include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/quorem-targets.cmake)
