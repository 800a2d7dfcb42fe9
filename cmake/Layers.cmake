set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)

find_program(QUOREM_CCACHE ccache)
if(QUOREM_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${QUOREM_CCACHE})
endif()

# Makes the current folder the library quorem::<name>. Headers under include/ are public; the rest
# are private, and are included by their path from the repository's root.
function(quorem_add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc *.h)
  add_library(quorem_${name} STATIC ${sources})
  set_target_properties(quorem_${name} PROPERTIES LINKER_LANGUAGE CXX)
  add_library(quorem::${name} ALIAS quorem_${name})
  target_compile_features(quorem_${name} PUBLIC cxx_std_20)
  target_include_directories(quorem_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(quorem_${name} PUBLIC ${ARGN})
endfunction()

# Stops with the command that installs a dependency, unless `variable` says that it was found.
function(quorem_require variable name debian_package)
  if(NOT ${variable})
    message(FATAL_ERROR "Quorem needs ${name}. On Debian or Ubuntu, run:\n"
                        "  sudo apt-get install ${debian_package}")
  endif()
endfunction()
