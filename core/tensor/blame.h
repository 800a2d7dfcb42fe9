#pragma once

#include <string_view>

namespace quorem::ops {

/// Rethrows the exception that is being handled. If an inner op refused its arguments, the error
/// now names `operation`, which is what the user called.
[[noreturn]] void blame(std::string_view operation);

}  // namespace quorem::ops
