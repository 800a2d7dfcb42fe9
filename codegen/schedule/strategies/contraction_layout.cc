#include "codegen/schedule/strategies/contraction_layout.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "codegen/schedule/strategies/blocking.h"
#include "codegen/stage/analysis.h"

namespace quorem::codegen {

namespace {

/// An epilogue longer than this is not written out for each accumulator.
constexpr double kShortEpilogue = 12;
/// More rows than this run out of general registers for their addresses.
constexpr int kMostRows = 12;
/// What moving one vector costs, in multiply-adds: straight, through a transposition, by elements.
constexpr double kCopyCost = 3;
constexpr double kTransposeCost = 10;
constexpr double kGatherCost = 40;
/// The time of a load and of a loop's turn, in multiply-adds.
constexpr double kLoadTime = 1.2;
constexpr double kLoopTime = 0.5;
/// Another shape of block must promise this much more than the usual one.
constexpr double kUnusualBlock = 1.03;

/// The cost of evaluating one vector of `factor` along `loop`.
double packing_cost(Expression factor, const Index& loop) {
  double total = 0;
  for (const Expression node : nodes_of(factor)) {
    if (node->kind == Node::Kind::Apply) total += 1;
    if (node->kind != Node::Kind::Load) continue;
    const Stride stride = stride_of(node->indices[0], loop);
    if (!stride.regular) {
      total += kGatherCost;
    } else {
      total += std::abs(stride.step) <= 1 ? kCopyCost : kTransposeCost;
    }
  }
  return total;
}

/// Sets the block that covers `height` rows of the columns soonest, and returns that time for one
/// term. A block is held up by its multiply-adds, by its loads, or by their latency.
double size_register_block(ContractionLayout& layout, const Domain& domain, const Target& target) {
  const int64_t available = divide_up(domain[layout.columns].size, layout.lanes);
  const int64_t height = domain[layout.rows.back()].size;
  const auto block = [&](int64_t vectors, int64_t rows) {
    if (vectors == 0 || rows == 0) return 0.0;
    const double loads = kLoadTime * static_cast<double>(vectors + rows);
    return kLoopTime + std::max(loads, static_cast<double>(
                                           std::max<int64_t>(vectors * rows, target.accumulators)));
  };
  const auto covering = [](int64_t size, int64_t step, const auto& time_of) {
    const int64_t whole = size / step;
    return static_cast<double>(whole) * time_of(step) + time_of(size % step);
  };
  const int usual = target.block_vectors;
  double least = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= std::min<int64_t>(available, std::max(usual, 3)); ++vectors) {
    const int fitting = std::min(target.vector_registers * 3 / 4 / vectors, kMostRows);
    const int64_t unroll = divide_up(height, divide_up(height, fitting));
    double time = covering(available, vectors, [&](int64_t across) {
      return covering(height, unroll, [&](int64_t down) { return block(across, down); });
    });
    if (vectors != usual) time *= kUnusualBlock;
    if (time >= least) continue;
    least = time;
    layout.vectors = vectors;
    layout.unroll = static_cast<int>(unroll);
  }
  return least / static_cast<double>(available * height);
}

ContractionLayout lay_out(const Definition& definition, const Factors& factors, int panel,
                          const Index& columns, const Domain& domain, const Target& target) {
  ContractionLayout layout{.panel = panel,
                           .columns = columns,
                           .rows = panel == 0 ? factors.right_loops : factors.left_loops,
                           .lanes = target.vector_bytes / itemsize(factors.left->dtype)};
  std::ranges::stable_sort(layout.rows, {}, [&](const Index& loop) {
    return std::min<int64_t>(domain[loop].size, 4 * kMostRows);
  });
  const double slowdown = size_register_block(layout, domain, target);

  const Expression panel_factor = panel == 0 ? factors.left : factors.right;
  const Expression row_factor = panel == 0 ? factors.right : factors.left;
  const std::vector<Index>& terms = reduction_of(definition)->indices;
  const double depth = domain.volume(terms);
  const double height = domain.volume(layout.rows);
  const double width = domain.volume(panel == 0 ? factors.left_loops : factors.right_loops);
  const int block_width = layout.vectors * layout.lanes;
  const auto term_distance = [&](Expression factor) {
    return std::abs(stride_of(factor->indices[0], terms.back()).step);
  };

  const bool contiguous =
      is_plain(panel_factor) && stride_of(panel_factor->indices[0], columns).step == 1;
  layout.panel_is_strided = contiguous && term_distance(panel_factor) > int64_t{2} * block_width;
  const bool is_distant = layout.panel_is_strided && depth * width * itemsize(panel_factor->dtype) >
                                                         static_cast<double>(target.level2_bytes);
  layout.packs_panel =
      !contiguous || is_distant || (layout.panel_is_strided && height > 2 * layout.unroll);
  layout.packs_rows = !is_plain(row_factor) ||
                      (term_distance(row_factor) > int64_t{2} * block_width && width > block_width);
  const bool transposes = stride_of(definition.coordinates[0], columns).step != 1;
  const double epilogue = work(definition.value) - work(reduction_of(definition));
  layout.detours = transposes || epilogue > kShortEpilogue;

  layout.row_overlaps = overlaps_of(row_factor, layout.rows, terms);
  layout.rows_are_strided = layout.packs_rows && is_plain(row_factor) && layout.rows.size() == 1 &&
                            layout.row_overlaps.empty() &&
                            stride_of(row_factor->indices[0], layout.rows[0]).step == 1;
  layout.panel_overlaps = overlaps_of(panel_factor, {columns}, terms);
  std::erase_if(layout.panel_overlaps, [](const Overlap& overlap) { return overlap.step != 1; });

  const double vectors = width / layout.lanes / occupancy(domain[columns].size, layout.lanes);
  layout.cost = vectors * height * depth * slowdown;
  if (layout.packs_panel) {
    layout.panel_cost =
        packed_share(layout.panel_overlaps, domain) * packing_cost(panel_factor, columns);
    layout.cost += vectors * depth * layout.panel_cost;
  }
  if (layout.packs_rows) {
    layout.row_cost =
        packed_share(layout.row_overlaps, domain) * packing_cost(row_factor, terms.back());
    layout.cost += height * depth / layout.lanes * layout.row_cost;
  }
  if (transposes) {
    // Unless a tile's results are neighbours along its rows, they are stored one by one.
    const bool has_runs = std::ranges::any_of(layout.rows, [&](const Index& loop) {
      return stride_of(definition.coordinates[0], loop).is_unit();
    });
    layout.cost += vectors * height * (has_runs ? kTransposeCost : 2 * kGatherCost);
  }
  return layout;
}

/// Small matrices do better with vectors across the batch, unless one side is long and deep.
bool has_reuse(const Factors& factors, double depth, const Domain& domain) {
  const double left = domain.volume(factors.left_loops);
  const double right = domain.volume(factors.right_loops);
  return std::min(left, right) >= (std::min(std::max(left, right), depth) >= 64 ? 2 : 5);
}

/// What the row schedule would take, in the units of a layout, if both factors run along the terms.
std::optional<double> cost_as_dots(const Factors& factors, const std::vector<Index>& terms,
                                   const Domain& domain, int lanes) {
  for (Expression factor : {factors.left, factors.right}) {
    if (factor->applies(Operation::Cast)) factor = factor->operands[0];
    if (!is_plain(factor) || !stride_of(factor->indices[0], terms.back()).is_unit()) {
      return std::nullopt;
    }
  }
  const double vectors = domain.volume(terms) / lanes / occupancy(domain[terms.back()].size, lanes);
  return domain.volume(factors.left_loops) * domain.volume(factors.right_loops) *
         (1.4 * vectors + 2 * kTransposeCost);
}

}  // namespace

