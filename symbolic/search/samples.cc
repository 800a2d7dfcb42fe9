#include "symbolic/search/samples.h"

#include <algorithm>

#include "symbolic/bounds/domain.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {
namespace {

constexpr int kMostDraws = 16;

int64_t value_of_atom(Kind kind, int64_t first, int64_t second, int64_t condition) {
  switch (kind) {
    case Kind::Product:
      return static_cast<int64_t>(static_cast<uint64_t>(first) * static_cast<uint64_t>(second));
    case Kind::Minimum:
      return std::min(first, second);
    case Kind::Maximum:
      return std::max(first, second);
    case Kind::Select:
      return condition >= 0 ? first : second;
    default:
      if (second == 0 || std::min(first, second) < -kUnbounded) return 0;
      return second > 0 ? floor_quotient(first, second) : floor_quotient(-first, -second);
  }
}

}  // namespace

Samples::Samples(std::span<const Index> indices, const Predicate& facts) {
  std::vector<Index> all(indices.begin(), indices.end());
  all.insert(all.end(), facts.conditions().begin(), facts.conditions().end());
  // Each comes after the variables of its bounds.
  std::vector<Index> variables;
  for (const IndexNode* atom : atoms_of(all, /*with_bounds=*/true)) {
    if (atom->kind == Kind::Variable) variables.push_back(atom->share());
  }
  BoundsContext domain(facts.conditions());
  std::vector<Column> kept(variables.size());
  size_t count = 0;
  for (int round = 0; round < kMostDraws && count < kCount; ++round) {
    columns_.clear();
    // Negative at the points that fail a bound or a fact.
    Column signs{};
    const auto require = [&](const Index& smaller, const Index& greater) {
      const Column low = values(smaller);
      const Column high = values(greater);
      for (size_t k = 0; k < kCount; ++k) signs[k] |= low[k] > high[k] ? -1 : 0;
    };
    for (const Index& variable : variables) {
      draw(variable, domain.range(variable));
      require(variable.lower(), variable);
      require(variable, variable.upper());
    }
    for (const Index& fact : facts.conditions()) require(0, fact);
    for (size_t k = 0; k < kCount && count < kCount; ++k) {
      if (signs[k] < 0) continue;
      for (size_t v = 0; v < variables.size(); ++v) kept[v][count] = columns_[variables[v]][k];
      ++count;
    }
  }
  is_empty_ = count == 0;
  columns_.clear();
  for (size_t v = 0; v < variables.size() && !is_empty_; ++v) {
    for (size_t k = count; k < kCount; ++k) kept[v][k] = kept[v][k % count];
    columns_.emplace(variables[v], kept[v]);
  }
}

uint64_t Samples::random() {
  state_ = state_ * 6364136223846793005 + 1442695040888963407;
  return state_ >> 24;
}

// All variables have one scale at a point, so that at some points they are close or equal.
void Samples::draw(const Index& variable, Interval range) {
  constexpr int64_t kScales[] = {2, 8, 32, 256, 1 << 14};
  const Column lowers = values(variable.lower());
  const Column uppers = values(variable.upper());
  Column column;
  for (size_t k = 0; k < kCount; ++k) {
    const int64_t lower = std::max(range.lower, lowers[k]);
    const int64_t upper = std::max(lower, std::min(range.upper, uppers[k]));
    const int64_t scale = kScales[k % std::size(kScales)];
    const __int128 centre = std::clamp<int64_t>(0, lower, upper);
    const int64_t first = std::max(lower, saturate(centre - scale));
    const int64_t last = std::min(upper, saturate(centre + scale));
    column[k] = first + static_cast<int64_t>(random() % static_cast<uint64_t>(last - first + 1));
    if (magnitude(upper) < INT32_MAX && random() % 8 == 0) column[k] = upper;
    if (magnitude(lower) < INT32_MAX && random() % 8 == 0) column[k] = lower;
  }
  columns_[variable] = column;
}

const Samples::Column& Samples::atom_values(const Index& atom) {
  if (const auto found = columns_.find(atom); found != columns_.end()) return found->second;
  Column column{};
  const IndexNode* node = IndexNode::of(atom);
  if (node->kind != Kind::Variable) {
    const Column first = values(node->operands[0]);
    const Column second = values(node->operands[1]);
    const Column third = values(node->operands[2]);
    for (size_t k = 0; k < kCount; ++k) {
      column[k] = value_of_atom(node->kind, first[k], second[k], third[k]);
    }
  }
  return columns_.emplace(atom, column).first->second;
}

Samples::Column Samples::values(const Index& index) {
  Column sum;
  sum.fill(index.offset());
  for (const auto& [coefficient, atom] : index.terms()) {
    const Column& column = atom_values(atom);
    for (size_t k = 0; k < kCount; ++k) {
      sum[k] = static_cast<int64_t>(static_cast<uint64_t>(sum[k]) +
                                    static_cast<uint64_t>(coefficient) *
                                        static_cast<uint64_t>(column[k]));
    }
  }
  return sum;
}

std::optional<int64_t> Samples::constant(const Index& index) {
  const Column column = values(index);
  if (is_empty_ || std::ranges::count(column, column[0]) != kCount) return std::nullopt;
  return column[0];
}

bool Samples::may_be_equal(const Index& left, const Index& right) {
  return is_empty_ || values(left) == values(right);
}

bool Samples::may_be_equivalent(const Index& left, const Index& right) {
  const auto agree = [](int64_t x, int64_t y) { return (x < 0) == (y < 0); };
  return is_empty_ || std::ranges::equal(values(left), values(right), agree);
}

}  // namespace quorem::symbolic
