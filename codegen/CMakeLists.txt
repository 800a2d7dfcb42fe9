quorem_add_layer(codegen quorem::symbolic absl::strings)
