# Parsing other projects' headers is nearly half of a build, so each kind of target shares one
# precompiled set. Sources still include what they use.
set(QUOREM_COMMON_HEADERS
  <algorithm> <array> <atomic> <bit> <cmath> <functional> <map> <memory> <mutex> <numeric>
  <optional> <set> <span> <stdexcept> <string> <unordered_map> <variant> <vector>
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
  <absl/strings/str_cat.h> <absl/strings/str_join.h>)

# Makes the target `name`, for `target_precompile_headers(... REUSE_FROM name)`, from the common
# headers and those given.
function(quorem_add_precompiled name)
  set(source ${PROJECT_BINARY_DIR}/precompiled.cc)
  file(CONFIGURE OUTPUT ${source} CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE absl::strings)
  target_precompile_headers(${name} PRIVATE ${QUOREM_COMMON_HEADERS} ${ARGN})
endfunction()
