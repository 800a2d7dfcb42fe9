#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/emit/c/c_prelude.h"

namespace quorem::codegen {

/// The statements of one C function, with the names that are in scope where the next one goes.
class Writer {
 public:
  explicit Writer(Prelude& prelude) : prelude_(prelude) {}

  Prelude& prelude() { return prelude_; }
  const std::string& text() const { return scopes_.front().text; }

  void line(const std::string& statement);
  /// Starts a block in which `variable`, under `name`, runs from `begin` up to `end`.
  void open_loop(const Index& variable, const std::string& name, const std::string& begin,
                 const std::string& end);
  /// Starts a block inside which `facts` hold.
  void open_branch(const std::string& condition, const Predicate& facts);
  /// Starts any other block, out of which nothing is hoisted.
  void open_block(const std::string& head) { open(head, false, {}); }
  /// Ends the block of an `if` and starts its `else`.
  void otherwise();
  void close();

  std::string fresh_name();
  /// Declares a new variable, left unset if `expression` is empty, and returns its name.
  std::string let(Type type, const std::string& expression);

  /// Gives an index variable `name` in the current block.
  void name(const Index& variable, const std::string& name);
  /// The variable's own name if that is a letter and digits and cannot clash, else a new one.
  std::string choose_name(const Index& variable);

  /// A C expression for `index`. Each quotient, product and extremum in it is first given a
  /// variable, unless one is in scope (common subexpression elimination), so that the text grows no
  /// faster than the index's graph. That variable is hoisted out of every loop that it does not
  /// depend on, so computing it must never trap.
  std::string print(const Index& index);
  std::string print(const Predicate& predicate);

 private:
  struct Scope {
    /// A block's text joins its parent's when it closes, so lines can still be put before it.
    std::string text;
    bool is_loop = false;
    Predicate facts;
    std::unordered_map<Index, std::string> names;
  };

  void line_at(size_t depth, const std::string& statement);
  void open(const std::string& head, bool is_loop, const Predicate& facts);
  /// The depth of the block that names `atom`, if any does.
  std::optional<size_t> depth_of(const Index& atom) const;
  /// The depth at which to compute an atom whose operands have been printed.
  size_t place_for(const Index& atom) const;
  std::string atom(const Index& atom);
  std::string factor(const Index& index);
  std::string quotient(const Index& numerator, const Index& divisor, const Predicate& facts);

  Prelude& prelude_;
  std::vector<Scope> scopes_{1};
  int value_count_ = 0;
  int index_count_ = 0;
};

}  // namespace quorem::codegen
