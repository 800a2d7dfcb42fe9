#include "symbolic/matchers/dependence.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "symbolic/bounds/tabulator.h"
#include "symbolic/expression/linear.h"

namespace quorem::symbolic {
namespace {

constexpr size_t kSamples = Tabulator::kBatch;
/// With more atoms, too few samples would be left over to rule out chance dependences.
constexpr size_t kMaxAtoms = 24;
constexpr double kTolerance = 1e-6;

/// Samples the lowest and highest corners, then random points, in which each variable is at one of
/// its bounds a quarter of the time.
void sample(Tabulator& tabulator) {
  uint64_t state = 1;
  for (size_t axis = 0; axis < tabulator.variable_count(); ++axis) {
    const auto [lower, upper] = tabulator.atoms()[axis]->range;
    for (size_t k = 0; k < kSamples; ++k) {
      state = state * 6364136223846793005 + 1442695040888963407;
      const uint64_t choice = k < 2 ? k : (state >> 20) % 8;
      const auto step = static_cast<int64_t>(
          static_cast<unsigned __int128>(state) * static_cast<uint64_t>(upper - lower + 1) >> 64);
      tabulator.column(axis)[k] = choice == 0 ? lower : choice == 1 ? upper : lower + step;
    }
  }
  tabulator.run();
}

/// A row of the Gaussian elimination: values at the samples, and the combination of atoms that
/// gives them.
struct Row {
  std::array<double, kSamples> values{};
  std::array<double, kMaxAtoms> weights{};
  size_t pivot = 0;
};

std::optional<Index> combination(Tabulator& tabulator, size_t place, const Row& row) {
  Linear sum;
  sum.offset = tabulator.column(place)[0];
  for (size_t k = 0; k < place; ++k) {
    const double weight = std::nearbyint(-row.weights[k]);
    if (std::abs(weight + row.weights[k]) > kTolerance || std::abs(weight) > 0x1p14) return {};
    sum.add(tabulator.atoms()[k], static_cast<int64_t>(weight));
    sum.offset = checked_add(sum.offset, -static_cast<int64_t>(weight) * tabulator.column(k)[0]);
  }
  return sum.build();
}

}  // namespace

Substitution guess_dependent_quotients(std::span<const Index> indices) {
  if (std::ranges::all_of(indices, is_affine)) return {};
  std::optional<Tabulator> tabulator = Tabulator::of(indices);
  if (!tabulator) return {};
  sample(*tabulator);
  Substitution guesses;
  std::vector<Row> basis;
  const auto atoms = tabulator->atoms().first(std::min(tabulator->atoms().size(), kMaxAtoms));
  basis.reserve(atoms.size());
  for (size_t place = 0; place < atoms.size(); ++place) {
    const Tabulator::Column& column = tabulator->column(place);
    Row row;
    row.weights[place] = 1;
    for (size_t k = 0; k < kSamples; ++k)
      row.values[k] = static_cast<double>(column[k] - column[0]);
    for (const Row& earlier : basis) {
      const double factor = row.values[earlier.pivot] / earlier.values[earlier.pivot];
      for (size_t k = 0; k < kSamples; ++k) row.values[k] -= factor * earlier.values[k];
      for (size_t k = 0; k < kMaxAtoms; ++k) row.weights[k] -= factor * earlier.weights[k];
    }
    row.pivot = std::ranges::max_element(row.values, {}, [](double x) { return std::abs(x); }) -
                row.values.begin();
    if (std::abs(row.values[row.pivot]) > kTolerance) {
      basis.push_back(row);
    } else if (atoms[place]->kind == Kind::Quotient) {
      if (auto value = combination(*tabulator, place, row)) {
        guesses.emplace_back(atoms[place]->share(), std::move(*value));
      }
    }
  }
  return guesses;
}

}  // namespace quorem::symbolic
