#include "codegen/passes/verify/accesses.h"

#include <limits>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/overloaded.h"
#include "symbolic/prover/query.h"

namespace quorem::codegen {
namespace {

namespace smt = symbolic::smt;
using symbolic::Query;
using symbolic::Verdict;

/// Proves one block's claims in a single query, and one at a time only if that fails.
class BlockChecker {
 public:
  BlockChecker(const Kernel& kernel, symbolic::Verifier& verifier, Query query)
      : kernel_(kernel), verifier_(verifier), query_(std::move(query)) {}

  void check(const Block& block) {
    for (const Instruction& instruction : block.instructions) visit(instruction);
    if (claims_.empty()) return;
    std::vector<std::string> formulas;
    formulas.reserve(claims_.size());
    for (const Claim& claim : claims_) formulas.push_back(claim.formula);
    const Verdict together = query_.prove(smt::all(formulas), verifier_.solver());
    if (together.status == Verdict::Status::Proven) {
      verifier_.record(together, {}, std::ssize(claims_));
      return;
    }
    for (const Claim& claim : claims_) {
      verifier_.record(query_.prove(claim.formula, verifier_.solver()), [&] {
        return "in kernel " + kernel_.name + ", " + to_string(claim.subject) + " " + claim.text;
      });
    }
  }

 private:
  struct Claim {
    Index subject;
    std::string text;
    std::string formula;
  };

  void visit(const Instruction& current) {
    using namespace instruction;  // NOLINT(google-build-using-namespace)
    std::visit(
        Overloaded{
            [&](const IndexValue& action) {
              fits(action.index);
              indices_.emplace(current.results[0].id, action.index);
            },
            [&](const Bind& action) { binds(action.variable, current.operands[0]); },
            [&](const Condition& action) { fits(action.predicate); },
            [&](const Prefetch& action) { fits(action.location.address); },
            [&](const Extract& action) { lane(action.lane, current.operands[0].type.lanes); },
            [&](const Insert& action) { lane(action.lane, current.operands[0].type.lanes); },
            [&](const Load& action) { access(action.location, current.results[0].type.lanes); },
            [&](const Store& action) { access(action.location, current.operands[0].type.lanes); },
            [&](const Loop& action) {
              fits(action.variable.lower());
              fits(action.variable.upper() + 1);
              Query inner = query_;
              inner.term(action.variable);
              enter(action.body, std::move(inner));
            },
            [&](const Branch& action) {
              fits(action.predicate);
              const std::string holds = query_.formula(action.predicate);
              descend(action.taken, holds);
              descend(action.otherwise,
                      current.operands.empty() ? smt::call("not", {holds}) : "true");
            },
            [](const auto&) {},
        },
        current.action);
  }

  void descend(const Block& block, const std::string& fact) {
    Query inner = query_;
    inner.assume(fact);
    enter(block, std::move(inner));
  }

  void enter(const Block& block, Query query) const {
    BlockChecker inner(kernel_, verifier_, std::move(query));
    inner.indices_ = indices_;
    inner.check(block);
  }

  /// Later claims assume a variable's bounds, so those of one bound to an index are checked here.
  void binds(const Index& variable, Value value) {
    const auto found = indices_.find(value.id);
    if (found == indices_.end()) return;
    claims_.push_back({found->second, "is within the bounds of " + variable.name(),
                       smt::call("<=", {query_.term(variable.lower()), query_.term(found->second),
                                        query_.term(variable.upper())})});
  }

  void lane(const Index& lane, int lanes) {
    fits(lane);
    claims_.push_back({lane, absl::StrCat("is one of ", lanes, " lanes"),
                       smt::call("<=", {"0", query_.term(lane), smt::number(lanes - 1)})});
  }

  void access(const Location& location, int lanes) {
    fits(location.address);
    if (const auto& matrix = location.matrix) {
      lanes = ((matrix->count - 1) * matrix->stride) + matrix->length;
    }
    std::string first = "0";
    std::string last = smt::number(lanes);
    if (location.mask) {
      fits(location.mask->first);
      fits(location.mask->last);
      first = pick(">", query_.term(location.mask->first), first);
      last = pick("<", query_.term(location.mask->last), last);
    }
    const Index& size = kernel_.memories[location.memory].size;
    const std::string address = query_.term(location.address);
    const std::string inside =
        smt::all({smt::call("<=", {"0", smt::call("+", {address, first})}),
                  smt::call("<=", {smt::call("+", {address, last}), query_.term(size)})});
    claims_.push_back({location.address,
                       absl::StrCat("starts ", lanes, " lanes within memory ", location.memory,
                                    " of size ", to_string(size)),
                       smt::implies(smt::call("<", {first, last}), inside)});
  }

  static std::string pick(const std::string& order, const std::string& a, const std::string& b) {
    return smt::call("ite", {smt::call(order, {a, b}), a, b});
  }

  void fits(const Predicate& predicate) {
    for (const Index& condition : predicate.conditions()) fits(condition);
  }

  /// Any partial sum lies between the sum of the negative terms and that of the positive ones.
  void fits(const Index& index) {
    if (index.is_constant() || !fitted_.insert(index).second) return;
    constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
    std::vector<std::string> terms = {smt::number(index.offset())};
    for (const auto& [coefficient, atom] : index.terms()) {
      terms.push_back(smt::call("*", {smt::number(coefficient), query_.term(atom)}));
      if (atom.kind() == Index::Kind::Variable) continue;
      for (const Index& operand : atom.operands()) fits(operand);
    }
    // A bound on each term settles most sums, and is far easier to prove than the exact claim.
    const int64_t share = kLargest / std::ssize(terms);
    std::vector<std::string> small;
    std::vector<std::string> negative;
    std::vector<std::string> positive;
    for (const std::string& term : terms) {
      small.push_back(smt::call("<=", {smt::number(-share), term, smt::number(share)}));
      negative.push_back(pick("<", term, "0"));
      positive.push_back(pick(">", term, "0"));
    }
    const std::string exact = smt::call("<=", {smt::number(-kLargest), smt::call("+", negative),
                                               smt::call("+", positive), smt::number(kLargest)});
    claims_.push_back({index, "fits 64 bits", smt::call("or", {smt::all(small), exact})});
    // SPIR-V computes these in 32 bits, where sums wrap, so only the total must fit.
    if (index_dtype(index) == DType::Int32) {
      claims_.push_back(
          {index, "fits 32 bits",
           smt::call("<=", {smt::number(INT32_MIN), query_.term(index), smt::number(INT32_MAX)})});
    }
  }

  const Kernel& kernel_;
  symbolic::Verifier& verifier_;
  /// The assumptions that hold on entry to the block.
  Query query_;
  std::vector<Claim> claims_;
  /// The index of each IndexValue instruction in scope, by the id of its result.
  std::map<int, Index> indices_;
  absl::flat_hash_set<Index, std::hash<Index>> fitted_;
};

}  // namespace

void verify_accesses(const Kernel& kernel, symbolic::Verifier& verifier) {
  Query query;
  query.term(kernel.task);
  query.term(kernel.invocation);
  BlockChecker(kernel, verifier, std::move(query)).check(*kernel.body);
}

}  // namespace quorem::codegen
