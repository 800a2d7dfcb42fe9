#pragma once

#include <string_view>

#include "quorem/tensor.h"

/// Integers that number classes or tokens. Unlike indices, they do not count from the end.
namespace quorem::nn {

/// As int64 indices into `count` elements, of which the negative ones are out of range.
Tensor label_indices(std::string_view operation, const Tensor& labels, const Size& count);

/// Bools that mark each label's class along `axis`, which is new. A label out of range throws
/// IndexError when they are computed.
Tensor mark_classes(std::string_view operation, const Tensor& labels, const Size& count, int axis);

}  // namespace quorem::nn
