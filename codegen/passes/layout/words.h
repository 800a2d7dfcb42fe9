#pragma once

#include <array>
#include <map>
#include <optional>

#include "codegen/ir/target.h"
#include "codegen/passes/layout/weights.h"

// Turns a GEMM whose factors are widened bytes or bfloat16s into one of their words, for
// widening_dots.h. The weights are stored in panels of words. The other factor is read in place if
// its terms are neighbours in memory.

namespace quorem::codegen {

/// Bounds the int32s of a pipeline, which it must be shown in order.
class Magnitudes {
 public:
  void note(const Definition& definition);
  /// Whether an int32 is known to fit an int16, as a byte less its zero point does.
  bool fits_int16(Expression value) const;

 private:
  double of(Expression value, int depth) const;

  std::map<int, double> of_array_;
};

/// The narrowest elements that hold the two factors exactly, and that the target can multiply.
std::optional<std::array<DType, 2>> narrow_elements(const Factors& factors,
                                                    const Magnitudes& magnitudes,
                                                    const Target& target);

/// The term along which words are made, or nothing if each is too short to fill most of one.
std::optional<Index> choose_word_term(const Pipeline& pipeline, const Definition& definition,
                                      const Weights& weights, DType element);

/// `definition`, as a sum of words along `term`. It must stay a stage by itself.
Definition in_words(Hoister& hoister, Definition definition, const Weights& weights,
                    std::array<DType, 2> elements, const Index& term, const Index& columns,
                    const Target& target);

/// Gives the arrays that `definition` reads by words the dtype and the size of those words. The
/// pipeline must hold no other stage.
void view_as_words(Pipeline& pipeline, const Definition& definition);

}  // namespace quorem::codegen
