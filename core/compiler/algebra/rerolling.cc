#include "core/compiler/algebra/rerolling.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "core/compiler/algebra/arrays.h"
#include "core/compiler/algebra/contractions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::algebra {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::ExpressionNode;
using codegen::ExpressionPool;
using codegen::Index;
using codegen::Operation;
using codegen::Predicate;
using Offsets = std::vector<int64_t>;

constexpr size_t kFewestSums = 3;
constexpr size_t kMostSums = 128;
/// The most that a condition of the padding may move from one sum to the next.
constexpr int64_t kWidestShift = 8;

/// A factor that is a load, padded with zeros outside `valid`.
struct PaddedLoad {
  Expression load = nullptr;
  Predicate valid;
};

/// One of the sums, over the loops of the first.
struct Copy {
  std::array<PaddedLoad, 2> factors;
  /// How far each index of each factor is from the first sum's.
  Offsets offsets;
  /// The values of the new loops that give this sum.
  symbolic::Substitution place;
};

std::optional<PaddedLoad> as_padded_load(Expression factor) {
  PaddedLoad padded{factor};
  if (factor->applies(Operation::Where)) {
    const Expression padding = factor->operands[2];
    if (factor->operands[0]->kind != ExpressionNode::Kind::Condition ||
        padding->kind != ExpressionNode::Kind::Constant || padding->literal.bits != 0) {
      return std::nullopt;
    }
    padded = {factor->operands[1], factor->operands[0]->predicate};
  }
  const bool is_load = padded.load->kind == ExpressionNode::Kind::Load && !padded.load->format;
  if (!is_load || !simplify(padded.load->predicate, padded.valid).is_true()) return std::nullopt;
  return padded;
}

/// Nothing unless the sums are products of loads whose indices differ by constants.
std::optional<std::vector<Copy>> as_copies(ExpressionPool& pool, std::span<const Expression> sums) {
  std::vector<Copy> copies;
  const std::vector<Index>& loops = sums[0]->indices;
  for (const Expression sum : sums) {
    const std::optional<codegen::Product> product = product_of(sum);
    if (!product || product->absorbing || !sum->predicate.is_true() ||
        codegen::extents_of(sum->indices) != codegen::extents_of(loops)) {
      return std::nullopt;
    }
    symbolic::Substitution renaming;
    for (size_t k = 0; k < loops.size(); ++k) renaming.emplace_back(sum->indices[k], loops[k]);
    Copy& copy = copies.emplace_back();
    for (const int side : {0, 1}) {
      const auto factor = as_padded_load(pool.substitute(product->factors.at(side), renaming));
      if (!factor) return std::nullopt;
      copy.factors.at(side) = *factor;
      const Expression first = copies.front().factors.at(side).load;
      if (factor->load->number != first->number) return std::nullopt;
      for (size_t axis = 0; axis < first->indices.size(); ++axis) {
        const Index distance = factor->load->indices[axis] - first->indices[axis];
        if (!distance.is_constant()) return std::nullopt;
        copy.offsets.push_back(distance.offset());
      }
    }
  }
  return copies;
}

Offsets step_between(const Copy& from, const Copy& to) {
  Offsets step = to.offsets;
  for (size_t k = 0; k < step.size(); ++k) step[k] -= from.offsets[k];
  return step;
}

/// Sorts the copies into a grid, and returns its loops and the step along each, innermost first.
/// The offsets are not yet known to be those of the grid.
std::vector<std::pair<Index, Offsets>> lay_out_grid(ExpressionPool& pool,
                                                    std::vector<Copy>& copies) {
  std::ranges::sort(copies, {}, &Copy::offsets);
  std::vector<std::pair<Index, Offsets>> grid;
  for (size_t stride = 1; stride < copies.size();) {
    const Offsets step = step_between(copies[0], copies[stride]);
    size_t count = 2;
    while (count * stride < copies.size() &&
           step_between(copies[(count - 1) * stride], copies[count * stride]) == step) {
      ++count;
    }
    if (copies.size() % (count * stride) != 0) return {};
    grid.emplace_back(pool.loop("r", static_cast<int64_t>(count)), step);
    for (size_t k = 0; k < copies.size(); ++k) {
      copies[k].place.emplace_back(grid.back().first, static_cast<int64_t>(k / stride % count));
    }
    stride *= count;
  }
  return grid;
}

