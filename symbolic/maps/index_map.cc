#include "quorem/symbolic/index_map.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/rules/listeners.h"
#include "symbolic/rules/rewriter.h"
#include "symbolic/search/search.h"
#include "symbolic/text/writer.h"

namespace quorem::symbolic {

IndexMap::IndexMap(const Shape& source, std::vector<Movement> movements)
    : movements_(std::move(movements)) {
  shapes_.reserve(movements_.size() + 1);
  shapes_.push_back(moved_shape(Reshape{source}, source));
  for (const Movement& movement : movements_) shapes_.push_back(moved_shape(movement, shape()));
  for (const Index& size : shape()) {
    coordinates_.push_back(Index::variable(absl::StrCat("i", coordinates_.size()), 0, size - 1));
  }
  if (element_count(shape()) == 0) {
    valid_ = Predicate::never();
    return;
  }
  // The same as simplifying the position after each movement, without repeating what is settled.
  Position position{coordinates_, {}};
  Rewriter rewriter({});
  for (size_t k = movements_.size(); k-- > 0;) {
    position = pull_back(movements_[k], shapes_[k], position);
    const bool masks = position.valid != valid_;
    if (masks) {
      valid_ = position.valid = simplify(position.valid);
      if (valid_.is_false()) return;
      rewriter = Rewriter(valid_);
    }
    if (masks || std::holds_alternative<Reshape>(movements_[k]) ||
        std::holds_alternative<Reindex>(movements_[k])) {
      normalize_coordinates(position.coordinates, rewriter);
    }
  }
  index_ = simplify(flatten(position.coordinates, source_shape()), valid_);
  source_coordinates_ = std::move(position.coordinates);
}

// The address shares quotients between axes, which hides digits. Each axis is better read alone.
std::vector<Index> IndexMap::source_coordinates() const {
  if (valid_.is_false()) return std::vector<Index>(source_shape().size());
  const Listeners::Absence absence;
  std::vector<Index> shortest;
  shortest.reserve(source_coordinates_.size());
  for (const Index& coordinate : source_coordinates_) {
    shortest.push_back(is_affine(coordinate) ? coordinate
                                             : std::get<Index>(minimize(
                                                   coordinate, written_cost(coordinate), valid_)));
  }
  return shortest;
}

Index IndexMap::unsimplified_index() const {
  if (element_count(shape()) == 0) return 0;
  Position position{coordinates_, {}};
  for (size_t k = movements_.size(); k-- > 0;) {
    position = pull_back(movements_[k], shapes_[k], position);
  }
  return flatten(position.coordinates, source_shape());
}

std::optional<std::vector<int64_t>> IndexMap::at(std::span<const int64_t> element,
                                                 const Substitution& sizes) const {
  bool inside = element.size() == shape().size();
  for (size_t k = 0; inside && k < element.size(); ++k) {
    inside = element[k] >= 0 && element[k] < evaluate(shape()[k], sizes);
  }
  if (!inside) {
    throw IndexError(absl::StrCat("there is no cell (", absl::StrJoin(element, ", "), ") in shape ",
                                  to_string(shape())));
  }
  Substitution values = sizes;
  for (size_t k = 0; k < element.size(); ++k) values.emplace_back(coordinates_[k], element[k]);
  if (!evaluate(valid_, values)) return std::nullopt;
  std::vector<int64_t> source;
  for (const Index& coordinate : unflatten(evaluate(index_, values), source_shape())) {
    source.push_back(evaluate(coordinate, sizes));
  }
  return source;
}

}  // namespace quorem::symbolic
