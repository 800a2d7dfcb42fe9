// Moves that trade terms between a quotient and the sum around it.

#include "symbolic/search/moves.h"

namespace quorem::symbolic {
namespace {

/// Takes `q` out of `quotient`.
void extract_multiple(Moves::Sequence& sequence, const Index& quotient, const Index& q) {
  if (q == 0 || quotient.kind() != Kind::Quotient) return;
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  sequence.apply("extract-multiple", quotient,
                 {.c = divisor, .q = q, .r = numerator - divisor * q});
}

/// The quotient whose negation `quotient` becomes.
Index mirror_quotient(Moves::Sequence& sequence, const Index& quotient) {
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  return -sequence.apply("mirror", quotient, {.c = divisor, .x = numerator});
}

/// What could leave a numerator: each coefficient and the constant rounded either way, and all the
/// exact multiples together.
std::vector<Index> extractable_parts(const Index& numerator, int64_t divisor) {
  std::vector<Index> parts;
  const auto add_rounded = [&](int64_t coefficient, const Index& unit) {
    const int64_t below = floor_quotient(coefficient, divisor);
    const int64_t above = ceil_quotient(coefficient, divisor);
    if (below != 0) parts.push_back(below * unit);
    if (above != 0 && above != below) parts.push_back(above * unit);
  };
  Index exact;
  for (const auto& [coefficient, atom] : numerator.terms()) {
    if (magnitude(coefficient) > 1 || divisor == 2) add_rounded(coefficient, atom);
    if (coefficient % divisor == 0) exact = exact + coefficient / divisor * atom;
  }
  add_rounded(numerator.offset(), 1);
  parts.push_back(exact + floor_quotient(numerator.offset(), divisor));
  return parts;
}

/// Guesses that a term or the constant of the numerator makes no difference, as facts may have it.
void guess_shorter_numerator(Moves& moves, const Index& quotient) {
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  const auto guess_without = [&, &numerator = numerator, &divisor = divisor](const Index& part) {
    const Index shorter = floor_divide(numerator - part, divisor);
    if (const auto gap = moves.samples().constant(quotient - shorter)) {
      moves.guess(quotient, shorter + *gap);
    }
  };
  if (numerator.offset() != 0) guess_without(numerator.offset());
  for (const auto& [coefficient, atom] : numerator.terms()) guess_without(coefficient * atom);
}

}  // namespace

void move_quotient(Moves& moves, const Index& sum, const Term& term) {
  const Index& quotient = term.atom;
  moves.propose([&](Moves::Sequence& sequence) { mirror_quotient(sequence, quotient); });
  for (const Index& part : absorbable_parts(sum, term)) {
    moves.propose([&](Moves::Sequence& sequence) { extract_multiple(sequence, quotient, -part); });
    moves.propose([&](Moves::Sequence& sequence) {
      extract_multiple(sequence, mirror_quotient(sequence, quotient), part);
    });
  }
  if (const int64_t divisor = constant_divisor(IndexNode::of(quotient)); divisor != 0) {
    for (const Index& part : extractable_parts(quotient.operands()[0], divisor)) {
      moves.propose([&](Moves::Sequence& sequence) { extract_multiple(sequence, quotient, part); });
    }
  }
  guess_shorter_numerator(moves, quotient);
}

}  // namespace quorem::symbolic
