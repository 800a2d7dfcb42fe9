# Finds all that the build needs, and stops with the one command that installs whatever is missing.

set(missing_names "")
set(missing_packages "")

macro(quorem_require variable name debian_package)
  if(NOT ${variable})
    list(APPEND missing_names ${name})
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

macro(quorem_stop_if_any_missing)
  if(missing_names)
    list(JOIN missing_names ", " names)
    list(JOIN missing_packages " " packages)
    message(FATAL_ERROR "Quorem needs ${names}. On Debian or Ubuntu, run:\n"
                        "  sudo apt-get install ${packages}")
  endif()
endmacro()

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  # Nothing else can be looked for without it. Forgetting the answer makes the next run look again.
  unset(CMAKE_CXX_COMPILER CACHE)
  quorem_require(CMAKE_CXX_COMPILER "a C++20 compiler" g++)
  quorem_stop_if_any_missing()
endif()
enable_language(CXX)

find_package(Threads REQUIRED)
find_package(absl QUIET)
quorem_require(absl_FOUND Abseil libabsl-dev)
find_package(nlohmann_json QUIET)
quorem_require(nlohmann_json_FOUND nlohmann-json nlohmann-json3-dev)
find_path(QUOREM_XXHASH_INCLUDE_DIR xxhash.h)
quorem_require(QUOREM_XXHASH_INCLUDE_DIR xxHash libxxhash-dev)
find_path(QUOREM_XBYAK_INCLUDE_DIR xbyak/xbyak.h)
quorem_require(QUOREM_XBYAK_INCLUDE_DIR Xbyak libxbyak-dev)

# Only the headers: the loader is opened at run time.
find_path(QUOREM_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
quorem_require(QUOREM_VULKAN_INCLUDE_DIR "the Vulkan headers" libvulkan-dev)
find_path(QUOREM_SPIRV_INCLUDE_DIR spirv/unified1/spirv.hpp)
quorem_require(QUOREM_SPIRV_INCLUDE_DIR "the SPIR-V headers" spirv-headers)
find_path(QUOREM_SPIRV_TOOLS_INCLUDE_DIR spirv-tools/libspirv.h)
find_library(QUOREM_SPIRV_TOOLS NAMES libSPIRV-Tools.a SPIRV-Tools)
quorem_require(QUOREM_SPIRV_TOOLS SPIRV-Tools spirv-tools)

if(QUOREM_BUILD_TESTS)
  find_package(GTest QUIET)
  quorem_require(GTest_FOUND GoogleTest "libgtest-dev libgmock-dev")
endif()

if(QUOREM_BUILD_BENCHMARKS)
  find_package(benchmark QUIET)
  quorem_require(benchmark_FOUND "Google Benchmark" libbenchmark-dev)
endif()

if(QUOREM_BUILD_PYTHON)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  quorem_require(Python_FOUND "the headers of Python 3.11 or later" python3-dev)
endif()

quorem_stop_if_any_missing()

if(QUOREM_BUILD_PYTHON)
  # Where pip put pybind11, if it is not found by itself.
  execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
    OUTPUT_VARIABLE pybind11_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(pybind11 3.1 CONFIG QUIET HINTS ${pybind11_folder})
  if(NOT pybind11_FOUND)
    message(FATAL_ERROR
      "Quorem needs pybind11 3.1. Run:\n  ${Python_EXECUTABLE} -m pip install 'pybind11>=3.1'")
  endif()
endif()
