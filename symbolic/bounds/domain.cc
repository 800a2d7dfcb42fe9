#include "symbolic/bounds/domain.h"

#include <algorithm>

#include "symbolic/bounds/elimination.h"
#include "symbolic/bounds/enumeration.h"

namespace quorem::symbolic {
namespace {

constexpr size_t kMaxFacts = 64;
constexpr int kPropagationRounds = 2;
constexpr int64_t kMostEnumeratedPoints = 8192;

Interval intersect(Interval left, Interval right) {
  return {std::max(left.lower, right.lower), std::min(left.upper, right.upper)};
}

/// The range of a node without facts, which is derived once.
template <typename Derive>
Interval remembered(const IndexNode* node, const Derive& derive) {
  if (!node->bounded.load(std::memory_order_acquire)) {
    const Interval range = derive();
    node->lower.store(range.lower, std::memory_order_relaxed);
    node->upper.store(range.upper, std::memory_order_relaxed);
    node->bounded.store(true, std::memory_order_release);
  }
  return {node->lower.load(std::memory_order_relaxed), node->upper.load(std::memory_order_relaxed)};
}

}  // namespace

BoundsContext::BoundsContext(std::span<const Index> facts) {
  for (const Index& fact : facts) add_fact(fact);
  given_count_ = facts_.size();
  for (int round = 0; round < kPropagationRounds; ++round) {
    // Tightening a quotient adds facts about its numerator.
    for (size_t k = 0; k < facts_.size() && !empty_; ++k) {
      try {
        tighten(Index(facts_[k]));
      } catch (const std::overflow_error&) {
        continue;  // Any fact may be left unused.
      }
    }
    if (relations_.empty()) break;
  }
}

BoundsContext BoundsContext::narrowed(const Index& fact) const {
  std::vector<Index> facts = facts_;
  facts.push_back(fact);
  return BoundsContext(facts);
}

void BoundsContext::add_fact(const Index& fact) {
  if (fact.is_constant()) {
    empty_ = empty_ || fact.offset() < 0;
    return;
  }
  if (facts_.size() >= kMaxFacts || std::ranges::find(facts_, fact) != facts_.end()) return;
  facts_.push_back(fact);
  support_ |= support(fact);
  if (fact.terms().size() > 1) relations_.push_back(fact);
}

Interval BoundsContext::stated_range(const IndexNode* atom) const {
  for (const auto& [named, range] : stated_) {
    if (named == atom) return range;
  }
  return atom->affine ? atom->range : BoundsContext().atom_range(atom);
}

void BoundsContext::tighten(const Index& fact) {
  for (const auto& [coefficient, atom] : fact.terms()) {
    const IndexNode* node = IndexNode::of(atom);
    if (node->kind == (coefficient > 0 ? Kind::Minimum : Kind::Maximum)) {
      for (const Index& operand : atom.operands()) add_fact(fact + coefficient * (operand - atom));
    }
    int64_t rest = saturate(fact.offset());
    for (const Term& other : fact.terms()) {
      if (other.atom == atom) continue;
      rest = add_upper(rest, other.coefficient, stated_range(IndexNode::of(other.atom)));
    }
    if (rest == kUnbounded) continue;
    const int64_t limit = floor_quotient(rest, magnitude(coefficient));
    const Interval before = stated_range(node);
    const Interval after = intersect(
        before, coefficient > 0 ? Interval{-limit, kUnbounded} : Interval{-kUnbounded, limit});
    if (after == before) continue;
    if (after.lower > after.upper) {
      empty_ = true;
      return;
    }
    auto* entry = std::ranges::find(stated_, node, &std::pair<const IndexNode*, Interval>::first);
    entry == stated_.end() ? void(stated_.emplace_back(node, after)) : void(entry->second = after);
    const auto [first, second] = node->pair();
    if (node->kind == Kind::Quotient) {
      add_fact(coefficient > 0 ? first - after.lower * second
                               : after.upper * second + second - 1 - first);
    } else if (node->kind == Kind::Variable && node->depth > 1) {
      add_fact(coefficient > 0 ? second - after.lower : after.upper - first);
    }
  }
}

// Only relations shallower than the atom are used, so that no range depends on itself, nor on the
// order in which ranges are asked for.
Interval BoundsContext::derive_atom_range(const IndexNode* atom) {
  uint64_t unusable = 0;
  for (size_t k = 0; k < relations_.size(); ++k) {
    if (IndexNode::of(relations_[k])->depth >= atom->depth) unusable |= uint64_t{1} << k;
  }
  const auto operand_range = [&](const Index& operand) {
    if (atom->kind == Kind::Product) return atom_range(IndexNode::of(operand));
    if (!constrains(operand)) return range(operand);
    return add_ranges(point(operand.offset()), 1, derive_range(operand, unusable));
  };
  const Interval first = operand_range(atom->operands[0]);
  const Interval second = operand_range(atom->operands[1]);
  Interval result = atom->kind == Kind::Variable ? Interval{first.lower, second.upper}
                                                 : operation_range(atom->kind, first, second);
  if (atom->kind == Kind::Quotient && !atom->operands[1].is_constant()) {
    const std::optional<Index> ceiling = quotient_ceiling(atom);
    if (ceiling) result.upper = std::min(result.upper, operand_range(*ceiling).upper);
  }
  result = intersect(result, atom->range);
  return {result.lower, std::max(result.lower, result.upper)};
}

Interval BoundsContext::atom_range(const IndexNode* atom) {
  if ((atom->support & support_) == 0) {
    if (atom->depth == 1 && atom->kind == Kind::Variable) return atom->range;
    return remembered(atom, [&] { return BoundsContext().derive_atom_range(atom); });
  }
  if (atom->affine) return stated_range(atom);
  if (const auto found = atom_ranges_.find(atom); found != atom_ranges_.end()) {
    return found->second.range;
  }
  Interval range = intersect(derive_atom_range(atom), stated_range(atom));
  range.upper = std::max(range.lower, range.upper);
  atom_ranges_.try_emplace(atom, Known{atom->share(), range});
  return range;
}

Interval BoundsContext::derive_range(const Index& index, uint64_t unusable) {
  Linear form(index);
  form.offset = 0;
  const int64_t upper = maximize(*this, form, unusable);
  form.scale(-1);
  return {-maximize(*this, form, unusable), upper};
}

Interval BoundsContext::range(const Index& index) {
  if (index.is_constant() || (is_affine(index) && !constrains(index))) return plain_range(index);
  const IndexNode* node = IndexNode::of(index);
  Interval range;
  if (constrains(index)) {
    const auto found = sum_ranges_.find(node);
    range = found != sum_ranges_.end() ? found->second.range : derive_range(index);
    sum_ranges_.try_emplace(node, Known{index, range});
  } else if (node->kind != Kind::Sum) {
    range = atom_range(node);
  } else {
    range = remembered(node, [&] { return BoundsContext().derive_range(index); });
  }
  return add_ranges(point(index.offset()), 1, range);
}

bool BoundsContext::never_negative_by_enumeration(const Index& index) const {
  const auto found = enumerate(index, given_facts(), kMostEnumeratedPoints);
  return found && !found->counterexample;
}

bool BoundsContext::never_negative(const Index& index) {
  return plain_range(index).lower >= 0 || range(index).lower >= 0;
}

}  // namespace quorem::symbolic
