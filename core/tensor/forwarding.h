#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "quorem/symbolic/movement.h"
#include "quorem/tensor.h"

/// Store-to-load forwarding over a chain of assignments. A backward pass reads values long after
/// they were made, so each read of a tensor that is later assigned to would otherwise keep a copy.
namespace quorem::gradients {

struct Elements {
  Tensor tensor;
  std::vector<Size> starts;
};

/// Where the elements `starts + steps*i` of `x` come from, for each `i` within `counts`: past the
/// assignments that miss them, and in the values of one that holds them all.
Elements origin_of_elements(const Tensor& x, std::vector<Size> starts,
                            const std::vector<int64_t>& steps, const Shape& counts);

/// The same slice, taken from its origin. Nothing unless that is another tensor and `x` is being
/// differentiated: otherwise a read of the old tensor would keep assignments from being in place.
std::optional<Tensor> forwarded_slice(const Tensor& x, const symbolic::Shrink& slice);

}  // namespace quorem::gradients
