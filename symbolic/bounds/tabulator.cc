#include "symbolic/bounds/tabulator.h"

#include <algorithm>

#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {
namespace {

/// Below this, a quotient is exact in double precision, where division is much faster.
constexpr int64_t kLargestValue = int64_t{1} << 48;

bool is_small(const Index& index) { return plain_reach(index) < kLargestValue; }

bool can_tabulate(const IndexNode* atom) {
  if (atom->kind == Kind::Variable) return atom->depth == 1;
  return (kinds_of(atom->kind) & kQuotients) == 0 || plain_range(atom->operands[1]).lower >= 1;
}

int64_t apply(Kind kind, int64_t first, int64_t second) {
  if (kind == Kind::Product) return first * second;
  return kind == Kind::Minimum ? std::min(first, second) : std::max(first, second);
}

}  // namespace

std::optional<Tabulator> Tabulator::of(std::span<const Index> indices) {
  if (!std::ranges::all_of(indices, is_small)) return std::nullopt;
  Tabulator tabulator;
  std::vector<const IndexNode*>& atoms = tabulator.atoms_;
  atoms = atoms_of(indices);
  if (!std::ranges::all_of(atoms, can_tabulate)) return std::nullopt;
  std::ranges::sort(atoms, precedes);
  tabulator.variable_count_ = std::ranges::count(atoms, Kind::Variable, &IndexNode::kind);
  tabulator.columns_.resize(atoms.size());
  return tabulator;
}

Tabulator::Column Tabulator::values(const Index& index) const {
  Column sum;
  sum.fill(index.offset());
  auto place = atoms_.begin();
  for (const Term& term : index.terms()) {
    place = std::find(place, atoms_.end(), IndexNode::of(term.atom));
    const Column& column = columns_[place - atoms_.begin()];
    const int64_t coefficient = term.coefficient;
    for (size_t k = 0; k < kBatch; ++k) sum[k] += coefficient * column[k];
  }
  return sum;
}

void Tabulator::run() {
  for (size_t place = variable_count_; place < atoms_.size(); ++place) {
    const IndexNode* atom = atoms_[place];
    const Column first = values(atom->operands[0]);
    const Column second = values(atom->operands[1]);
    Column& result = columns_[place];
    if (atom->kind == Kind::Select) {
      const Column condition = values(atom->operands[2]);
      for (size_t k = 0; k < kBatch; ++k) result[k] = condition[k] >= 0 ? first[k] : second[k];
      continue;
    }
    if (atom->kind != Kind::Quotient) {
      for (size_t k = 0; k < kBatch; ++k) result[k] = apply(atom->kind, first[k], second[k]);
      continue;
    }
    for (size_t k = 0; k < kBatch; ++k) {
      const auto truncated =
          static_cast<int64_t>(static_cast<double>(first[k]) / static_cast<double>(second[k]));
      result[k] = truncated - (truncated * second[k] > first[k] ? 1 : 0);
    }
  }
}

}  // namespace quorem::symbolic
