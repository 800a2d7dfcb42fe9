quorem_add_layer(core quorem::backends)
target_link_libraries(quorem_core PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
