#include "core/runtime/sizes/open_maps.h"

#include <string>
#include <utility>
#include <vector>

#include "symbolic/expression/traversal.h"

namespace quorem::runtime {
namespace {

using symbolic::Index;

constexpr int64_t kAnyIndex = int64_t{1} << 62;

/// No Dim can be confused with it, since none may be negative.
Index term_variable(size_t number) {
  return Index::variable("term" + std::to_string(number), -kAnyIndex, kAnyIndex);
}

class MapOpener {
 public:
  explicit MapOpener(std::vector<Index>& coordinates) : list_(coordinates) {
    for (Index& coordinate : coordinates) {
      unbounded_.emplace_back(coordinate, Index::variable(coordinate.name(), 0, kAnyIndex));
      coordinate = unbounded_.back().second;
    }
  }

  Index open(const Index& index) {
    Index sum = term_variable(list_.size());
    list_.emplace_back(index.offset());
    for (const auto& [coefficient, atom] : index.terms()) sum = sum + coefficient * open_atom(atom);
    return sum;
  }

 private:
  Index open_atom(const Index& atom) {
    const Index::Kind kind = atom.kind();
    if (kind == Index::Kind::Variable || kind == Index::Kind::Product) {
      return substitute(atom, unbounded_);
    }
    if (const auto plain = symbolic::lowered(atom)) return open(*plain);
    const Index left = open(atom.operands()[0]);
    if (kind == Index::Kind::Quotient) {
      return floor_divide(left, substitute(atom.operands()[1], unbounded_));
    }
    const Index right = open(atom.operands()[1]);
    return kind == Index::Kind::Minimum ? minimum(left, right) : maximum(left, right);
  }

  std::vector<Index>& list_;
  symbolic::Substitution unbounded_;
};

}  // namespace

void open_map(symbolic::Reindex& reindex) {
  MapOpener opener(reindex.coordinates);
  for (Index& index : reindex.source.coordinates) index = opener.open(index);
  std::vector<Index> conditions;
  for (const Index& index : reindex.source.valid.conditions()) {
    conditions.push_back(opener.open(index));
  }
  reindex.source.valid = symbolic::Predicate(std::move(conditions));
}

void close_map(symbolic::Reindex& reindex, const symbolic::Shape& shape) {
  symbolic::Substitution values;
  for (size_t k = 0; k < reindex.coordinates.size(); ++k) {
    Index& entry = reindex.coordinates[k];
    if (k < shape.size()) {
      values.emplace_back(entry, Index::variable(entry.name(), 0, shape[k] - 1));
      entry = values.back().second;
    } else {
      values.emplace_back(term_variable(k), entry);
    }
  }
  reindex.coordinates.resize(shape.size());
  for (Index& index : reindex.source.coordinates) index = substitute(index, values);
  reindex.source.valid = substitute(reindex.source.valid, values);
}

}  // namespace quorem::runtime
