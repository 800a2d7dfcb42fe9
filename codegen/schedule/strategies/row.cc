#include "codegen/schedule/strategies/row.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "codegen/schedule/blocks/nest.h"
#include "codegen/stage/analysis.h"

namespace quorem::codegen {

namespace {

Tiling block_tiles(const std::vector<Axis>& axes) {
  Tiling tiling;
  for (const Axis& axis : axes) tiling.push_back({axis.loop, axis.step()});
  return tiling;
}

class MapStrategy final : public Strategy {
 public:
  explicit MapStrategy(Blocking blocking) : blocking_(std::move(blocking)) {}

  const char* name() const override { return "map"; }
  Tiling output_tiles() const override { return block_tiles(blocking_.loops); }
  Tiling term_tiles() const override { return {}; }
  void write(Workspace& workspace, const Definition& definition,
             const Domain& domain) const override {
    write_nest(workspace, definition, domain, blocking_);
  }

 private:
  Blocking blocking_;
};

class RowStrategy final : public Strategy {
 public:
  RowStrategy(const Definition& definition, const Domain& domain, const Target& target)
      : blocking_(choose_blocking(definition, domain, target)) {
    const Expression reduction = reduction_of(definition);
    const Axis& terms = blocking_.reduction.back();
    const bool rounds = is_floating(reduction->dtype) && reduction->operation == Operation::Add;
    total_ = rounds ? DType::Float64 : reduction->dtype;
    chunk_ = rounds ? static_cast<double>(target.terms_in_a_row * terms.step())
                    : iterations(reduction->indices);
    if (blocking_.loops.empty() || blocking_.loops.back().lanes == 1) return;

    // Going down a strip of far-apart rows would miss the cache at every step.
    const Axis& columns = blocking_.loops.back();
    const int bytes = itemsize(reduction->dtype);
    double distance = 0;
    for (const Expression load : loads_of(definition)) {
      const auto step = static_cast<double>(stride_of(load->indices[0], terms.loop).step);
      distance = std::max(distance, std::abs(step) * bytes);
    }
    const auto rows = static_cast<double>(domain[terms.loop].size);
    if (domain[columns.loop].size > int64_t{2} * columns.step() &&
        rows > 2.0 * static_cast<double>(target.streams) &&
        rows * distance > static_cast<double>(target.level2_bytes)) {
      chunk_ = static_cast<double>(target.streams);
      strip_ = round_up(target.level1_bytes / 2 / itemsize(total_), columns.step());
    }
  }

  const char* name() const override { return "row"; }

  Tiling output_tiles() const override {
    Tiling tiling = block_tiles(blocking_.loops);
    if (strip_ > 0) tiling = grow(tiling, {}, static_cast<double>(strip_));
    return tiling;
  }

  Tiling term_tiles() const override { return block_tiles(blocking_.reduction); }

  void write(Workspace& workspace, const Definition& definition,
             const Domain& domain) const override {
    const Tiling chunks = grow(term_tiles(), domain, chunk_);
    if (tile_count(chunks, domain) <= 1)
      return write_nest(workspace, definition, domain, blocking_);
    std::vector<Index> loops;
    loops.reserve(blocking_.loops.size());
    for (const Axis& axis : blocking_.loops) loops.push_back(axis.loop);
    const PartWriter write_part = [&](const Definition& part, const Domain& chunk) {
      write_nest(workspace, part, chunk, blocking_);
    };
    const auto totals = static_cast<double>(workspace.target().level1_bytes) / itemsize(total_);
    workspace.for_tiles(grow(output_tiles(), domain, totals), domain, [&](const Domain& tile) {
      write_in_chunks(workspace, definition, tile, loops, chunks, total_, write_part);
    });
  }

 private:
  Blocking blocking_;
  DType total_;
  /// Terms that are reduced in registers before they join the total.
  double chunk_;
  /// Columns that are reduced together, if that matters.
  int64_t strip_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> map_strategy(const Definition& definition, const Domain& domain,
                                       const Target& target) {
  return std::make_unique<MapStrategy>(choose_blocking(definition, domain, target));
}

std::unique_ptr<Strategy> row_strategy(const Definition& definition, const Domain& domain,
                                       const Target& target) {
  return std::make_unique<RowStrategy>(definition, domain, target);
}

}  // namespace quorem::codegen
