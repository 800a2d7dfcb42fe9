#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "quorem/symbolic/movement.h"

namespace quorem::graph {

/// The value of each of some variables.
struct Bindings {
  std::span<const symbolic::Index> variables;
  std::span<const uint64_t> values;
};

/// The value of `size`, by plain arithmetic and independent of the simplifier. Throws
/// std::logic_error for a variable that has no value.
int64_t evaluate(const symbolic::Index& size, const Bindings& bindings);

/// Whether `left <= right` at every value of their variables, as far as bounds or a short search
/// can show.
bool provably_at_most(const symbolic::Index& left, const symbolic::Index& right);
bool provably_equal(const symbolic::Index& left, const symbolic::Index& right);
bool provably_equal(const symbolic::Shape& left, const symbolic::Shape& right);

bool is_empty(const symbolic::Shape& shape);
/// The number of elements, unless a size is symbolic.
std::optional<int64_t> constant_count(const symbolic::Shape& shape);

}  // namespace quorem::graph
