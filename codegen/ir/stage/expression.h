#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/operation.h"
#include "quorem/block_format.h"
#include "quorem/symbolic/predicate.h"

// The scalar expressions of the stage IR: a hash-consed DAG of loads, arithmetic and reductions.

namespace quorem::codegen {

using symbolic::Index;
using symbolic::Predicate;

struct ExpressionNode;

/// One scalar, as a function of loop variables. Equal expressions of one pool are the same pointer.
using Expression = const ExpressionNode*;

struct ExpressionNode {
  enum class Kind : uint8_t {
    Constant,    // `literal`.
    Parameter,   // The scalar argument `number`.
    IndexValue,  // `indices[0]`.
    Condition,   // `predicate`.
    Load,        // Array `number` at `indices` where `predicate` holds, and anything elsewhere.
    Apply,       // `operation` of `operands`.
    Reduce,      // `operands[0]` over the variables `indices` where `predicate` holds.
    Lookup,      // `operands[1]`, with the variable `indices[0]` set to `operands[0]`, clamped.
    Gather,      // The word of the Table `number` that the uint32 `operands[0]` numbers.
    // The rest are *ordered*: each is a definition's whole value, along its loop `indices[0]`.
    Scan,     // `operation` over `operands[0]` so far.
    Argsort,  // Where along the loop `operands[0]`, an unsigned integer, has this rank.
    Sort,     // The value of `operands[0]` that has this rank in a stable sort, with NaN last.
    Scatter,  // `operands[1]`, stored with the variable `indices[1]` set to `operands[0]`, clamped.
    ScatterAdd,  // The same, added to what is there.
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::Bool;
  Operation operation = Operation::Add;
  Literal literal;
  int number = -1;
  /// A Load with one decodes a float32 from an array of bytes. Its one index counts elements.
  std::optional<BlockFormat> format;
  std::vector<Index> indices;
  Predicate predicate;
  std::vector<Expression> operands;
  /// The variables that its value depends on. The pool fills this in, and owns the list.
  std::span<const Index> free;

  /// These two ignore `free`, and take operands by their addresses.
  size_t hash() const;
  bool operator==(const ExpressionNode& other) const;

  bool depends_on(const Index& variable) const;
  bool applies(Operation wanted) const { return kind == Kind::Apply && operation == wanted; }
  bool is_ordered() const {
    return kind == Kind::Scan || kind == Kind::Argsort || kind == Kind::Sort || scatters();
  }
  bool scatters() const { return kind == Kind::Scatter || kind == Kind::ScatterAdd; }
};

/// Owns and interns expressions, and gives every variable a unique name.
class ExpressionPool {
 public:
  explicit ExpressionPool(std::span<const Index> sizes);
  ExpressionPool(const ExpressionPool&) = delete;
  ExpressionPool& operator=(const ExpressionPool&) = delete;
  ~ExpressionPool();

  Index variable(std::string_view prefix, const Index& lower, const Index& upper);
  /// From zero to `extent - 1`.
  Index loop(std::string_view prefix, const Index& extent);

  Expression constant(const Literal& literal);
  Expression parameter(DType dtype, int slot);
  Expression index_value(const Index& index);
  Expression condition(const Predicate& predicate);
  Expression load(DType dtype, int array, std::vector<Index> coordinates, Predicate valid = {});
  Expression decode(BlockFormat format, int array, const Index& element, Predicate valid = {});
  Expression apply(Operation operation, DType dtype, std::vector<Expression> operands);
  Expression cast(Expression operand, DType dtype);
  Expression where(const Predicate& predicate, Expression taken, Expression otherwise);
  Expression reduce(Operation operation, std::vector<Index> loops, Expression term,
                    Predicate guard = {});
  Expression lookup(const Index& variable, Expression value, Expression body);
  Expression scan(Operation operation, const Index& loop, Expression term);
  Expression argsort(const Index& loop, Expression key);
  Expression sort(const Index& loop, Expression value);
  Expression scatter(bool adds, const Index& loop, const Index& variable, Expression position,
                     Expression value);
  /// A node as it is, with no folding. Its operands are of this pool.
  Expression intern(ExpressionNode&& node);

  /// Rebuilds `root` from the leaves up. `change` edits a copy of each node, whose operands are
  /// already rebuilt.
  Expression rewrite(Expression root, const std::function<void(ExpressionNode&)>& change);
  Expression replace(Expression root, Expression old, Expression replacement);
  /// Simplifies each index that changes. Variables that `root` binds are not replaced.
  Expression substitute(Expression root, const symbolic::Substitution& substitution);

 private:
  /// Folds constant conditions and trivial reductions, and interns the result.
  Expression make(ExpressionNode&& node);

  struct State;
  std::unique_ptr<State> state_;
};

/// Each node under `root` once, operands first.
std::vector<Expression> nodes_of(Expression root);

/// Prints a common subexpression once, as `where v0 = ...` on a line of its own.
std::string to_string(Expression root);

/// As `i, j + 1`.
std::string join_indices(std::span<const Index> indices);

}  // namespace quorem::codegen
