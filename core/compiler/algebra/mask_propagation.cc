#include "core/compiler/algebra/mask_propagation.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "codegen/ir/stage/analysis.h"
#include "core/compiler/algebra/arrays.h"
#include "core/compiler/algebra/contractions.h"
#include "core/compiler/algebra/masks.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::algebra {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::ExpressionNode;
using codegen::Index;
using codegen::Operation;
using codegen::Predicate;

/// A stored mask is computed again by its readers if it takes at most this many instructions, and
/// has this many times the elements of whatever it reads.
constexpr double kCheapMask = 24;
constexpr double kMaskGrowth = 16;

Predicate common_conditions(const Predicate& left, const Predicate& right) {
  std::vector<Index> both;
  for (const Index& condition : left.conditions()) {
    if (std::ranges::count(right.conditions(), condition) != 0) both.push_back(condition);
  }
  return Predicate(std::move(both));
}

bool is_positional(Expression node) {
  return node->kind == ExpressionNode::Kind::Condition ||
         node->kind == ExpressionNode::Kind::IndexValue;
}

bool selects(Expression node) { return is_positional(node) || node->applies(Operation::Where); }

/// Padding is left to a GEMM's packing, and a gather hides what it reads.
bool reads_plainly(std::span<const Expression> nodes) {
  return std::ranges::none_of(nodes, [](Expression node) {
    return node->kind == ExpressionNode::Kind::Lookup || node->is_ordered() ||
           (node->kind == ExpressionNode::Kind::Load && !node->predicate.is_true());
  });
}

class MaskPropagator {
 public:
  MaskPropagator(codegen::Pipeline& pipeline, const std::vector<bool>& kept)
      : pipeline_(pipeline),
        pool_(pipeline.pool),
        rewritable_(find_rewritable(pipeline, kept)),
        follows_(pipeline.arrays.size()),
        is_mask_(pipeline.arrays.size()),
        writers_(pipeline.arrays.size()),
        replacements_(pipeline.arrays.size()) {}

  void run() && {
    for (codegen::Stage& stage : pipeline_.stages) push_forwards(stage.definitions.front());
    if (!has_changed_) return;
    demands_.resize(pipeline_.arrays.size());
    for (codegen::Stage& stage : pipeline_.stages | std::views::reverse) {
      if (!is_dead(stage)) pull_backwards(stage.definitions.front());
    }
    std::erase_if(pipeline_.stages, [&](const codegen::Stage& stage) { return is_dead(stage); });
  }

 private:
  bool follows_contraction(Expression value) const {
    return std::ranges::any_of(nodes_of(value), [&](Expression node) {
      return node->kind == ExpressionNode::Kind::Reduce ||
             (node->kind == ExpressionNode::Kind::Load && follows_[node->number]);
    });
  }

  bool is_cheap_mask(const Definition& definition) const {
    return work(definition.value) <= kCheapMask &&
           std::ranges::all_of(loads_of(definition), [&](Expression load) {
             return kMaskGrowth * count_values(pipeline_, load) <=
                    codegen::iterations(definition.loops);
           });
  }

  /// `value`, with the masks that its arrays have left to it, and if asked the stored masks too.
  Expression with_masks(Expression value, bool inlines) const {
    const auto is_replaced = [&](const ExpressionNode& node) {
      if (node.kind != ExpressionNode::Kind::Load || replacements_[node.number] == nullptr) {
        return false;
      }
      return inlines || !is_mask_[node.number];
    };
    if (std::ranges::none_of(nodes_of(value),
                             [&](Expression node) { return is_replaced(*node); })) {
      return value;
    }
    return pool_.rewrite(value, [&](ExpressionNode& node) {
      if (!is_replaced(node)) return;
      const Predicate valid = node.predicate;
      Expression read =
          pool_.substitute(replacements_[node.number], loops_at(*writers_[node.number], node));
      if (!valid.is_true()) {
        read = pool_.rewrite(read, [&](ExpressionNode& inner) {
          if (inner.kind == ExpressionNode::Kind::Load) inner.predicate = inner.predicate & valid;
        });
      }
      node = *read;
    });
  }

