add_subdirectory(prover)
quorem_add_layer(symbolic absl::flat_hash_map absl::flat_hash_set absl::strings Threads::Threads)
