#include "symbolic/prover/solver.h"

#include <dlfcn.h>

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "symbolic/process/interruption.h"
#include "symbolic/process/locks.h"

namespace quorem::symbolic {
namespace {

void* open_library() {
  // The z3-solver wheel and development packages have the first name; Debian's libz3-4 the second.
  for (const char* name : {"libz3.so", "libz3.so.4"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  throw ProverError(
      "proofs need the Z3 library, and neither libz3.so nor libz3.so.4 was found. On Debian or "
      "Ubuntu, run: sudo apt-get install libz3-4 (or, for Python: pip install z3-solver)");
}

/// The few functions of Z3's C interface that running SMT-LIB text takes.
class Z3Library {
 public:
  static const Z3Library& get() {
    return process::made_once([] { return new Z3Library(open_library()); });
  }

  void* (*make_config)() = nullptr;
  void (*delete_config)(void*) = nullptr;
  void* (*make_context)(void*) = nullptr;
  void (*delete_context)(void*) = nullptr;
  void (*set_error_handler)(void*, void*) = nullptr;
  const char* (*evaluate)(void*, const char*) = nullptr;

 private:
  explicit Z3Library(void* handle) {
    const auto load = [handle]<typename Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(dlsym(handle, name));
      if (function == nullptr) {
        throw ProverError(absl::StrCat("proofs need Z3 4.8 or later, and this one lacks ", name));
      }
    };
    load(make_config, "Z3_mk_config");
    load(delete_config, "Z3_del_config");
    load(make_context, "Z3_mk_context");
    load(delete_context, "Z3_del_context");
    load(set_error_handler, "Z3_set_error_handler");
    load(evaluate, "Z3_eval_smtlib2_string");
  }
};

class Z3Context {
 public:
  Z3Context() {
    void* config = z3_.make_config();
    context_ = z3_.make_context(config);
    z3_.delete_config(config);
    z3_.set_error_handler(context_, nullptr);  // The default one ends the process.
  }
  ~Z3Context() {
    const process::ForkDelay delay;
    z3_.delete_context(context_);
  }
  Z3Context(const Z3Context&) = delete;
  Z3Context& operator=(const Z3Context&) = delete;

  const char* run(const char* commands) { return z3_.evaluate(context_, commands); }

 private:
  const Z3Library& z3_ = Z3Library::get();
  void* context_ = nullptr;
};

std::string run(const std::string& commands) {
  const process::ForkDelay delay;  // Z3 has locks of its own.
  thread_local Z3Context context;  // Making one takes longer than most proofs.
  return std::string(absl::StripAsciiWhitespace(context.run(commands.c_str())));
}

/// A method of Z3's, and its share of the time in percent.
struct Tactic {
  const char* text;
  int64_t share;
};

constexpr const char* kIntegerSearch = "(then simplify solve-eqs smt)";
constexpr Tactic kLinearTactics[] = {{kIntegerSearch, 100}};
// Each of the two methods is quick on some problems that the other never finishes.
constexpr Tactic kNonlinearTactics[] = {
    {kIntegerSearch, 2}, {"qfnra-nlsat", 48}, {kIntegerSearch, 50}};

}  // namespace

Solver::Solver(Timeout timeout) : timeout_(timeout) {
  if (timeout.count() < 1) throw std::invalid_argument("a proof's timeout must be at least 1 ms");
  Z3Library::get();
}

Verdict Solver::refute(const Problem& problem) const {
  process::check_interruption();
  const std::string complaint = run("(push)\n" + problem.script);
  if (!complaint.empty()) {
    run("(pop)");
    throw ProverError("Z3 refused a problem: " + complaint);
  }
  Verdict verdict;
  using Tactics = std::span<const Tactic>;
  for (const Tactic& tactic :
       problem.nonlinear ? Tactics(kNonlinearTactics) : Tactics(kLinearTactics)) {
    const int64_t limit = 1 + std::min<int64_t>(timeout_.count(), 1 << 30) * tactic.share / 100;
    const std::string answer =
        run(absl::StrCat("(check-sat-using (try-for ", tactic.text, " ", limit, "))"));
    if (answer == "unsat") verdict.status = Verdict::Status::Proven;
    if (answer == "sat") verdict.status = Verdict::Status::Refuted;
    if (verdict.status != Verdict::Status::Unknown) break;
  }
  if (verdict.status == Verdict::Status::Refuted) {
    for (const auto& [name, symbol] : problem.shown) {
      std::string value = run("(eval " + symbol + " :completion true)");
      std::erase_if(value,
                    [](char letter) { return letter == '(' || letter == ')' || letter == ' '; });
      verdict.counterexample.emplace_back(name, value);
    }
  }
  run("(pop)");
  return verdict;
}

std::string to_string(const Verdict& verdict) {
  if (verdict.status == Verdict::Status::Proven) return "proven";
  if (verdict.status == Verdict::Status::Unknown) return "unknown";
  if (verdict.counterexample.empty()) return "false everywhere";
  return "false at " + absl::StrJoin(verdict.counterexample, ", ", absl::PairFormatter(" = "));
}

}  // namespace quorem::symbolic
