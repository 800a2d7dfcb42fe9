include(GNUInstallDirs)

# Makes the current folder the library quorem::<name>. Headers under include/ are public; the rest
# are private, and are included by their path from the repository's root.
function(quorem_add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc *.h)
  # A subfolder that has been added as a layer of its own is not part of this one.
  get_directory_property(sublayers SUBDIRECTORIES)
  foreach(sublayer ${sublayers})
    cmake_path(GET sublayer FILENAME folder)
    list(FILTER sources EXCLUDE REGEX "^${folder}/")
  endforeach()
  add_library(quorem_${name} STATIC ${sources})
  set_target_properties(quorem_${name} PROPERTIES LINKER_LANGUAGE CXX EXPORT_NAME ${name})
  add_library(quorem::${name} ALIAS quorem_${name})
  target_precompile_headers(quorem_${name} REUSE_FROM quorem_layer_headers)
  quorem_unite_folders(quorem_${name})
  target_compile_features(quorem_${name} PUBLIC cxx_std_20)
  target_include_directories(quorem_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(quorem_${name} PUBLIC ${ARGN})

  install(TARGETS quorem_${name} EXPORT quorem
    ARCHIVE COMPONENT cpp INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/include)
    install(DIRECTORY include/ TYPE INCLUDE COMPONENT cpp)
  endif()
endfunction()
