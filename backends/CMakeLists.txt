quorem_add_layer(backends quorem::codegen ${CMAKE_DL_LIBS})
