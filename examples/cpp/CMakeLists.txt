# Builds against an installed Quorem:
#   cmake -S examples/cpp -B build/examples -DCMAKE_PREFIX_PATH=<where Quorem is installed>
cmake_minimum_required(VERSION 3.22)
project(quorem_examples LANGUAGES CXX)

find_package(quorem REQUIRED)

add_executable(tensors tensors.cc)
target_link_libraries(tensors PRIVATE quorem::quorem)

add_executable(indices indices.cc)
target_link_libraries(indices PRIVATE quorem::symbolic)