/// A predicate on the new loops too, which is each copy's padding at its place.
std::optional<Predicate> common_padding(std::span<const Copy> copies, int side) {
  const auto holds_in_all = [&](const Predicate& general) {
    return std::ranges::all_of(copies, [&](const Copy& copy) {
      return simplify(substitute(general, copy.place), copy.factors.at(side).valid).is_true();
    });
  };
  const auto generalised = [&](const Index& condition, const Copy& own) {
    for (int64_t shift = 0; shift <= kWidestShift; ++shift) {
      for (const auto& [loop, value] : own.place) {
        for (const int64_t sign : {1, -1}) {
          const Predicate general({condition + (loop - value) * (sign * shift)});
          if (holds_in_all(general)) return std::optional(general);
        }
      }
    }
    return std::optional<Predicate>();
  };
  Predicate common;
  for (const Copy& copy : copies) {
    for (const Index& condition : copy.factors.at(side).valid.conditions()) {
      if (simplify(Predicate({condition}), substitute(common, copy.place)).is_true()) continue;
      const std::optional<Predicate> general = generalised(condition, copy);
      if (!general) return std::nullopt;
      common = common & *general;
    }
  }
  return simplify(common);
}

/// Null if the sums cannot be one.
Expression rerolled(ExpressionPool& pool, std::span<const Expression> sums) {
  std::optional<std::vector<Copy>> copies = as_copies(pool, sums);
  if (!copies) return nullptr;
  const std::vector<std::pair<Index, Offsets>> grid = lay_out_grid(pool, *copies);
  if (grid.empty()) return nullptr;
  const DType dtype = sums[0]->dtype;
  std::vector<Expression> factors;
  size_t position = 0;
  for (const int side : {0, 1}) {
    const Expression first = copies->front().factors.at(side).load;
    std::vector<Index> indices = first->indices;
    for (size_t axis = 0; axis < indices.size(); ++axis, ++position) {
      for (const auto& [loop, step] : grid) indices[axis] = indices[axis] + loop * step[position];
      for (const Copy& copy : *copies) {
        const Index& own = copy.factors.at(side).load->indices[axis];
        if (substitute(indices[axis], copy.place) != own) return nullptr;
      }
    }
    const std::optional<Predicate> valid = common_padding(*copies, side);
    if (!valid) return nullptr;
    factors.push_back(pool.where(*valid, pool.load(dtype, first->number, indices, *valid),
                                 pool.constant({.dtype = dtype})));
  }
  std::vector<Index> loops = sums[0]->indices;
  for (const auto& axis : grid | std::views::reverse) loops.push_back(axis.first);
  return pool.reduce(Operation::Add, loops, pool.apply(Operation::Multiply, dtype, factors));
}

std::vector<Expression> addends_of(Expression total) {
  std::vector<Expression> addends;
  for (std::vector<Expression> pending = {total}; !pending.empty();) {
    const Expression next = pending.back();
    pending.pop_back();
    if (next->applies(Operation::Add) && addends.size() + pending.size() < kMostSums) {
      pending.insert(pending.end(), next->operands.begin(), next->operands.end());
    } else {
      addends.push_back(next);
    }
  }
  return addends;
}

/// The outermost run of additions of which the definition's reduction is an addend, if any.
Expression total_around_reduction(const Definition& definition) {
  const Expression reduction = reduction_of(definition);
  Expression total = nullptr;
  for (const Expression node : nodes_of(definition.value)) {
    if (node->applies(Operation::Add) &&
        std::ranges::count(node->operands, total != nullptr ? total : reduction) != 0) {
      total = node;
    }
  }
  return total;
}

