#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/ops/equations/indices.h"
#include "core/ops/equations/syntax.h"

namespace quorem::equations {

using Arguments = std::vector<std::pair<std::string, Operand>>;

/// Nothing for a number that is not an int64 or a Size.
std::optional<Size> as_size(const Scalar& scalar);

/// What each name in an equation stands for, with every range and multiplier inferred.
class Scope {
 public:
  /// An axis of the result packs these, slowest first.
  using Packing = std::vector<Affine::Digit>;

  /// The three arguments must outlive the scope.
  Scope(const Text& text, const Equation& equation, const Arguments& arguments);

  const std::vector<Packing>& result() const { return result_; }
  /// The coordinates of the left-hand side, and those that are reduced.
  std::vector<Index> coordinates() const;
  /// Null if the name is something else.
  const Index* coordinate(const std::string& name) const;
  const Operand* argument(const std::string& name) const;
  /// The tensor that an Access reads. Its rank is checked.
  const Tensor& tensor(const Syntax& access) const;

  Index index(const Syntax& syntax) const;
  /// The comparisons of an All, each as an index that must not be negative.
  std::vector<Index> conditions(const Syntax& all) const;

 private:
  struct Coordinate {
    const Syntax* introduction = nullptr;
    /// It has a very large range until the true one is inferred.
    Index variable;
    bool has_range = false;
    bool is_stated = false;
  };
  /// One term of an index on the left.
  struct Term {
    /// Null in a constant.
    const Syntax* coordinate = nullptr;
    std::vector<const Syntax*> multipliers;
    bool is_negative = false;
  };
  struct Target {
    const Syntax* syntax = nullptr;
    std::vector<Term> terms;
    /// A product of bare coordinates.
    bool is_product = false;
    bool is_solved = false;
  };
  /// One index on the right, and the axis that it reads.
  struct Reading {
    const Syntax* syntax = nullptr;
    const Tensor* tensor = nullptr;
    int axis = 0;
    const Size& size() const { return tensor->shape()[axis]; }
  };

  // scope.cc
  void read_arguments();
  void read_right();
  void introduce(const Syntax& name, bool may_repeat);
  void state_range(Coordinate& known, const Syntax& name);
  Coordinate* find(const std::string& name);
  const Size* size(const std::string& name) const;
  bool is_known(const Syntax& syntax) const;
  bool has_coordinate(const Index& index) const;
  bool is_packing(const Syntax& syntax) const;
  Index build(const Syntax& syntax) const;
  Index build_binary(const Syntax& syntax) const;

  // target.cc
  Target read_target(const Syntax& syntax);
  void read_terms(const Syntax& syntax, bool is_negative, std::vector<Term>& terms) const;
  void choose_coordinate(Term& term, bool subtracts) const;
  bool solve(Target& target, Packing& packing);
  bool match_stride(const Term& term, const Size& stride, bool may_infer);

  // inference.cc
  void infer();
  void set_range(Coordinate& known, const Size& extent);
  void infer_from_bare_indices();
  bool infer_from_packings();
  bool infer_guard_sizes();
  bool infer_from_bounds();
  bool infer_from_strides();
  std::optional<Size> widest_range(const Reading& reading, const Coordinate& unknown) const;
  std::vector<Coordinate*> unknown_coordinates(const Syntax& syntax);

  const Text& text_;
  const Equation& equation_;
  const Arguments& arguments_;
  NamedSizes sizes_;
  std::vector<Coordinate> coordinates_;
  std::vector<Target> targets_;
  std::vector<Reading> readings_;
  std::vector<const Syntax*> comparisons_;
  std::vector<Packing> result_;
};

}  // namespace quorem::equations
