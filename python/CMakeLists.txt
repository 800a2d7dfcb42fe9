file(GLOB_RECURSE sources CONFIGURE_DEPENDS bindings/*.cc bindings/*.h)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE quorem::quorem)
quorem_add_precompiled(quorem_binding_headers <pybind11/pybind11.h> <pybind11/stl.h>)
target_link_libraries(quorem_binding_headers PRIVATE pybind11::module)
set_target_properties(quorem_binding_headers PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_precompile_headers(_core REUSE_FROM quorem_binding_headers)
quorem_unite_folders(_core)
# Glue gains nothing from the optimiser but a slower build.
target_compile_options(_core PRIVATE -O1)
target_compile_options(quorem_binding_headers PRIVATE -O1)
target_compile_definitions(_core PRIVATE QUOREM_VERSION="${PROJECT_VERSION}")
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

# The build folder holds a whole package, of the module and links to the sources, for PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/quorem)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/quorem quorem/*)
list(FILTER entries EXCLUDE REGEX "__pycache__|\\.so$")
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/quorem/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

# Where the package z3-solver keeps libz3.
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/../z3/lib
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS _core LIBRARY DESTINATION quorem COMPONENT python)

# The module holds these libraries' code, so a wheel carries their notices, where Debian has them.
if(SKBUILD)
  set(notices DESTINATION ${SKBUILD_METADATA_DIR}/licenses OPTIONAL COMPONENT python)
  foreach(library libabsl-dev libxxhash-dev nlohmann-json3-dev spirv-tools)
    install(FILES /usr/share/doc/${library}/copyright RENAME ${library}.txt ${notices})
  endforeach()
  install(FILES /usr/share/common-licenses/Apache-2.0 ${notices})
endif()
