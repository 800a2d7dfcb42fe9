#include "codegen/emit/c/c_writer.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/traversal.h"

namespace quorem::codegen {
namespace {

using absl::StrCat;
using absl::Substitute;

std::string indentation(size_t depth) { return std::string(2 * (depth + 1), ' '); }

void append_term(std::string& sum, int64_t coefficient, const std::string& atom) {
  const auto bits = static_cast<uint64_t>(coefficient);
  const uint64_t magnitude = coefficient < 0 ? -bits : bits;
  if (coefficient < 0) {
    sum += sum.empty() ? "-" : " - ";
  } else if (!sum.empty()) {
    sum += " + ";
  }
  if (atom.empty()) {
    sum += StrCat(magnitude);
  } else {
    sum += magnitude == 1 ? atom : StrCat(magnitude, "*", atom);
  }
}

}  // namespace

void Writer::line_at(size_t depth, const std::string& statement) {
  absl::StrAppend(&scopes_[depth].text, indentation(depth), statement, "\n");
}

void Writer::line(const std::string& statement) { line_at(scopes_.size() - 1, statement); }

void Writer::open(const std::string& head, bool is_loop, const Predicate& facts) {
  scopes_.push_back({StrCat(indentation(scopes_.size() - 1), head, " {\n"),
                     is_loop,
                     scopes_.back().facts & facts,
                     {}});
}

void Writer::open_loop(const Index& variable, const std::string& name, const std::string& begin,
                       const std::string& end) {
  open(Substitute("for (int64 $0 = $1; $0 < $2; ++$0)", name, begin, end), true, {});
  this->name(variable, name);
}

void Writer::open_branch(const std::string& condition, const Predicate& facts) {
  open("if (" + condition + ")", false, facts);
}

void Writer::otherwise() {
  const std::string taken = std::move(scopes_.back().text);
  scopes_.pop_back();
  open("} else", false, {});
  scopes_.back().text.insert(0, taken);
}

void Writer::close() {
  const std::string block = std::move(scopes_.back().text);
  scopes_.pop_back();
  scopes_.back().text += block;
  line("}");
}

std::string Writer::fresh_name() { return StrCat("v", value_count_++); }

std::string Writer::let(Type type, const std::string& expression) {
  std::string name = fresh_name();
  line(StrCat(prelude_.type(type), " ", name, expression.empty() ? "" : " = ", expression, ";"));
  return name;
}

void Writer::name(const Index& variable, const std::string& name) {
  scopes_.back().names[variable] = name;
}

std::string Writer::choose_name(const Index& variable) {
  const std::string& own = variable.name();
  const bool is_plain = !own.empty() && absl::ascii_islower(own[0]) && own[0] != 'v' &&
                        std::all_of(own.begin() + 1, own.end(), absl::ascii_isdigit);
  const bool is_taken = std::ranges::any_of(scopes_, [&](const Scope& scope) {
    return std::ranges::any_of(scope.names, [&](const auto& entry) { return entry.second == own; });
  });
  return is_plain && !is_taken ? own : StrCat("index", index_count_++);
}

std::string Writer::print(const Index& index) {
  std::string sum;
  for (const bool positive : {true, false}) {
    for (const symbolic::Term& term : index.terms()) {
      if ((term.coefficient > 0) == positive) append_term(sum, term.coefficient, atom(term.atom));
    }
  }
  if (index.offset() != 0 || sum.empty()) append_term(sum, index.offset(), "");
  return sum;
}

std::string Writer::print(const Predicate& predicate) {
  std::vector<std::string> comparisons;
  for (const Index& condition : predicate.conditions()) {
    Index greater;
    for (const symbolic::Term& term : condition.terms()) {
      if (term.coefficient > 0) greater = greater + term.coefficient * term.atom;
    }
    const bool has_positive_term = !greater.is_constant();
    const std::string left = print(has_positive_term ? greater : condition.offset() - condition);
    const std::string right = print(has_positive_term ? greater - condition : condition.offset());
    comparisons.push_back(StrCat(left, has_positive_term ? " >= " : " <= ", right));
  }
  return comparisons.empty() ? "1" : absl::StrJoin(comparisons, " && ");
}

std::string Writer::factor(const Index& index) {
  return index.kind() == Index::Kind::Sum ? "(" + print(index) + ")" : print(index);
}

std::string Writer::quotient(const Index& numerator, const Index& divisor, const Predicate& facts) {
  const std::string top = factor(numerator);
  const auto constant = static_cast<uint64_t>(divisor.offset());
  if (divisor.is_constant() && std::has_single_bit(constant)) {
    return StrCat(top, " >> ", std::countr_zero(constant));
  }
  std::string bottom = factor(divisor);
  // An empty axis would divide by zero. Nothing uses the quotient then, but it must not trap.
  if (symbolic::bounds(divisor, facts).lower < 1) {
    bottom = Substitute("$0($1, 1)", prelude_.maximum(), bottom);
  }
  if (symbolic::bounds(numerator, facts).lower >= 0) return StrCat("(uint64)", top, " / ", bottom);
  return Substitute("$0($1, $2)", prelude_.floor_divide(), print(numerator), bottom);
}

std::optional<size_t> Writer::depth_of(const Index& atom) const {
  for (size_t depth = 0; depth < scopes_.size(); ++depth) {
    if (scopes_[depth].names.contains(atom)) return depth;
  }
  return std::nullopt;
}

// Loop-invariant code motion. Hoisting out of a branch loses the branch's facts, so an atom moves
// only as far as it takes to leave loops.
size_t Writer::place_for(const Index& atom) const {
  size_t depth = 0;
  for (const Index& operand : atom.operands()) {
    for (const symbolic::Term& term : operand.terms()) {
      // An atom that was lowered to others has no name, and may be of the innermost scope.
      depth = std::max(depth, depth_of(term.atom).value_or(scopes_.size() - 1));
    }
  }
  while (depth + 1 < scopes_.size() && !scopes_[depth + 1].is_loop) ++depth;
  return depth;
}

std::string Writer::atom(const Index& atom) {
  if (const auto depth = depth_of(atom)) return scopes_[*depth].names.at(atom);
  const Index::Kind kind = atom.kind();
  if (kind == Index::Kind::Variable) {
    throw std::logic_error("variable " + atom.name() + " is used out of scope");
  }
  if (const auto plain = symbolic::lowered(atom)) return factor(*plain);
  const Index& left = atom.operands()[0];
  const Index& right = atom.operands()[1];
  const std::string left_text = print(left);
  const std::string right_text = print(right);
  const size_t depth = place_for(atom);
  std::string expression;
  if (kind == Index::Kind::Quotient) {
    expression = quotient(left, right, scopes_[depth].facts);
  } else if (kind == Index::Kind::Product) {
    expression = StrCat(factor(left), " * ", factor(right));
  } else {
    const std::string name = kind == Index::Kind::Minimum ? prelude_.minimum() : prelude_.maximum();
    expression = Substitute("$0($1, $2)", name, left_text, right_text);
  }
  std::string temporary = StrCat("index", index_count_++);
  line_at(depth, Substitute("int64 $0 = $1;", temporary, expression));
  scopes_[depth].names.emplace(atom, temporary);
  return temporary;
}

}  // namespace quorem::codegen
