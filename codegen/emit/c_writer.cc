#include "codegen/emit/c_writer.h"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

using absl::StrCat;
using absl::Substitute;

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

void Writer::line(const std::string& statement) {
  absl::StrAppend(&text_, std::string(2 * scopes_.size(), ' '), statement, "\n");
}

void Writer::open(const std::string& head, const Predicate& facts) {
  line(head + " {");
  scopes_.push_back({scopes_.back().facts & facts, {}});
}

void Writer::otherwise() {
  scopes_.pop_back();
  open("} else");
}

void Writer::close() {
  scopes_.pop_back();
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

std::string Writer::quotient(const Index& numerator, const Index& divisor) {
  const std::string top = factor(numerator);
  const auto constant = static_cast<uint64_t>(divisor.offset());
  if (divisor.is_constant() && std::has_single_bit(constant)) {
    return StrCat(top, " >> ", std::countr_zero(constant));
  }
  const Predicate facts = scopes_.back().facts;
  std::string bottom = factor(divisor);
  // An axis of no length divides by zero, in lanes whose result nothing uses.
  if (symbolic::bounds(divisor, facts).lower < 1) {
    bottom = Substitute("$0($1, 1)", prelude_.maximum(), bottom);
  }
  if (symbolic::bounds(numerator, facts).lower >= 0) return StrCat("(uint64)", top, " / ", bottom);
  return Substitute("$0($1, $2)", prelude_.floor_divide(), print(numerator), bottom);
}

std::string Writer::atom(const Index& atom) {
  for (const Scope& scope : scopes_) {
    const auto found = scope.names.find(atom);
    if (found != scope.names.end()) return found->second;
  }
  const Index::Kind kind = atom.kind();
  if (kind == Index::Kind::Variable) {
    throw std::logic_error("variable " + atom.name() + " is used out of scope");
  }
  const Index& left = atom.operands()[0];
  const Index& right = atom.operands()[1];
  std::string expression;
  if (kind == Index::Kind::Quotient) {
    expression = quotient(left, right);
  } else if (kind == Index::Kind::Product) {
    expression = factor(left) + " * ";
    expression += factor(right);
  } else {
    expression = kind == Index::Kind::Minimum ? prelude_.minimum() : prelude_.maximum();
    expression += "(" + print(left);
    expression += ", " + print(right) + ")";
  }
  std::string temporary = StrCat("index", index_count_++);
  line(Substitute("int64 $0 = $1;", temporary, expression));
  name(atom, temporary);
  return temporary;
}

}  // namespace quorem::codegen
