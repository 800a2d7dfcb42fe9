#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/ops/equations/evaluator.h"

// Tensors that are defined piece by piece, each piece a statement that writes a box of elements.

namespace quorem::equations {

struct Piece {
  /// Its part of one axis. A fixed index has no name.
  struct Span {
    std::string name;
    Size start;
    Size stop;
  };

  /// The condition that `element` is in its box.
  Predicate contains(std::span<const Index> element) const;
  /// For evaluating it at `element`, which is in terms of `coordinates`.
  Frame frame(std::vector<Index> coordinates, std::span<const Index> element) const;

  /// Which of the tensors it belongs to.
  int tensor = 0;
  size_t position = 0;
  std::vector<Span> spans;
  /// A coordinate for each axis of the whole tensor, under the statement's names.
  std::vector<Index> coordinates;
  /// Whether it reads any of the tensors.
  bool is_recursive = false;
  /// The statement, with coordinates that start at zero and no fixed index.
  Equation equation;
  Arguments arguments;
  std::optional<Scope> scope;
};

/// Some tensors, whose pieces have been shown to write each element exactly once.
struct Pieces {
  struct Defined {
    std::string name;
    Shape shape;
    std::vector<roles::Axis> axes;
  };

  /// `all` are the statements of the whole text, and `known` what they may use. Throws ShapeError,
  /// with the element, if one is written twice or never.
  Pieces(const Setting& given, std::span<const Equation> statements, const Arguments& known,
         std::span<const Equation> all);
  Pieces(const Pieces&) = delete;
  Pieces& operator=(const Pieces&) = delete;

  /// The position among the tensors of the one that an Access reads, or -1.
  int tensor_of(const Syntax& access) const;
  bool is_read_by(const Syntax& syntax) const;
  /// As `d[3, 0]`, at `point`.
  std::string describe(int tensor, std::span<const Index> element,
                       const symbolic::Substitution& point) const;

  const Setting& setting;
  std::vector<Defined> tensors;
  /// In the order of the text. Those that write nothing are left out.
  std::deque<Piece> pieces;
};

/// Searches for a point at which `facts` hold, with the prover if need be.
Search find_point(const Predicate& facts, std::span<const Index> coordinates);
/// The same, for the first such point in row-major order, which is the one to show in an error.
Search find_first_point(Predicate facts, std::span<const Index> coordinates);

}  // namespace quorem::equations
