quorem_add_layer(core quorem::backends)
