#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace quorem::viz {

/// A trace's expression as it is displayed: a sum, a conjunction or a chain of comparisons is one
/// node, with its operands in the order of the text.
struct ParsedExpression {
  /// As in record::Tree, except that a term that is subtracted has a flag, not a negation.
  std::string operation;
  std::vector<ParsedExpression> operands;
  bool is_subtracted = false;
  /// Its start and end, in characters.
  std::pair<int, int> span;
  /// A structural hash, which ignores `is_subtracted` and the order of commutative operands.
  size_t hash = 0;

  bool is_commutative() const {
    return operands.size() > 1 && (operation == "+" || operation == "and");
  }
};

/// Parses each distinct text once, so equal texts have the same address.
class ExpressionCache {
 public:
  /// A text that cannot be parsed becomes a single leaf.
  const ParsedExpression& parse(const std::string& text);
  std::vector<const ParsedExpression*> parse(const std::vector<std::string>& texts);

 private:
  std::unordered_map<std::string, ParsedExpression> parsed_;
};

}  // namespace quorem::viz