bool is_plain(Expression factor) {
  if (factor->kind != Node::Kind::Load || !factor->predicate.is_true()) return false;
  return std::ranges::all_of(factor->indices[0].terms(), [](const symbolic::Term& term) {
    return term.atom.kind() != Index::Kind::Quotient;
  });
}

std::optional<ContractionLayout> choose_layout(const Definition& definition, const Domain& domain,
                                               const Target& target) {
  const std::optional<Factors> factors = factors_of(definition);
  if (!factors || work(definition) * 32 < static_cast<double>(target.task_work))
    return std::nullopt;
  const std::vector<Index>& terms = reduction_of(definition)->indices;
  if (!has_reuse(*factors, domain.volume(terms), domain)) return std::nullopt;
  std::optional<ContractionLayout> best;
  for (const int panel : {1, 0}) {
    for (const Index& columns : panel == 0 ? factors->left_loops : factors->right_loops) {
      if (domain[columns].size == 1) continue;
      ContractionLayout layout = lay_out(definition, *factors, panel, columns, domain, target);
      if (!best || layout.cost < best->cost) best = std::move(layout);
    }
  }
  if (!best ||
      cost_as_dots(*factors, terms, domain, best->lanes).value_or(best->cost) < best->cost) {
    return std::nullopt;
  }
  return best;
}

}  // namespace quorem::codegen
