#include "symbolic/ranges.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/polynomial.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/rules/listeners.h"

namespace quorem::symbolic {
namespace {

Index extent(const Index& loop) { return loop.upper() + 1; }

std::vector<Index> expressions(const LoopNest& nest) {
  std::vector<Index> all(nest.guard.conditions().begin(), nest.guard.conditions().end());
  all.reserve(all.size() + 4 * nest.accesses.size());
  for (const auto& [address, valid] : nest.accesses) {
    all.push_back(address);
    all.insert(all.end(), valid.conditions().begin(), valid.conditions().end());
  }
  return all;
}

/// Replaces `count` loops, from `first`, by others.
struct Proposal {
  size_t first = 0;
  size_t count = 0;
  std::vector<Index> loops;
  Substitution substitution;
  Substitution inverse;
};

LoopNest changed(const LoopNest& nest, const Proposal& proposal) {
  LoopNest result{nest.loops, {}, simplify(substitute(nest.guard, proposal.substitution))};
  const auto first = result.loops.begin() + static_cast<ptrdiff_t>(proposal.first);
  result.loops.insert(result.loops.erase(first, first + static_cast<ptrdiff_t>(proposal.count)),
                      proposal.loops.begin(), proposal.loops.end());
  result.accesses.reserve(nest.accesses.size());
  for (const Access& access : nest.accesses) {
    const Predicate valid = simplify(substitute(access.valid, proposal.substitution));
    result.accesses.push_back(
        {simplify(substitute(access.address, proposal.substitution), valid), valid});
  }
  return result;
}

LoopNest tried(const LoopNest& nest, const Proposal& proposal) {
  const Listeners::Absence absence;
  return changed(nest, proposal);
}

/// A nest, and the changes made to it so far.
class Transformation {
 public:
  explicit Transformation(const LoopNest& nest) : nest_(changed(nest, {})) {}

  const LoopNest& nest() const { return nest_; }

  bool has_iterations() const {
    return std::ranges::none_of(nest_.loops, [](const Index& loop) { return extent(loop) == 0; });
  }

  void apply(std::string_view name, const Proposal& proposal) {
    LoopNest after = tried(nest_, proposal);
    if (Listeners::present()) {
      Listeners::tell(RangeStep{name, nest_, after, proposal.substitution, proposal.inverse});
    }
    nest_ = std::move(after);
    for (auto& entry : substitution_)
      entry.second = substitute(entry.second, proposal.substitution);
    for (const auto& entry : proposal.substitution) {
      if (std::ranges::find(made_, entry.first) == made_.end()) substitution_.push_back(entry);
    }
    made_.insert(made_.end(), proposal.loops.begin(), proposal.loops.end());
  }

  RangeChange finish() {
    for (auto& entry : substitution_) entry.second = simplify(entry.second);
    return {std::move(nest_.loops), std::move(substitution_)};
  }

 private:
  LoopNest nest_;
  Substitution substitution_;
  std::vector<Index> made_;
};

int64_t divisions(const LoopNest& nest) { return complexity(expressions(nest)).divisions; }

/// The inner extents at which `loop` carries into some quotient.
std::vector<Index> boundaries(const LoopNest& nest, const Index& loop) {
  std::vector<Index> found;
  const auto add = [&](const Index& inner) {
    if (inner != 1 && inner != extent(loop) && std::ranges::find(found, inner) == found.end()) {
      found.push_back(inner);
    }
  };
  const std::vector<Index> all = expressions(nest);
  for (const IndexNode* atom : atoms_of(all)) {
    if (atom->kind != Kind::Quotient) continue;
    const auto [numerator, divisor] = atom->pair();
    const int64_t weight = coefficient_of(numerator, IndexNode::of(loop));
    if (weight == 0) continue;
    if (divisor.is_constant()) {
      add(divisor.offset() / std::gcd(divisor.offset(), weight));
    } else if (bounds(divisor).lower > 0) {
      add(divide_exactly(divisor, magnitude(weight)).value_or(divisor));
    }
  }
  return found;
}

template <typename Maker>
std::optional<Proposal> split(const LoopNest& nest, size_t place, const Index& inner_extent,
                              const Maker& make_loop) {
  const Index& loop = nest.loops[place];
  const std::optional<Index> outer_extent = divide_exactly(extent(loop), inner_extent);
  if (!outer_extent) return std::nullopt;
  const Index outer = make_loop(*outer_extent);
  const Index inner = make_loop(inner_extent);
  return Proposal{
      place,
      1,
      {outer, inner},
      {{loop, outer * inner_extent + inner}},
      {{outer, floor_divide(loop, inner_extent)}, {inner, remainder(loop, inner_extent)}}};
}

template <typename Maker>
Proposal merge(const LoopNest& nest, size_t place, const Maker& make_loop) {
  const Index& outer = nest.loops[place];
  const Index& inner = nest.loops[place + 1];
  const Index loop = make_loop(extent(outer) * extent(inner));
  return {place,
          2,
          {loop},
          {{outer, floor_divide(loop, extent(inner))}, {inner, remainder(loop, extent(inner))}},
          {{loop, outer * extent(inner) + inner}}};
}

/// A LoopMaker for trial transformations, so that they consume none of the caller's names.
class TrialMaker {
 public:
  Index operator()(const Index& extent) const {
    return Index::variable("trial loop " + std::to_string(count_++), 0, extent - 1);
  }

