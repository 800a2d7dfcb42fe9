#include "symbolic/prover/rule_proofs.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "symbolic/prover/smt.h"

namespace quorem::symbolic {
namespace {

using smt::call;
using Form = Syntax::Form;

/// With these letters fixed, every rule is linear.
constexpr std::string_view kConstantLetters = "abcm";
constexpr std::string_view kAllIntegers = "all integers";
constexpr int kSmallestConstant = -2;
constexpr int kLargestConstant = 8;

/// A rule's own syntax trees as a problem, with nothing normalised on the way.
class RuleEncoder {
 public:
  RuleEncoder(const Rule& rule, const std::map<char, int>& constants) {
    problem_.nonlinear = constants.empty();
    for (const char letter : rule.letters) {
      const std::string symbol(1, letter);
      const auto constant = constants.find(letter);
      problem_.script += constant == constants.end()
                             ? smt::declaration(symbol)
                             : absl::StrCat("(define-fun ", symbol, " () Int ",
                                            smt::number(constant->second), ")\n");
      problem_.shown.emplace_back(symbol, symbol);
    }
    is_signed_ = rule.text.signed_divisors != Rule::Signed::Nowhere;
    const std::string before = encode(rule.before);
    const std::string assumed = smt::all(std::exchange(positive_divisors_, {}));
    is_signed_ = rule.text.signed_divisors == Rule::Signed::Throughout;
    const std::string after = encode(rule.after);
    const std::string guard = encode(rule.guard);

    const std::string defined = smt::all(positive_divisors_);
    const std::string differ = rule.before.is_condition()
                                   ? call("or", {smt::all({before, encode(rule.after, false)}),
                                                 smt::all({encode(rule.before, false), after})})
                                   : call("or", {less(before, after), less(after, before)});
    const std::string premise =
        rule.text.guard_assumes_before ? call("or", {encode(rule.before, false), guard}) : guard;
    problem_.script += smt::assertion(smt::all({assumed, premise}));
    problem_.script += smt::assertion(call("or", {call("not", {defined}), differ}));
  }

  const Problem& problem() const { return problem_; }

 private:
  /// Written with no strict inequality, a rule often holds over the reals too, where Z3 has a
  /// complete method.
  static std::string less(const std::string& left, const std::string& right) {
    return call("<=", {call("+", {left, "1"}), right});
  }

  std::string quotient(const std::string& numerator, const std::string& divisor) {
    if (!is_signed_) positive_divisors_.push_back(less("0", divisor));
    const auto [entry, is_new] = quotients_.try_emplace(
        {numerator, divisor, is_signed_}, absl::StrCat("quotient", quotients_.size()));
    if (is_new) {
      problem_.script += smt::declaration(entry->second);
      problem_.script += smt::assertion(
          is_signed_ ? smt::is_signed_quotient(entry->second, numerator, divisor)
                     : call("or", {call("<=", {divisor, "0"}),
                                   smt::is_quotient(entry->second, numerator, divisor)}));
    }
    return entry->second;
  }

  /// A term, or a formula that says that a condition is `truth`.
  std::string encode(const Syntax& syntax, bool truth = true) {
    std::vector<std::string> parts;
    parts.reserve(syntax.operands.size());
    for (const Syntax& operand : syntax.operands) parts.push_back(encode(operand, truth));
    switch (syntax.form) {
      case Form::Number:
        return smt::number(syntax.number);
      case Form::Name:
        return syntax.name;
      case Form::Negation:
        return call("-", parts);
      case Form::Sum:
        return call("+", parts);
      case Form::Product:
        return call("*", parts);
      case Form::Quotient:
        return quotient(parts[0], parts[1]);
      case Form::Remainder:
        return call("-", {parts[0], call("*", {parts[1], quotient(parts[0], parts[1])})});
      case Form::Minimum:
        return call("ite", {call("<=", parts), parts[0], parts[1]});
      case Form::Maximum:
        return call("ite", {call(">=", parts), parts[0], parts[1]});
      case Form::Select:
        return call("ite", {truth ? parts[1] : encode(syntax.operands[1]), parts[0], parts[2]});
      case Form::Never:
        return truth ? "false" : "true";
      case Form::Less:
        return truth ? less(parts[0], parts[1]) : call(">=", parts);
      case Form::LessEqual:
        return truth ? call("<=", parts) : less(parts[1], parts[0]);
      case Form::Equal:
        return truth ? call("=", parts)
                     : call("or", {less(parts[0], parts[1]), less(parts[1], parts[0])});
      case Form::All:
        parts.emplace_back(truth ? "true" : "false");
        return call(truth ? "and" : "or", parts);
      default:
        throw std::logic_error("a rule has a form that the prover does not know");
    }
  }

