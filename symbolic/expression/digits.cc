#include "symbolic/expression/digits.h"

namespace quorem::symbolic {

std::optional<Nesting> nest(const IndexNode* coarse, const IndexNode* fine) {
  const int64_t outer = constant_divisor(coarse);
  const int64_t inner = constant_divisor(fine);
  if (inner == 0 || outer <= inner || outer % inner != 0) return std::nullopt;
  for (const int64_t sign : {1, -1}) {
    // The mirror image of `x // c` is `(c - 1 - x) // c`.
    Linear rest(coarse->operands[0]);
    rest.add(fine->operands[0], -sign);
    if (sign < 0) rest.add(Index(1 - inner));
    if (rest.offset % inner != 0 || rest.content() % inner != 0) continue;
    rest.offset /= inner;
    for (Addend& addend : rest.addends) addend.coefficient /= inner;
    if (rest.coefficient(fine) != 0) continue;
    rest.add(fine, sign);
    return Nesting{std::move(rest), outer / inner};
  }
  return std::nullopt;
}

std::optional<Nesting> nest_in_any(const IndexNode* coarse, std::span<const Addend> others) {
  for (size_t k = others.size(); k-- > 0;) {
    if (auto nesting = nest(coarse, others[k].atom)) return nesting;
  }
  return std::nullopt;
}

}  // namespace quorem::symbolic