class Reroller {
 public:
  Reroller(codegen::Pipeline& pipeline, const std::vector<bool>& kept)
      : pipeline_(pipeline), pool_(pipeline.pool), parts_(pipeline.arrays.size()) {
    const std::vector<bool> rewritable = find_rewritable(pipeline, kept);
    std::vector<int> reads(pipeline.arrays.size());
    for (const codegen::Stage& stage : pipeline.stages) {
      for (const Expression load : loads_of(stage.definitions.front())) ++reads[load->number];
    }
    for (const codegen::Stage& stage : pipeline.stages) {
      const Definition& definition = stage.definitions.front();
      if (rewritable[definition.array] && reads[definition.array] == 1 &&
          is_contraction(definition) &&
          (definition.value == reduction_of(definition) ||
           definition.value == total_around_reduction(definition))) {
        parts_[definition.array] = &definition;
      }
    }
  }

  void run() && {
    std::vector<bool> is_absorbed(parts_.size());
    for (codegen::Stage& stage : pipeline_.stages | std::views::reverse) {
      Definition& definition = stage.definitions.front();
      if (is_absorbed[definition.array] || !is_contraction(definition)) continue;
      for (const int array : reroll(definition)) is_absorbed[array] = true;
    }
    std::erase_if(pipeline_.stages, [&](const codegen::Stage& stage) {
      return is_absorbed[stage.definitions.front().array];
    });
  }

 private:
  /// Returns the arrays that are no longer needed.
  std::vector<int> reroll(Definition& definition) {
    const Expression total = total_around_reduction(definition);
    if (total == nullptr) return {};
    std::vector<Expression> sums;
    std::vector<Expression> others;
    std::vector<int> absorbed;
    for (std::vector<Expression> pending = addends_of(total); !pending.empty();) {
      const Expression next = pending.back();
      pending.pop_back();
      const bool is_load = next->kind == ExpressionNode::Kind::Load && next->predicate.is_true();
      const Definition* part = is_load ? parts_[next->number] : nullptr;
      if (part == nullptr || sums.size() == kMostSums ||
          codegen::iterations(part->loops) != codegen::iterations(definition.loops)) {
        (next->kind == ExpressionNode::Kind::Reduce ? sums : others).push_back(next);
        continue;
      }
      // A part is tried once, which keeps the time linear in the length of a chain.
      parts_[next->number] = nullptr;
      absorbed.push_back(next->number);
      const std::vector<Expression> more =
          addends_of(pool_.substitute(part->value, loops_at(*part, *next)));
      pending.insert(pending.end(), more.begin(), more.end());
    }
    Expression joined = sums.size() >= kFewestSums ? rerolled(pool_, sums) : nullptr;
    if (joined == nullptr) return {};
    for (const Expression other : others) {
      joined = pool_.apply(Operation::Add, joined->dtype, {joined, other});
    }
    Definition changed = definition;
    changed.value = pool_.replace(definition.value, total, joined);
    // The old sum, or a part, may also be used outside the total.
    const std::vector<Expression> nodes = nodes_of(changed.value);
    if (std::ranges::count(nodes, ExpressionNode::Kind::Reduce, &ExpressionNode::kind) != 1 ||
        std::ranges::any_of(loads_of(changed), [&](Expression load) {
          return std::ranges::count(absorbed, load->number) != 0;
        })) {
      return {};
    }
    definition = std::move(changed);
    return absorbed;
  }

  codegen::Pipeline& pipeline_;
  ExpressionPool& pool_;
  /// For each array that is a contraction and perhaps some addends, and is read once: its writer.
  std::vector<const Definition*> parts_;
};

}  // namespace

void reroll_sums(codegen::Pipeline& pipeline, const std::vector<bool>& kept) {
  Reroller(pipeline, kept).run();
}

}  // namespace quorem::algebra
