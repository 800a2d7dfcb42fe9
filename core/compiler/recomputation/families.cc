#include "core/compiler/recomputation/families.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "core/compiler/algebra/arrays.h"

namespace quorem::recomputation {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::iterations;
using Kind = codegen::ExpressionNode::Kind;

/// Fewer elements stay in the caches anyway.
constexpr double kFewestElements = 1 << 18;
/// A batch of this many matrices gives each thread its own, and one kernel then computes them once.
/// That beats storing them if a contraction is at most this deep, and each side is so much longer.
constexpr double kEnoughMatrices = 4;
constexpr double kDeepestCheap = 128;
constexpr double kLeastGrowth = 2;
/// Other matrices are computed again only to save memory.
constexpr double kLargeGrowth = 8;
constexpr double kManyElements = 1 << 22;

int64_t length_of(const codegen::Index& loop) { return codegen::largest(codegen::extent(loop)); }

class FamilyFinder {
 public:
  FamilyFinder(const codegen::Pipeline& pipeline, const std::vector<bool>& kept)
      : pipeline_(pipeline),
        rewritable_(algebra::find_rewritable(pipeline, kept)),
        family_of_(pipeline.arrays.size(), -1) {}

  std::vector<Family> run() && {
    for (const codegen::Stage& stage : pipeline_.stages) visit(stage.definitions.front());
    std::vector<Family> found;
    for (Candidate& candidate : candidates_) {
      if (candidate.is_sound && candidate.family.readers.size() > 1) {
        found.push_back(std::move(candidate.family));
      }
    }
    return found;
  }

 private:
  struct Candidate {
    Family family;
    double elements = 0;
    bool is_sound = true;
  };

  bool is_matrix(Expression node) const {
    return node->kind == Kind::Load && family_of_[node->number] >= 0;
  }

  /// A recomputed element may differ in its last bit, so it would not equal its row's maximum.
  bool compares_matrix(const std::vector<Expression>& nodes, bool is_seed) const {
    std::set<Expression> inexact;
    for (const Expression node : nodes) {
      const auto is_inexact = [&](Expression operand) { return inexact.contains(operand); };
      const bool reads = std::ranges::any_of(node->operands, is_inexact);
      if (reads && node->kind == Kind::Apply && is_comparison(node->operation) &&
          node->operands[0] != node->operands[1] &&
          std::ranges::none_of(node->operands, [](Expression side) {
            return side->kind == Kind::Constant || side->kind == Kind::Parameter;
          })) {
        return true;
      }
      if (node->kind == Kind::Reduce ? is_seed : reads || is_matrix(node)) inexact.insert(node);
    }
    return false;
  }

  void visit(const Definition& definition) {
    const bool is_seed = is_worth_recomputing(definition);
    if (!is_seed && candidates_.empty()) return;
    const std::vector<Expression> nodes = nodes_of(definition.value);
    if (!is_seed && std::ranges::none_of(nodes, [&](Expression x) { return is_matrix(x); })) return;
    const Expression reduction = reduction_of(definition);
    const bool is_reader = reduction != nullptr && !is_seed;

    int joined = -1;
    for (const Expression node : nodes) {
      if (!is_matrix(node)) continue;
      const int family = family_of_[node->number];
      const double elements = candidates_[family].elements;
      const bool is_term = reduction != nullptr &&
                           std::ranges::any_of(reduction->indices, [&](const codegen::Index& loop) {
                             return node->depends_on(loop);
                           });
      if (!node->predicate.is_true() || is_term != is_reader ||
          (!is_reader && iterations(definition.loops) != elements) ||
          (joined >= 0 && candidates_[joined].elements != elements)) {
        candidates_[family].is_sound = false;
      } else {
        joined = joined < 0 ? family : unite(joined, family);
      }
    }
    if (joined < 0) {
      if (!is_seed) return;
      joined = static_cast<int>(candidates_.size());
      candidates_.push_back({.elements = iterations(definition.loops)});
    }
    Candidate& candidate = candidates_[joined];
    if (definition.value->is_ordered() || compares_matrix(nodes, is_seed) ||
        std::ranges::count(nodes, Kind::Lookup, &codegen::ExpressionNode::kind) != 0 ||
        (!is_reader && !rewritable_[definition.array])) {
      candidate.is_sound = false;
    } else if (is_reader) {
      candidate.family.readers.push_back(definition);
    } else {
      candidate.family.matrices[definition.array] = definition;
      family_of_[definition.array] = joined;
    }
  }

  /// Moves the later candidate into the earlier, and returns that.
  int unite(int first, int second) {
    if (first == second) return first;
    Candidate& kept = candidates_[std::min(first, second)];
    Candidate gone = std::exchange(candidates_[std::max(first, second)], {.is_sound = false});
    for (const auto& entry : gone.family.matrices)
      family_of_[entry.first] = std::min(first, second);
    kept.family.matrices.merge(gone.family.matrices);
    kept.family.readers.insert(kept.family.readers.end(), gone.family.readers.begin(),
                               gone.family.readers.end());
    kept.is_sound = kept.is_sound && gone.is_sound;
    return std::min(first, second);
  }

  const codegen::Pipeline& pipeline_;
  /// By array.
  std::vector<bool> rewritable_;
  std::vector<int> family_of_;
  std::vector<Candidate> candidates_;
};

}  // namespace

codegen::Index longest(const std::vector<codegen::Index>& loops) {
  return std::ranges::max(loops, {}, length_of);
}

bool is_worth_recomputing(const Definition& definition) {
  const double elements = iterations(definition.loops);
  if (elements < kFewestElements) return false;
  const std::optional<codegen::Factors> factors = factors_of(definition);
  if (!factors) return false;
  const double depth = iterations(reduction_of(definition)->indices);
  const auto left = static_cast<double>(length_of(longest(factors->left_loops)));
  const auto right = static_cast<double>(length_of(longest(factors->right_loops)));
  const double growth = std::min(left, right) / depth;
  return (elements >= kEnoughMatrices * left * right && depth <= kDeepestCheap &&
          growth >= kLeastGrowth) ||
         (elements >= kManyElements && growth >= kLargeGrowth);
}

std::vector<Family> find_families(const codegen::Pipeline& pipeline,
                                  const std::vector<bool>& kept) {
  return FamilyFinder(pipeline, kept).run();
}

}  // namespace quorem::recomputation