  Problem problem_;
  bool is_signed_ = false;
  std::map<std::tuple<std::string, std::string, bool>, std::string> quotients_;
  std::vector<std::string> positive_divisors_;
};

RuleProof describe(const Rule& rule) {
  const Rule::Text& text = rule.text;
  RuleProof proof{.name = std::string(text.name), .purpose = std::string(text.purpose)};
  proof.equation = std::string(text.before) + (rule.before.is_condition() ? " <=> " : " = ") +
                   std::string(text.after);
  if (text.guard != "True") proof.guard = text.guard;
  if (text.guard_assumes_before) proof.guard = std::string(text.before) + " implies " + proof.guard;
  if (rule.dual != nullptr) {
    proof.purpose += text.dual_guard == text.guard
                         ? " It has a dual."
                         : absl::StrCat(" Its dual needs `", std::string(text.dual_guard), "`.");
  }
  return proof;
}

Verdict prove_each(const Rule& rule, std::string_view letters, std::map<char, int>& constants,
                   Solver& solver) {
  if (letters.empty()) return solver.refute(RuleEncoder(rule, constants).problem());
  Verdict verdict{Verdict::Status::Proven};
  for (int value = kSmallestConstant;
       value <= kLargestConstant && verdict.status == Verdict::Status::Proven; ++value) {
    constants[letters[0]] = value;
    verdict = prove_each(rule, letters.substr(1), constants, solver);
  }
  return verdict;
}

}  // namespace

RuleProof prove_rule_for_small_constants(const Rule& rule, Solver& solver) {
  std::string letters;
  std::ranges::set_intersection(rule.letters, kConstantLetters, std::back_inserter(letters));
  std::map<char, int> constants;
  RuleProof proof = describe(rule);
  proof.verdict = prove_each(rule, letters, constants, solver);
  proof.domain = kAllIntegers;
  for (const char letter : letters) {
    absl::StrAppend(&proof.domain, letter == letters[0] ? " with " : " and ", kSmallestConstant,
                    " <= ", std::string(1, letter), " <= ", kLargestConstant);
  }
  return proof;
}

RuleProof prove_rule(const Rule& rule, Solver& solver) {
  RuleProof proof = describe(rule);
  proof.verdict = solver.refute(RuleEncoder(rule, {}).problem());
  proof.domain = kAllIntegers;
  if (proof.verdict.status != Verdict::Status::Unknown) return proof;
  return prove_rule_for_small_constants(rule, solver);
}

std::vector<RuleProof> prove_rules() {
  // Ample, so that a busy machine proves just as much.
  Solver solver(4 * kDefaultTimeout);
  std::vector<RuleProof> proofs;
  for (const Rule& rule : rules()) {
    RuleProof& proof = proofs.emplace_back(prove_rule(rule, solver));
    if (rule.dual == nullptr || proof.verdict.status != Verdict::Status::Proven) continue;
    RuleProof dual = prove_rule(*rule.dual, solver);
    proof.verdict = std::move(dual.verdict);
    if (dual.domain != kAllIntegers) proof.domain = std::move(dual.domain);
  }
  return proofs;
}

}  // namespace quorem::symbolic
