#include "symbolic/rules/rule.h"

#include <algorithm>
#include <stdexcept>

#include "symbolic/bounds/overflow.h"

namespace quorem::symbolic {
namespace {

void collect_letters(const Syntax& syntax, std::string& letters) {
  if (syntax.form == Syntax::Form::Name && letters.find(syntax.name) == std::string::npos) {
    letters += syntax.name;
  }
  for (const Syntax& operand : syntax.operands) collect_letters(operand, letters);
}

bool is_tried_on(Rule::Subject subject, Kind kind) {
  switch (subject) {
    case Rule::Subject::Atom:
      return kind != Kind::Product;
    case Rule::Subject::Quotient:
      return kind == Kind::Quotient;
    case Rule::Subject::Minimum:
      return kind == Kind::Minimum;
    case Rule::Subject::Maximum:
      return kind == Kind::Maximum;
    default:
      return false;
  }
}

}  // namespace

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
    if (!exhaustive_ ||
        !domain().never_negative_by_enumeration(is_flipped ? limit - subject : subject - limit)) {
      return false;
    }
    end = limit;
  }
  if (record_ != nullptr && !subject.is_constant()) note(subject, range);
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

bool Attempt::operator()(const Bindings& bindings) {
  const auto scope = [&](const Syntax& name) -> const Index& { return bindings[name.name[0]]; };
  if (record_ != nullptr) record_->evidence.clear();
  bool holds = true;
  for_each_comparison(
      rule_.guard, [&](const Syntax& comparison) { holds = holds && proves(comparison, scope); });
  if (!holds) return false;
  const auto is_computable = [this](const Index& after) {
    return stays_computable(subject_, after);
  };
  if (rule_.before.is_condition()) {
    const Predicate before = build_predicate(rule_.before, scope);
    if (!std::ranges::equal(before.conditions(), std::span(&subject_, 1))) return false;
    result_ = build_predicate(rule_.after, scope);
    if (!std::ranges::all_of(std::get<Predicate>(result_).conditions(), is_computable))
      return false;
    if (record_ != nullptr) record_->before = before;
  } else {
    if (build_index(rule_.before, scope) != subject_) return false;
    result_ = build_index(rule_.after, scope);
    if (!is_computable(std::get<Index>(result_))) return false;
    if (record_ != nullptr) record_->before = subject_;
  }
  if (record_ != nullptr) {
    record_->rule = rule_.text.name;
    record_->after = result_;
    for (const char letter : rule_.letters)
      record_->bindings.emplace_back(letter, bindings[letter]);
  }
  return true;
}

std::optional<Expression> apply_first_rule(const Index& subject, bool is_condition,
                                           BoundsContext& domain, Rewrite* record) {
  // Only a chain far longer than any kernel's gets this large, and rules would make it larger.
  constexpr int64_t kLargestRewritten = 20000;
  if (written_size(subject) > kLargestRewritten) return std::nullopt;
  const Kind kind = subject.kind();
  for (const Rule& rule : rules()) {
    const Rule::Subject wanted = rule.text.subject;
    if (is_condition ? wanted != Rule::Subject::Condition : !is_tried_on(wanted, kind)) continue;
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
