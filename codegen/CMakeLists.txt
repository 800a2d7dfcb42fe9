quorem_add_layer(codegen quorem::prover absl::inlined_vector absl::int128 absl::strings)
target_include_directories(quorem_codegen SYSTEM PRIVATE
  ${QUOREM_SPIRV_INCLUDE_DIR} ${QUOREM_SPIRV_TOOLS_INCLUDE_DIR} ${QUOREM_XBYAK_INCLUDE_DIR})

# The disassembler. A copy of its archive is installed, so that users need no package for it.
set(installed_tools ${QUOREM_SPIRV_TOOLS})
if(QUOREM_SPIRV_TOOLS MATCHES "\\.a$")
  install(FILES ${QUOREM_SPIRV_TOOLS} DESTINATION ${CMAKE_INSTALL_LIBDIR}/quorem COMPONENT cpp)
  set(installed_tools $<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/quorem/libSPIRV-Tools.a)
endif()
target_link_libraries(quorem_codegen PRIVATE
  $<BUILD_INTERFACE:${QUOREM_SPIRV_TOOLS}> $<INSTALL_INTERFACE:${installed_tools}>)
