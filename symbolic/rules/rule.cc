#include "symbolic/rules/rule.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "symbolic/bounds/overflow.h"
#include "symbolic/expression/logic.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/rules/cases.h"

namespace quorem::symbolic {
namespace {

void collect_letters(const Syntax& syntax, std::string& letters) {
  if (syntax.form == Syntax::Form::Name && letters.find(syntax.name) == std::string::npos) {
    letters += syntax.name;
  }
  for (const Syntax& operand : syntax.operands) collect_letters(operand, letters);
}

void exchange_extrema(Syntax& syntax) {
  using enum Syntax::Form;
  if (syntax.form == Minimum || syntax.form == Maximum) {
    syntax.form = syntax.form == Minimum ? Maximum : Minimum;
  }
  for (Syntax& operand : syntax.operands) exchange_extrema(operand);
}

Expression build_side(const Rule& rule, const Syntax& side, Scope scope) {
  if (side.is_condition()) return build_predicate(side, scope);
  const Rule::Signed where = rule.text.signed_divisors;
  const bool is_signed =
      where == Rule::Signed::Throughout || (where == Rule::Signed::Before && &side == &rule.before);
  return build_index(side, scope, is_signed ? Divisors::Signed : Divisors::Positive);
}

}  // namespace

bool is_tried_on(const Rule& rule, Kind kind) {
  switch (rule.text.subject) {
    case Rule::Subject::Atom:
      return kind != Kind::Product;
    case Rule::Subject::Quotient:
      return kind == Kind::Quotient;
    case Rule::Subject::SignedQuotient:
      return kind == Kind::SignedQuotient;
    case Rule::Subject::Minimum:
      return kind == Kind::Minimum;
    case Rule::Subject::Maximum:
      return kind == Kind::Maximum;
    case Rule::Subject::Extremum:
      return kind == Kind::Minimum || kind == Kind::Maximum;
    case Rule::Subject::Select:
      return kind == Kind::Select;
    default:
      return false;
  }
}

const Index& Bindings::operator[](char letter) const {
  static constexpr std::string_view kLetters = "abckmqrxy";
  static constexpr std::array kMembers = {&Bindings::a, &Bindings::b, &Bindings::c,
                                          &Bindings::k, &Bindings::m, &Bindings::q,
                                          &Bindings::r, &Bindings::x, &Bindings::y};
  return this->*kMembers.at(std::ranges::find(kLetters, letter) - kLetters.begin());
}

Rule::Rule(const Text& text)
    : text(text),
      before(parse_syntax(text.before)),
      after(parse_syntax(text.after)),
      guard(parse_syntax(text.guard)) {
  for (const Syntax* part : {&before, &after, &guard}) collect_letters(*part, letters);
  std::ranges::sort(letters);
  for_each_comparison(guard, [](const Syntax& comparison) {
    if (comparison.form != Syntax::Form::Less && comparison.form != Syntax::Form::LessEqual) {
      throw std::logic_error("a guard is made of inequalities");
    }
  });
  if (text.dual_guard.empty()) return;
  Text exchanged = text;
  exchanged.guard = std::exchange(exchanged.dual_guard, {});
  auto made = std::make_shared<Rule>(exchanged);
  exchange_extrema(made->before);
  exchange_extrema(made->after);
  dual = std::move(made);
}

const Rule& find_rule(std::string_view name) {
  for (const Rule& rule : rules()) {
    if (rule.text.name == name) return rule;
  }
  throw std::invalid_argument("there is no rule named " + std::string(name));
}

BoundsContext& Attempt::domain() {
  if (!rule_.text.guard_assumes_before) return domain_;
  if (!narrowed_) narrowed_ = std::make_unique<BoundsContext>(domain_.narrowed(subject_));
  return *narrowed_;
}

bool Attempt::proves(const Syntax& comparison, Scope scope) {
  const Index left = build_index(comparison.operands[0], scope);
  const Index right = build_index(comparison.operands[1], scope);
  // The comparison becomes `limit <= subject`, or flipped, `subject <= limit`.
  const bool is_flipped = right.is_constant();
  const Index subject = is_flipped ? left : left.is_constant() ? right : right - left;
  const int64_t strict = comparison.form == Syntax::Form::Less ? 1 : 0;
  const int64_t limit = is_flipped ? checked_add(right.offset(), -strict)
                                   : checked_add(left.is_constant() ? left.offset() : 0, strict);
  Interval range = domain().range(subject);
  int64_t& end = is_flipped ? range.upper : range.lower;
  if (magnitude(end) == kUnbounded || (is_flipped ? end > limit : end < limit)) {
    const bool by_cases = by_cases_ || rule_.text.by_cases;
    if (!by_cases && !exhaustive_) return false;
    const Index margin = is_flipped ? limit - subject : subject - limit;
    if (by_cases) return never_negative(margin, domain().given_facts());
    if (!domain().never_negative_by_enumeration(margin)) return false;
    end = limit;
  }
  if (record_ != nullptr && !subject.is_constant() && !rule_.text.by_cases) note(subject, range);
  return true;
}

void Attempt::note(const Index& subject, Interval range) {
  for (auto& [noted, known] : record_->evidence) {
    if (noted != subject) continue;
    known = {std::max(known.lower, range.lower), std::min(known.upper, range.upper)};
    return;
  }
  record_->evidence.emplace_back(subject, range);
}

bool Attempt::applies(const Rule& rule, const Bindings& bindings) {
  const auto scope = [&](const Syntax& name) -> const Index& { return bindings[name.name[0]]; };
  Expression before;
  const auto is_subject = [&] {
    before = build_side(rule, backwards_ ? rule.after : rule.before, scope);
    return folded(before) == subject_;
  };
  // Most proposals fail by their guard, but of a rule and its dual, one has the wrong form.
  const bool has_dual = rule_.dual != nullptr;
  if (has_dual && !is_subject()) return false;
  if (record_ != nullptr) record_->evidence.clear();
  bool holds = true;
  for_each_comparison(
      rule.guard, [&](const Syntax& comparison) { holds = holds && proves(comparison, scope); });
  if (!holds || (!has_dual && !is_subject())) return false;
  result_ = build_side(rule, backwards_ ? rule.before : rule.after, scope);
  const auto is_computable = [this](const Index& after) {
    return stays_computable(subject_, after);
  };
  if (!std::ranges::all_of(indices_of(result_), is_computable)) return false;
  if (record_ != nullptr) {
    record_->rule = rule.text.name;
    record_->before = std::move(before);
    record_->after = result_;
    for (const char letter : rule.letters) record_->bindings.emplace_back(letter, bindings[letter]);
  }
  return true;
}

bool Attempt::operator()(const Bindings& bindings) {
  return applies(rule_, bindings) || (rule_.dual != nullptr && applies(*rule_.dual, bindings));
}

std::optional<Expression> apply_first_rule(const Index& subject, bool is_condition,
                                           BoundsContext& domain, Rewrite* record) {
  // Only a chain far longer than any kernel's gets this large, and rules would make it larger.
  constexpr int64_t kLargestRewritten = 20000;
  if (written_size(subject) > kLargestRewritten) return std::nullopt;
  const Kind kind = subject.kind();
  for (const Rule& rule : rules()) {
    const Rule::Subject wanted = rule.text.subject;
    if (is_condition ? wanted != Rule::Subject::Condition : !is_tried_on(rule, kind)) continue;
    Attempt attempt(rule, subject, domain, record);
    try {
      if (rule.text.matcher(subject, attempt)) return attempt.take_result();
    } catch (const std::overflow_error&) {
      continue;  // A rule whose sides do not fit 64 bits does not apply.
    }
  }
  return std::nullopt;
}

}  // namespace quorem::symbolic
