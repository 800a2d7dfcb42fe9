#include "core/ops/products/labelled.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <limits>

#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/promotion.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::ops {
namespace {

using LabelSet = std::bitset<kLabelCount>;

/// Up to this many factors, every order is tried: 2,700 of them.
constexpr size_t kMostSearched = 6;

LabelSet set_of(const std::vector<int>& labels) {
  LabelSet set;
  for (const int label : labels) set.set(label);
  return set;
}

/// The labels that are still needed once factors `first` and `second` have been multiplied.
LabelSet needed_after(const std::vector<LabelSet>& factors, size_t first, size_t second,
                      LabelSet output) {
  for (size_t k = 0; k < factors.size(); ++k) {
    if (k != first && k != second) output |= factors[k];
  }
  return output;
}

/// Chooses the contraction order: by exhaustive search for few factors, and greedily for many.
struct Planner {
  struct Choice {
    size_t first = 0;
    size_t second = 1;
    double cost = std::numeric_limits<double>::infinity();
  };

  double elements(const LabelSet& labels) const {
    double count = 1;
    for (int label = 0; label < kLabelCount; ++label) count *= labels[label] ? sizes[label] : 1;
    return count;
  }

  /// The best pair to multiply next. With few factors its cost is the multiplications of the best
  /// order that starts with it. With many, it is the pair's own, plus the growth in elements held.
  Choice choose(const std::vector<LabelSet>& factors) const {
    if (factors.size() == 1) return {.cost = 0};
    Choice best;
    for (size_t second = 1; second < factors.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const LabelSet both = factors[first] | factors[second];
        std::vector<LabelSet> rest = factors;
        rest[first] = both & needed_after(factors, first, second, output);
        rest.erase(rest.begin() + static_cast<ptrdiff_t>(second));
        const double growth =
            elements(rest[first]) - elements(factors[first]) - elements(factors[second]);
        const double cost =
            elements(both) + (factors.size() <= kMostSearched ? choose(rest).cost : growth);
        if (cost < best.cost) best = {first, second, cost};
      }
    }
    return best;
  }

  LabelSet output;
  /// A Dim counts as its upper bound.
  std::array<double, kLabelCount> sizes{};
};

/// With an axis for each of `labels`, of size 1 where it had none.
Tensor align(const Labelled& factor, const std::vector<int>& labels) {
  std::vector<int> order;
  std::vector<int> added;
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    const auto found = std::ranges::find(factor.labels, labels[axis]);
    if (found == factor.labels.end()) {
      added.push_back(axis);
    } else {
      order.push_back(static_cast<int>(found - factor.labels.begin()));
    }
  }
  return expand_dims(factor.tensor.permute(order), added);
}

Labelled sum_unneeded(const Labelled& factor, const LabelSet& needed) {
  std::vector<int> axes;
  std::vector<int> kept;
  for (int axis = 0; axis < std::ssize(factor.labels); ++axis) {
    if (needed[factor.labels[axis]]) {
      kept.push_back(factor.labels[axis]);
    } else {
      axes.push_back(axis);
    }
  }
  return {sum(factor.tensor, axes, false, factor.tensor.dtype()), kept};
}

/// The output's labels come first and in its order, so that the last product needs no transpose.
Labelled product_of(std::string_view operation, const Labelled& first, const Labelled& second,
                    const std::vector<int>& output) {
  LabelSet unplaced = set_of(first.labels) | set_of(second.labels);
  std::vector<int> labels;
  for (const std::vector<int>* source : {&output, &first.labels, &second.labels}) {
    for (const int label : *source) {
      if (unplaced[label]) labels.push_back(label);
      unplaced.reset(label);
    }
  }
  const Tensor left = align(first, labels);
  const Tensor right = align(second, labels);
  broadcast_shapes(operation, left.shape(), right.shape());
  return {left * right, labels};
}

std::vector<LabelSet> sets_of(const std::vector<Labelled>& factors) {
  std::vector<LabelSet> sets;
  sets.reserve(factors.size());
  for (const Labelled& factor : factors) sets.push_back(set_of(factor.labels));
  return sets;
}

}  // namespace

Tensor sum_of_products(std::string_view operation, std::vector<Labelled> factors,
                       const std::vector<int>& output) {
  const OperationScope scope(operation);
  Planner planner{.output = set_of(output)};
  DType dtype = factors.front().tensor.dtype();
  for (const auto& [tensor, labels] : factors) {
    common_device(operation, std::vector{factors.front().tensor, tensor});
    dtype = promote(operation, dtype, tensor.dtype());
    for (int axis = 0; axis < tensor.ndim(); ++axis) {
      double& size = planner.sizes.at(labels[axis]);
      size = std::max(size, static_cast<double>(symbolic::bounds(tensor.shape(axis)).upper));
    }
  }
  for (size_t k = 0; k < factors.size(); ++k) {
    factors[k].tensor = factors[k].tensor.astype(accumulator(dtype));
    factors[k] = sum_unneeded(factors[k], needed_after(sets_of(factors), k, k, planner.output));
  }
  while (factors.size() > 1) {
    const std::vector<LabelSet> sets = sets_of(factors);
    const auto [first, second, cost] = planner.choose(sets);
    factors[first] = sum_unneeded(product_of(operation, factors[first], factors[second], output),
                                  needed_after(sets, first, second, planner.output));
    factors.erase(factors.begin() + static_cast<ptrdiff_t>(second));
  }
  return align(factors.front(), output).astype(dtype);
}

}  // namespace quorem::ops