  void push_forwards(Definition& definition) {
    const int array = definition.array;
    const Expression written = definition.value;
    const std::vector<Expression> nodes = nodes_of(written);
    follows_[array] =
        is_contraction(definition) || std::ranges::any_of(nodes, [&](Expression node) {
          return node->kind == ExpressionNode::Kind::Load && follows_[node->number];
        });
    const bool is_plain = reads_plainly(nodes);
    const bool lifts = follows_[array] && is_plain;
    definition.value = with_masks(written, lifts);
    if (lifts && (definition.value != written || std::ranges::any_of(nodes, is_positional))) {
      definition.value = lift_masks(pool_, definition.value,
                                    [&](Expression value) { return follows_contraction(value); });
    }
    has_changed_ = has_changed_ || definition.value != written;
    if (!rewritable_[array] || !is_plain) return;
    writers_[array] = &definition;
    if (lifts) return leave_mask_to_readers(definition);
    Definition mask = definition;
    mask.value = with_masks(definition.value, true);
    if (reduction_of(mask) != nullptr || std::ranges::none_of(nodes_of(mask.value), selects)) {
      return;
    }
    mask.value = lift_masks(pool_, mask.value, [](Expression) { return false; });
    is_mask_[array] = is_cheap_mask(mask);
    if (is_mask_[array]) replacements_[array] = mask.value;
  }

  /// `a[i] = where(p, x, c)` becomes `a[i] = x` where `p` holds, and is read as `where(p, a[i],
  /// c)`.
  void leave_mask_to_readers(Definition& definition) {
    const std::vector<Masked> masks = as_masked(pool_, definition.value);
    if (masks.empty()) return;
    const auto& [visible, inside, outside] = masks.front();
    const Expression stored = pool_.load(inside->dtype, definition.array, definition.coordinates);
    const bool is_copy = inside->kind == ExpressionNode::Kind::Load && !inside->format;
    replacements_[definition.array] = pool_.where(visible, is_copy ? inside : stored, outside);
    definition.value = inside;
    definition.needed = simplify(definition.needed & visible);
    has_changed_ = true;
  }

  /// Notes that `load` is used only where `holds`, as conditions on its array's own loops.
  void demand(Expression load, const Predicate& holds) {
    std::vector<Index> own;
    if (const Definition* writer = writers_[load->number]) {
      symbolic::Substitution renaming;
      for (const Index& size : pipeline_.sizes) renaming.emplace_back(size, size);
      const auto is_renamed = [&](const Index& variable) {
        return std::ranges::count(renaming | std::views::keys, variable) != 0;
      };
      for (const auto& [loop, index] : loops_at(*writer, *load)) {
        if (index.kind() == Index::Kind::Variable && !is_renamed(index)) {
          renaming.emplace_back(index, loop);
        }
      }
      for (const Index& condition : holds.conditions()) {
        if (std::ranges::all_of(variables(condition), is_renamed)) {
          own.push_back(substitute(condition, renaming));
        }
      }
    }
    std::optional<Predicate>& known = demands_[load->number];
    const Predicate wanted(std::move(own));
    known = known ? common_conditions(*known, wanted) : wanted;
  }

  bool is_dead(const codegen::Stage& stage) const {
    const int array = stage.definitions.front().array;
    return rewritable_[array] && !demands_[array];
  }

  void pull_backwards(Definition& definition) {
    const std::optional<Predicate>& wanted = demands_[definition.array];
    if (writers_[definition.array] != nullptr && follows_[definition.array] && wanted) {
      const Predicate needed = simplify(definition.needed & *wanted);
      if (!needed.is_false()) definition.needed = needed;
    }
    absl::flat_hash_map<Expression, Predicate> used = {{definition.value, definition.needed}};
    const std::vector<Expression> nodes = nodes_of(definition.value);
    for (const Expression node : nodes | std::views::reverse) {
      const Predicate holds = used.at(node);
      if (node->kind == ExpressionNode::Kind::Load) demand(node, holds);
      for (size_t k = 0; k < node->operands.size(); ++k) {
        Predicate inner = holds & node->predicate;
        if (k == 1 && node->applies(Operation::Where) &&
            node->operands[0]->kind == ExpressionNode::Kind::Condition) {
          inner = inner & node->operands[0]->predicate;
        }
        const auto [entry, is_new] = used.try_emplace(node->operands[k], inner);
        if (!is_new) entry->second = common_conditions(entry->second, inner);
      }
    }
  }

  codegen::Pipeline& pipeline_;
  codegen::ExpressionPool& pool_;
  bool has_changed_ = false;
  /// The rest are by array.
  std::vector<bool> rewritable_;
  /// Whether it is a contraction, or is computed from one.
  std::vector<bool> follows_;
  /// Whether it is a stored mask, which readers may compute instead.
  std::vector<bool> is_mask_;
  /// Null unless it is rewritable and reads plainly.
  std::vector<const Definition*> writers_;
  /// What to read in its place, in terms of its writer's loops. Null for most.
  std::vector<Expression> replacements_;
  /// Where its readers so far use it. Nothing before the first.
  std::vector<std::optional<Predicate>> demands_;
};

}  // namespace

void propagate_masks(codegen::Pipeline& pipeline, const std::vector<bool>& kept) {
  MaskPropagator(pipeline, kept).run();
}

}  // namespace quorem::algebra
