#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "quorem/symbolic/trace.h"

// Proofs by Z3, whose library is opened on first use. Link quorem::prover.

namespace quorem::symbolic {

/// Z3 is not installed, or could not decide.
struct ProverError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Quorem made a step that is wrong. The message names the rule and gives a point.
struct ProofError : std::logic_error {
  using std::logic_error::logic_error;
};

using Timeout = std::chrono::milliseconds;
inline constexpr Timeout kDefaultTimeout{2000};

struct Verdict {
  enum class Status : uint8_t { Proven, Refuted, Unknown };

  Status status = Status::Unknown;
  /// If refuted: each variable's name and its value, in decimal, since it may not fit 64 bits.
  std::vector<std::pair<std::string, std::string>> counterexample;
};

/// `proven`, `unknown`, or `false at i = 3, j = 0`.
std::string to_string(const Verdict& verdict);

/// Whether two indices, or two predicates, agree wherever `facts` hold and the variables are
/// within their bounds. No rule of the simplifier is used. Throws std::invalid_argument if a
/// divisor may be zero or negative there.
Verdict prove_equal(const Expression& left, const Expression& right, const Predicate& facts = {},
                    Timeout timeout = kDefaultTimeout);

struct RuleProof {
  std::string name;
  /// `before = after`, or for conditions `before <=> after`.
  std::string equation;
  /// Empty if there is none.
  std::string guard;
  std::string purpose;
  Verdict verdict;
  /// `all integers`, or the small domain of constants over which it was proven.
  std::string domain;
};

/// Proves each rule that the simplifier runs.
std::vector<RuleProof> prove_rules();

class Solver;

/// While it exists, proves each rewrite and range step of this thread, and every access of each
/// kernel that this thread plans. What is false throws ProofError from the call that made it.
class Verifier : public Listener {
 public:
  /// `timeout` is for each check. Throws ProverError if Z3 is not installed.
  explicit Verifier(Timeout timeout = kDefaultTimeout);
  ~Verifier() override;

  /// How many different steps and accesses were proven.
  int64_t proven() const;
  /// Those that timed out.
  const std::vector<std::string>& unchecked() const;

  void on_derivation(const Derivation& derivation) override;
  void on_range_step(const RangeStep& step) override;

  // For Quorem's own layers.

  /// The innermost of this thread, or null.
  static Verifier* current();
  Solver& solver();
  /// Counts a verdict on `count` things, or throws ProofError.
  void record(const Verdict& verdict, const std::function<std::string()>& what, int64_t count = 1);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quorem::symbolic
