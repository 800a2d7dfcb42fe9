# Z3 is opened at run time, so nothing needs it until something is proven.
quorem_add_layer(prover quorem::symbolic ${CMAKE_DL_LIBS})
