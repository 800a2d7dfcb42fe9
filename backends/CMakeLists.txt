quorem_add_layer(backends quorem::codegen ${CMAKE_DL_LIBS})

find_path(QUOREM_XXHASH_INCLUDE_DIR xxhash.h)
quorem_require(QUOREM_XXHASH_INCLUDE_DIR xxHash libxxhash-dev)
target_include_directories(quorem_backends SYSTEM PRIVATE ${QUOREM_XXHASH_INCLUDE_DIR})

# Only the headers: the loader is opened at run time.
find_path(QUOREM_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
quorem_require(QUOREM_VULKAN_INCLUDE_DIR "the Vulkan headers" libvulkan-dev)
target_include_directories(quorem_backends SYSTEM PRIVATE ${QUOREM_VULKAN_INCLUDE_DIR})
