#include "codegen/schedule/cpu/gemm/layout.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/layout/panels.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {

namespace {

constexpr double kShortEpilogue = 12;
/// More rows than this run out of general registers for their addresses.
constexpr int kMostRows = 12;
/// Rows that are a multiple of this apart map to one set of L1, which has only `kWays` ways.
constexpr int64_t kWayBytes = 4096;
constexpr int kWays = 8;
/// The cost of a vector from memory during packing, when no arithmetic hides the wait.
constexpr double kMemoryCost = 12;
/// In multiply-adds: the time of a load, of one from a streamed panel, and of a loop's overhead.
constexpr double kLoadTime = 1.2;
constexpr double kStreamedLoadTime = 4;
constexpr double kLoopTime = 0.5;
/// A convolution's rows reach a new cache line every few terms.
constexpr double kWindowSlowdown = 1.15;
/// Another shape of register block must be estimated this much faster than the target's usual one.
constexpr double kUnusualBlock = 1.03;

/// Chooses the microkernel's register block (MR by NR), and returns its time for each useful
/// multiply-add. A block is bound by its multiply-adds, by its loads, or by their latency.
double size_register_block(ContractionLayout& layout, int most_rows, const IterationDomain& domain,
                           const Target& target) {
  const int64_t available = divide_up(domain[layout.columns].size, layout.lanes);
  const int64_t height = domain[layout.rows.back()].size;
  const auto block = [&](int64_t vectors, int64_t rows) {
    if (vectors == 0 || rows == 0) return 0.0;
    const double loads =
        kLoadTime * static_cast<double>(rows) +
        (layout.streams_panel ? kStreamedLoadTime : kLoadTime) * static_cast<double>(vectors);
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
    if (layout.prepacked > 0 && vectors != usual) continue;
    const int fitting = std::min(target.vector_registers * 3 / 4 / vectors, most_rows);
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
                          const Index& columns, int64_t prepacked, const IterationDomain& domain,
                          const Target& target) {
  ContractionLayout layout{.panel = panel,
                           .columns = columns,
                           .rows = panel == 0 ? factors.right_loops : factors.left_loops,
                           .lanes = target.vector_bytes / itemsize(factors.left->dtype),
                           .prepacked = prepacked};
  if (prepacked > 0) {
    layout.outer_columns = panel == 0 ? factors.left_loops : factors.right_loops;
    std::erase(layout.outer_columns, columns);
  }
  std::ranges::stable_sort(layout.rows, {}, [&](const Index& loop) {
    return std::min<int64_t>(domain[loop].size, 4 * kMostRows);
  });

  const Expression panel_factor = panel == 0 ? factors.left : factors.right;
  const Expression row_factor = panel == 0 ? factors.right : factors.left;
  const std::vector<Index>& terms = reduction_of(definition)->indices;
  const double depth = domain.volume(terms);
  const double height = domain.volume(layout.rows);
  const double width = domain.volume(panel == 0 ? factors.left_loops : factors.right_loops);
  const auto term_distance = [&](Expression factor) {
    return std::abs(stride_of(factor->indices[0], terms.back()).step);
  };

  const bool contiguous = prepacked == 0 && is_plain(panel_factor) &&
                          stride_of(panel_factor->indices[0], columns).step == 1;
  const int bytes = itemsize(panel_factor->dtype);
  const bool is_large = depth * width * bytes > static_cast<double>(target.level2_bytes);
  const int64_t two_blocks = int64_t{2} * target.block_vectors * layout.lanes;
  layout.streams_panel = contiguous && is_large && height <= target.streamed_rows &&
                         std::min(term_distance(panel_factor), domain[columns].size) > two_blocks;
  const bool rows_collide =
      is_plain(row_factor) &&
      stride_of(row_factor->indices[0], layout.rows.back()).step * bytes % kWayBytes == 0;
  const double slowdown =
      size_register_block(layout, rows_collide ? kWays : kMostRows, domain, target);
  const int block_width = layout.vectors * layout.lanes;

  layout.panel_is_strided = contiguous && term_distance(panel_factor) > int64_t{2} * block_width;
  layout.packs_panel =
      prepacked == 0 && !layout.streams_panel &&
      (!contiguous || (layout.panel_is_strided && (is_large || height > 2 * layout.unroll)));
  layout.packs_rows = !is_plain(row_factor) ||
                      (term_distance(row_factor) > int64_t{2} * block_width && width > block_width);
  const bool transposes = stride_of(definition.coordinates[0], columns).step != 1;
  layout.stages_epilogue = transposes || has_long_epilogue(definition);

  layout.row_overlaps = overlaps_of(row_factor, layout.rows, terms);
  const auto runs_along_rows = [&](Expression node) {
    return node->kind != ExpressionNode::Kind::Load ||
           stride_of(node->indices[0], layout.rows.back()).step == 1;
  };
  const bool is_matrix =
      is_plain(row_factor) && layout.rows.size() == 1 && layout.row_overlaps.empty();
  // A convolution's gradient by its weights has the taps among its rows, and pixels as its terms.
  const bool has_taps = prepacked > 0 && !layout.row_overlaps.empty() &&
                        std::ranges::all_of(layout.row_overlaps, [&](const Overlap& overlap) {
                          return domain[overlap.output].size < domain[overlap.term].size;
                        });
  if (has_taps) layout.packs_rows = true;
  layout.rows_are_strided = layout.packs_rows && (is_matrix || has_taps) &&
                            std::ranges::all_of(nodes_of(row_factor), runs_along_rows);
  if (layout.rows_are_strided) layout.row_overlaps.clear();
  layout.panel_overlaps = overlaps_of(panel_factor, {columns}, terms);
  std::erase_if(layout.panel_overlaps, [](const Overlap& overlap) { return overlap.step != 1; });

  const auto waiting = [&](Expression factor, double side) {
    const bool is_uncached = side * depth * bytes > static_cast<double>(target.level2_bytes);
    return is_plain(factor) && is_uncached ? kMemoryCost : 0;
  };
  const double vectors = width / layout.lanes / occupancy(domain[columns].size, layout.lanes);
  layout.cost = vectors * height * depth * slowdown;
  if (!layout.row_overlaps.empty()) layout.cost *= kWindowSlowdown;
  if (layout.packs_panel) {
    layout.panel_cost =
        packed_share(layout.panel_overlaps, domain) * packing_cost(panel_factor, columns);
    layout.cost += vectors * depth * (layout.panel_cost + waiting(panel_factor, width));
  }
  if (layout.packs_rows) {
    layout.row_cost =
        packed_share(layout.row_overlaps, domain) * packing_cost(row_factor, terms.back());
    layout.cost += height * depth / layout.lanes * (layout.row_cost + waiting(row_factor, height));
  }
  if (!layout.packs_rows && is_plain(row_factor) &&
      term_distance(row_factor) * bytes >= target.run_bytes) {
    // No prefetcher follows a walk down the columns of a wide array.
    layout.cost += height * depth / layout.lanes * waiting(row_factor, height);
  }
  // The rows are read again for each value of the panel's other loops.
  const double rereads = width / static_cast<double>(domain[columns].size) - 1;
  layout.cost += rereads * height * depth / layout.lanes * waiting(row_factor, height);
  if (transposes) {
    // Unless the result is contiguous along one of the rows' loops, it is stored by scalars.
    const bool has_runs = std::ranges::any_of(layout.rows, [&](const Index& loop) {
      return stride_of(definition.coordinates[0], loop).is_unit();
    });
    layout.cost += vectors * height * (has_runs ? kTransposeCost : 2 * kGatherCost);
  }
  return layout;
}

}  // namespace

bool has_long_epilogue(const Definition& definition) {
  return work(definition.value) - work(reduction_of(definition)) > kShortEpilogue;
}

DType dtype_of_totals(const Definition& definition, double chunks, const Target& target) {
  const DType dtype = reduction_of(definition)->dtype;
  const bool drifts = is_floating(dtype) && chunks > static_cast<double>(target.terms_in_a_row);
  return drifts ? DType::Float64 : dtype;
}

std::optional<ContractionLayout> choose_layout(const Definition& definition, const Factors& factors,
                                               const IterationDomain& domain,
                                               const Target& target) {
  if (const std::optional<Prepacked> found = find_prepacked(definition, target)) {
    return lay_out(definition, factors, found->side, found->columns, found->panel_size, domain,
                   target);
  }
  std::optional<ContractionLayout> best;
  for (const int panel : {1, 0}) {
    for (const Index& columns : panel == 0 ? factors.left_loops : factors.right_loops) {
      if (domain[columns].size == 1) continue;
      ContractionLayout layout = lay_out(definition, factors, panel, columns, 0, domain, target);
      if (!best || layout.cost < best->cost) best = std::move(layout);
    }
  }
  return best;
}

}  // namespace quorem::codegen
