# Locks, forks and interruption, which every layer shares. Nothing here is algebra.
quorem_add_layer(process Threads::Threads)
