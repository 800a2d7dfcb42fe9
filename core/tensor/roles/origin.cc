#include "core/tensor/roles/origin.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace quorem::roles {

const Origin* origin_of(const Factors& factors) {
  const Origin* origin = factors.back().origin.get();
  const bool applies =
      origin != nullptr &&
      std::ranges::equal(factors, origin->result, {}, &Factor::name, &Factor::name) &&
      same(factors, origin->result);
  return applies ? origin : nullptr;
}

// Origins do not nest, so that a loop of slices builds no growing chain of them.
Factors with_origin(Factors factors, Origin origin) {
  origin.source = without_origins(std::move(origin.source));
  origin.result = without_origins(std::move(factors));
  factors = origin.result;
  factors.back().origin = std::make_shared<const Origin>(std::move(origin));
  return factors;
}

Factors without_origins(Factors factors) {
  for (Factor& factor : factors) {
    factor.origin = nullptr;
    if (factor.parts != nullptr && has_origins(*factor.parts)) {
      factor.parts = std::make_shared<const Factors>(without_origins(*factor.parts));
    }
  }
  return factors;
}

bool has_origins(const Factors& factors) {
  return std::ranges::any_of(factors, [](const Factor& factor) {
    return factor.origin != nullptr || (factor.parts != nullptr && has_origins(*factor.parts));
  });
}

}  // namespace quorem::roles
