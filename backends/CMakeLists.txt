quorem_add_layer(backends quorem::codegen ${CMAKE_DL_LIBS})
target_include_directories(quorem_backends SYSTEM PRIVATE
  ${QUOREM_XXHASH_INCLUDE_DIR} ${QUOREM_VULKAN_INCLUDE_DIR})
