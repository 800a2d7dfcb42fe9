# Neighbouring sources instantiate the same templates, so compiling each folder as one file takes
# less than half the time. A name that is private to a source must then be unique in its folder.
option(QUOREM_UNITY_BUILD "Compile each folder's sources together" ON)

function(quorem_unite_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${QUOREM_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header, where private types in a class would be a fault.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
    cmake_path(GET relative PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
