quorem_add_layer(codegen quorem::prover absl::strings)
