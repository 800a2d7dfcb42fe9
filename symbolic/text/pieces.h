#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "symbolic/expression/node.h"

namespace quorem::symbolic {

/// One way to write a quotient. `x // 12` may also be written `x // 4 // 3`.
struct Fraction {
  Index numerator;
  Index divisor;
};

/// One summand of a sum as it is written.
struct Piece {
  enum class Form : uint8_t {
    Atom,
    Remainder,  // Of the quotient `subject`.
    Group,      // A sum that is written elsewhere too, as a numerator, or that has a `scale`.
  };

  int64_t coefficient = 1;
  Form form = Form::Atom;
  Index subject;
  /// A further factor, of symbolic sizes.
  Index scale = 1;
};

struct Pieces {
  /// By descending size of coefficient.
  std::vector<Piece> list;
  int64_t constant = 0;
};

/// Chooses how the sums of one text are written: puts `%` back wherever that costs no operator,
/// factors products, and writes each quotient one way throughout, so that the text has no more
/// divisions than the expression.
class Arranger {
 public:
  /// `constant_is_free` says that the constant will move to the other side of a comparison.
  Pieces arrange(const Index& sum, bool constant_is_free);

  /// How `quotient` is written. The first use settles it.
  Fraction fraction(const Index& quotient);

 private:
  struct Move;

  std::vector<Fraction> fractions(const Index& quotient, const Index& sum) const;
  void consider(const Index& rest, const Index& quotient, const Fraction& fraction,
                bool constant_is_free, Move& best) const;

  absl::flat_hash_map<Index, Fraction, std::hash<Index>> settled_;
};

}  // namespace quorem::symbolic
