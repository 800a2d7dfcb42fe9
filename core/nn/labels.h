#pragma once

#include <string_view>

#include "quorem/tensor.h"

/// Integers that number classes or tokens. Unlike indices, they do not count from the end.
namespace quorem::nn {

/// The labels as int64 indices into `count` elements. Negative labels end up out of range.
Tensor label_indices(std::string_view operation, const Tensor& labels, const Size& count);

/// A one-hot mask of each label's class along `axis`, which is new. A label out of range throws
/// IndexError when the mask is computed.
Tensor mark_classes(std::string_view operation, const Tensor& labels, const Size& count, int axis);

}  // namespace quorem::nn
