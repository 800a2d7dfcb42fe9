add_subdirectory(process)
add_subdirectory(prover)
quorem_add_layer(symbolic quorem::process absl::flat_hash_map absl::flat_hash_set absl::strings)
