#include "codegen/schedule/cpu/fused/matrix_tiles.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/cpu/fused/fused_kernel.h"
#include "codegen/schedule/cpu/fused/tile_product.h"
#include "codegen/schedule/cpu/strategies/strategy.h"

namespace quorem::codegen {

namespace {

/// The side of a tile is a multiple of this, which the usual register blocks' rows divide.
constexpr int64_t kTileSide = 96;

class MatrixTileWriter {
 public:
  MatrixTileWriter(Workspace& workspace, const Stage& stage)
      : workspace_(workspace), pool_(workspace.pool()), stage_(stage) {
    const Target& target = workspace.target();
    const std::vector<Index> sides = own_loops(stage, stage.definitions.front());
    const int lanes = target.vector_bytes / itemsize(stage.definitions.front().value->dtype);
    rows_ = {sides[0], kTileSide};
    columns_ = {sides[1], round_up(kTileSide, int64_t{lanes} * target.block_vectors)};
    // The columns' panels are transposed as they are packed, so that loop goes outside if it can.
    const bool has_columns = is_reduced(rows_);
    outer_ = has_columns ? columns_ : rows_;
    inner_ = has_columns ? rows_ : columns_;
    allocate_matrices();
  }

  void run() const {
    Tiling tasks = unit_tiles(stage_.shared);
    const bool are_tiles_apart = !is_reduced(outer_);
    if (are_tiles_apart) tasks.push_back(outer_);
    const IterationDomain task = workspace_.distribute(tasks);
    start_results(outer_, task);
    workspace_.for_tiles({&outer_, 1}, task, [&](const IterationDomain& band) {
      start_results(inner_, band);
      write_band(band);
    });
  }

 private:
  bool is_result(const Definition& definition) const {
    return reduces_side(definition, rows_.loop) || reduces_side(definition, columns_.loop);
  }

  bool is_reduced(const Tile& side) const {
    return std::ranges::any_of(stage_.definitions, [&](const Definition& result) {
      return reduces_side(result, side.loop);
    });
  }

  /// A matrix takes the scratch of one that is dead, or that it is the last to read. It reads only
  /// the element that it writes.
  void allocate_matrices() {
    std::map<int, size_t> last_read;
    for (size_t k = 0; k < stage_.definitions.size(); ++k) {
      for (const Expression load : loads_of(stage_.definitions[k])) last_read[load->number] = k;
    }
    std::map<int, int> holders;
    for (size_t k = 0; k < stage_.definitions.size(); ++k) {
      const Definition& matrix = stage_.definitions[k];
      if (is_result(matrix)) continue;
      const DType dtype = matrix.value->dtype;
      const auto free = std::ranges::find_if(holders, [&](const auto& entry) {
        return last_read[entry.second] <= k &&
               workspace_.pipeline().arrays[entry.first].dtype == dtype;
      });
      const int scratch = free != holders.end()
                              ? free->first
                              : workspace_.scratch(dtype, rows_.size * columns_.size);
      holders[scratch] = matrix.array;
      scratch_[matrix.array] = scratch;
    }
  }

  void start_results(const Tile& side, const IterationDomain& domain) const {
    for (Definition result : stage_.definitions) {
      if (!reduces_side(result, side.loop)) continue;
      result.value = pool_.constant(identity(result.value->operation, result.value->dtype));
      write_definition(workspace_, result, domain);
    }
  }

  /// Where some result has a term.
  Predicate guard() const {
    const std::span<const Index> last = stage_.definitions.back().value->predicate.conditions();
    std::vector<Index> common(last.begin(), last.end());
    for (const Definition& result : stage_.definitions) {
      if (!is_result(result)) continue;
      std::erase_if(common, [&](const Index& condition) {
        return std::ranges::count(result.value->predicate.conditions(), condition) == 0;
      });
    }
    return Predicate(std::move(common));
  }

  void write_band(const IterationDomain& band) const {
    const Index number = visible_tiles(workspace_, band, inner_, guard());
    const IterationDomain tile = band.narrowed(inner_, number);
    const Index address = (rows_.loop - tile[rows_.loop].begin) * columns_.size + columns_.loop -
                          tile[columns_.loop].begin;
    std::vector<Definition> definitions = stage_.definitions;
    for (Definition& definition : definitions) {
      definition.value = pool_.rewrite(definition.value, [&](ExpressionNode& node) {
        if (node.kind != ExpressionNode::Kind::Load || !scratch_.contains(node.number)) return;
        node.number = scratch_.at(node.number);
        node.indices = {address};
      });
      if (is_result(definition)) {
        const Expression share = definition.value;
        const Expression so_far =
            pool_.load(share->dtype, definition.array, definition.coordinates);
        definition.value = pool_.apply(share->operation, share->dtype, {so_far, share});
      } else {
        definition.array = scratch_.at(definition.array);
        definition.coordinates = {address};
      }
      definition = with_invariants_packed(workspace_, definition, tile, inner_.loop);
    }
    workspace_.loop(number, [&] {
      for (const Definition& definition : definitions) write_on_tile(workspace_, definition, tile);
    });
  }

  Workspace& workspace_;
  ExpressionPool& pool_;
  const Stage& stage_;
  /// The columns are contiguous in scratch.
  Tile rows_;
  Tile columns_;
  /// The same two, in the order of their loops.
  Tile outer_;
  Tile inner_;
  std::map<int, int> scratch_;
};

}  // namespace

std::vector<Stage> split_for_threads(const Stage& stage, const Target& target) {
  std::vector<Stage> parts;
  double apart = 0;
  for (const Index& side : own_loops(stage, stage.definitions.front())) {
    Stage part = results_along(stage, side);
    if (part.definitions.empty()) return {stage};
    apart += work(part);
    parts.push_back(std::move(part));
  }
  const double batch = std::max(iterations(stage.shared), 1.0);
  const double together = work(stage) / batch * std::ceil(batch / target.threads);
  return together <= apart / target.threads ? std::vector{stage} : parts;
}

void write_matrix_tiles(Workspace& workspace, const Stage& stage) {
  MatrixTileWriter(workspace, stage).run();
}

}  // namespace quorem::codegen
