quorem_add_layer(viz quorem::core)
target_link_libraries(quorem_viz PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_link_options(quorem_viz INTERFACE LINKER:--undefined=quorem_traces_process)
# A trace is described once, after the program has run; optimising further only slows the build.
# Clang wants the level that the precompiled header has.
target_compile_options(quorem_viz PRIVATE $<$<CXX_COMPILER_ID:GNU>:-O1>)

file(GLOB_RECURSE page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_page.cc)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -D PAGE=${CMAKE_CURRENT_SOURCE_DIR}/page -D OUTPUT=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${page_files} VERBATIM)
target_sources(quorem_viz PRIVATE ${embedded})
