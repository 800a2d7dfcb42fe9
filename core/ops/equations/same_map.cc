#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/equations/indices.h"
#include "core/runtime/graph/lineage.h"
#include "core/tensor/view_chain.h"
#include "quorem/equations.h"
#include "quorem/symbolic/index_map.h"
#include "quorem/symbolic/simplify.h"

namespace quorem {
namespace {

using equations::Search;
using Method = MapComparison::Method;
using runtime::ViewChain;
using symbolic::Index;
using symbolic::IndexMap;
using symbolic::Predicate;
using symbolic::Substitution;

/// The maps differ where `index` is negative and `facts` hold.
struct Difference {
  Index index;
  Predicate facts;
};

/// The ways in which the maps may differ, except those that their normal forms rule out.
std::vector<Difference> differences(const IndexMap& first, const IndexMap& second) {
  // The shapes are equal, though perhaps not written alike.
  Substitution same_element;
  for (size_t k = 0; k < first.shape().size(); ++k) {
    same_element.emplace_back(second.coordinates()[k], first.coordinates()[k]);
  }
  const Predicate valid = substitute(second.valid(), same_element);
  std::vector<Difference> found;
  for (const auto& [holds, fails] :
       {std::pair(first.valid(), valid), std::pair(valid, first.valid())}) {
    if (holds == fails || holds.is_false()) continue;
    const Predicate open = simplify(fails, holds);
    for (const Index& condition : open.conditions()) found.push_back({condition, holds});
  }
  const Predicate both = first.valid() & valid;
  if (both.is_false()) return found;
  const Index gap = simplify(first.index() - substitute(second.index(), same_element), both);
  if (gap != 0) found.insert(found.end(), {{gap, both}, {-gap, both}});
  return found;
}

/// The origin or an element next to it, which is the easiest witness to check by hand.
std::optional<Substitution> near_origin(const std::vector<Difference>& open, const IndexMap& map) {
  const std::span<const Index> coordinates = map.coordinates();
  for (size_t moved = 0; moved <= coordinates.size(); ++moved) {
    Substitution point;
    for (size_t k = 0; k < coordinates.size(); ++k)
      point.emplace_back(coordinates[k], k + 1 == moved ? 1 : 0);
    if (moved > 0 && map.shape()[moved - 1] == 1) continue;
    for (const auto& [index, facts] : open) {
      if (substitute(facts & Predicate({-1 - index}), point).is_true()) return point;
    }
  }
  return std::nullopt;
}

MapComparison refuted(Method method, const Substitution& point,
                      std::span<const Index> coordinates) {
  MapComparison comparison{.same = false, .method = method, .witness = std::vector<int64_t>()};
  for (const Index& coordinate : coordinates)
    comparison.witness->push_back(evaluate(coordinate, point));
  for (const auto& [variable, value] : point) {
    if (std::ranges::count(coordinates, variable) == 0)
      comparison.sizes.emplace_back(variable.name(), value);
  }
  return comparison;
}

/// The two view chains from a common source. One of the tensors may be that source itself, if it is
/// a view that was realised.
std::pair<ViewChain, ViewChain> from_one_source(const Tensor& first, const Tensor& second) {
  const auto from = [](const Tensor& view, const std::optional<Tensor>& source) {
    return ViewChain("same_map", view, source, ViewChain::Stop::AtRoot);
  };
  const auto is_same = [](const Tensor& x, const Tensor& y) {
    const auto lock = graph::lock_graphs();
    return graph::is_same_identity(x.node(), y.node());
  };
  ViewChain one = from(first, std::nullopt);
  ViewChain other = from(second, std::nullopt);
  if (is_same(one.source, other.source)) return {std::move(one), std::move(other)};
  if (is_same(first, other.source)) return {from(first, first), std::move(other)};
  if (is_same(one.source, second)) return {std::move(one), from(second, second)};
  throw std::invalid_argument(message(
      "same_map: the tensors of shapes ", first.shape(), " and ", second.shape(),
      " are not views of one source; only movements may lie between, with no call of realize"));
}

}  // namespace

MapComparison::operator bool() const {
  if (same) return *same;
  throw std::runtime_error(
      "same_map: undecided, since the views are too large to enumerate and Z3 is missing or ran "
      "out "
      "of time; allow it more, or compare smaller shapes");
}

MapComparison same_map(const Tensor& first, const Tensor& second, double seconds) {
  const auto [one, other] = from_one_source(first, second);
  if (!graph::provably_equal(first.shape(), second.shape())) return {.same = false};
  const IndexMap map(one.source.shape(), one.movements());
  std::vector<Difference> open = differences(map, IndexMap(one.source.shape(), other.movements()));
  if (open.empty()) return {.same = true, .method = Method::NormalForms};

  const std::span<const Index> coordinates = map.coordinates();
  if (std::ranges::all_of(map.shape(), &Size::is_constant)) {
    if (const auto point = near_origin(open, map))
      return refuted(Method::Enumeration, *point, coordinates);
  }
  using Clock = std::chrono::steady_clock;
  for (const Method method : {Method::Enumeration, Method::Prover}) {
    const Clock::time_point start = Clock::now();
    std::vector<Difference> undecided;
    for (const Difference& difference : open) {
      const auto& [index, facts] = difference;
      const double left = seconds - std::chrono::duration<double>(Clock::now() - start).count();
      const Search found = method == Method::Enumeration
                               ? equations::search_by_enumeration(index, facts, coordinates)
                               : equations::search_by_prover(index, facts, coordinates, left);
      if (found.counterexample) return refuted(method, *found.counterexample, coordinates);
      if (!found.is_decided) undecided.push_back(difference);
    }
    if (undecided.empty()) return {.same = true, .method = method};
    open = std::move(undecided);
  }
  return {.method = Method::Prover};
}

}  // namespace quorem