 private:
  mutable int count_ = 0;
};

bool split_one(Transformation& transformation, const LoopMaker& make_loop) {
  const LoopNest& nest = transformation.nest();
  const int64_t before = divisions(nest);
  for (size_t place = 0; before > 0 && place < nest.loops.size(); ++place) {
    for (const Index& inner : boundaries(nest, nest.loops[place])) {
      const std::optional<Proposal> trial = split(nest, place, inner, TrialMaker());
      if (!trial || divisions(tried(nest, *trial)) >= before) continue;
      transformation.apply("split-loop", split(nest, place, inner, make_loop).value_or(*trial));
      return true;
    }
  }
  return false;
}

bool uses_in_quotient(const LoopNest& nest, const Index& loop) {
  const std::vector<Index> all = expressions(nest);
  return std::ranges::any_of(atoms_of(all), [&](const IndexNode* atom) {
    return atom->kind == Kind::Quotient && depends_on(atom->share(), loop);
  });
}

/// Whether an affine address shows at once that a merge would leave a division.
bool strides_differ(const LoopNest& nest, const Index& outer, const Index& inner) {
  if (!extent(inner).is_constant() || extent(inner) == 1 || extent(outer) == 1) return false;
  return std::ranges::any_of(nest.accesses, [&](const Access& access) {
    return is_affine(access.address) && access.valid.is_true() &&
           coefficient_of(access.address, IndexNode::of(outer)) !=
               extent(inner) * coefficient_of(access.address, IndexNode::of(inner));
  });
}

bool merges_freely(const LoopNest& nest, size_t place) {
  const Index& outer = nest.loops[place];
  const Index& inner = nest.loops[place + 1];
  const bool divided = uses_in_quotient(nest, outer) || uses_in_quotient(nest, inner);
  if (!divided && strides_differ(nest, outer, inner)) return false;
  const Proposal trial = merge(nest, place, TrialMaker());
  const LoopNest after = tried(nest, trial);
  if (divisions(after) > divisions(nest)) return false;
  // Merging would move a division of the outer variable into every inner iteration.
  return uses_in_quotient(nest, inner) || !uses_in_quotient(after, trial.loops[0]);
}

/// The part of a loop outside which the guard fails: its first value and its extent.
std::pair<Index, Index> live_part(const LoopNest& nest, const Index& loop) {
  if (nest.guard.is_false()) return {0, 0};
  const Interval range = bounds(loop, nest.guard);
  Index first = std::max<int64_t>(range.lower, 0);
  Index last = range.upper < bounds(loop).upper ? minimum(loop.upper(), range.upper) : loop.upper();
  for (const Index& condition : nest.guard.conditions()) {
    const int64_t weight = coefficient_of(condition, IndexNode::of(loop));
    const Index rest = condition - weight * loop;
    // A limit may use the sizes that the loops' bounds use, which are known before any loop starts.
    const auto is_size = [&](const Index& variable) {
      return std::ranges::any_of(
          nest.loops, [&](const Index& other) { return depends_on(other.upper(), variable); });
    };
    if (weight == 0 || rest.is_constant() || !std::ranges::all_of(variables(rest), is_size))
      continue;
    const Index limit = floor_divide(rest, magnitude(weight));
    weight > 0 ? first = maximum(first, -limit) : last = minimum(last, limit);
  }
  const Listeners::Absence absence;
  if (first == 0 && last == loop.upper()) return {0, extent(loop)};
  return {simplify(first), simplify(maximum(last - first + 1, 0))};
}

}  // namespace

RangeChange split_loops(const LoopNest& nest, const LoopMaker& make_loop) {
  Transformation transformation(nest);
  while (transformation.has_iterations() && split_one(transformation, make_loop)) {
  }
  return transformation.finish();
}

RangeChange merge_loops(const LoopNest& nest, const LoopMaker& make_loop) {
  Transformation transformation(nest);
  // From the inside out, since a merged loop may then merge with the next.
  for (size_t end = nest.loops.size(); end >= 2 && transformation.has_iterations(); --end) {
    if (merges_freely(transformation.nest(), end - 2)) {
      transformation.apply("merge-loops", merge(transformation.nest(), end - 2, make_loop));
    }
  }
  return transformation.finish();
}

RangeChange shrink_loops(const LoopNest& nest, const LoopMaker& make_loop) {
  Transformation transformation(nest);
  for (size_t place = 0; place < nest.loops.size() && transformation.has_iterations(); ++place) {
    const Index loop = transformation.nest().loops[place];
    const auto [first, count] = live_part(transformation.nest(), loop);
    if (first == 0 && count == extent(loop)) continue;
    const Index part = make_loop(count);
    transformation.apply("shrink-loop",
                         {place, 1, {part}, {{loop, part + first}}, {{part, loop - first}}});
  }
  return transformation.finish();
}

RangeChange remove_loops(const LoopNest& nest) {
  Transformation transformation(nest);
  for (size_t place = nest.loops.size(); place-- > 0;) {
    const Index& loop = nest.loops[place];
    const auto uses_loop = [&](const Index& index) {
      const std::vector<const IndexNode*> atoms = atoms_of({&index, 1}, true);
      return std::ranges::find(atoms, IndexNode::of(loop)) != atoms.end();
    };
    // A loop that may be empty decides whether the body runs at all.
    if (bounds(loop.upper()).lower >= 0 &&
        std::ranges::none_of(expressions(transformation.nest()), uses_loop)) {
      transformation.apply("remove-loop", {place, 1, {}, {{loop, 0}}, {}});
    }
  }
  return transformation.finish();
}

}  // namespace quorem::symbolic
