#include "codegen/schedule/cpu/scheduler.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/layout/words.h"
#include "codegen/passes/loops.h"
#include "codegen/passes/rfactor.h"
#include "codegen/schedule/cpu/fused/fused_kernel.h"
#include "codegen/schedule/cpu/fused/matrix_tiles.h"
#include "codegen/schedule/cpu/ordered/ordered.h"
#include "codegen/schedule/cpu/quantized/multiply.h"
#include "codegen/schedule/cpu/strategies/strategy.h"

namespace quorem::codegen {

namespace {

/// A reduction is split to reach this many tasks. It does not depend on the number of threads, so
/// neither does the order of a sum.
constexpr double kEnoughTasks = 32;
/// The fewest terms in a partial result, so that storing those is a small part of the traffic.
constexpr double kLeastTerms = 128;

class CpuScheduler final : public Scheduler {
 public:
  using Scheduler::Scheduler;

 private:
  bool schedule_block_product(const BlockProduct& product) override {
    const Activations activations(pipeline_, product, target_);
    Workspace copying(pipeline_, target_);
    activations.write(copying);
    finish(copying, "activations");
    Workspace multiplying(pipeline_, target_);
    std::optional<Definition> rest;
    if (product.token) {
      write_matrix_product(multiplying, product, activations);
    } else if (repeats_matrices(product)) {
      rest = write_grouped_product(multiplying, product, activations);
    } else {
      rest = write_vector_product(multiplying, product, activations);
    }
    finish(multiplying, "block_product");
    if (rest) schedule_alone(*rest);
    return true;
  }

  void schedule_fused(Stage stage) override {
    if (reduces_matrices(stage)) {
      for (const Stage& part : split_for_threads(stage, target_)) {
        Workspace workspace(pipeline_, target_);
        write_matrix_tiles(workspace, part);
        finish(workspace, "tiles");
      }
      return;
    }
    Workspace workspace(pipeline_, target_);
    write_fused_kernel(workspace, std::move(stage));
    finish(workspace, "group");
  }

  void finish(Workspace& workspace, const std::string& kind) {
    kernels_.push_back(workspace.finish(kind + suffix()));
  }

  void schedule_ordered(const Definition& definition) override {
    if (definition.value->kind == ExpressionNode::Kind::Sort) {
      return write_sort(
          pipeline_, target_, definition,
          [&](Workspace& written, const std::string& kind) { finish(written, kind); });
    }
    Workspace workspace(pipeline_, target_);
    if (definition.value->scatters()) {
      write_scatter(workspace, definition);
      finish(workspace, "scatter");
    } else if (definition.value->kind == ExpressionNode::Kind::Scan) {
      write_scan(workspace, definition);
      finish(workspace, "scan");
    } else {
      write_argsort(workspace, definition);
      finish(workspace, "argsort");
    }
  }

  void schedule_alone(const Definition& written) override {
    view_as_words(pipeline_, written);
    const Definition definition = normalise_for_strategy(pipeline_, written, {}, target_);
    const std::unique_ptr<Strategy> strategy = choose_strategy(definition, {}, target_);
    const auto task_work = static_cast<double>(target_.task_work);
    const Tiling tiles =
        grow(strategy->output_tiles(), {}, task_work / (work(definition.value) + 1));
    const Expression reduction = reduction_of(definition);
    if (reduction != nullptr && tile_count(tiles, {}) * 4 < kEnoughTasks) {
      const double terms = iterations(reduction->indices);
      const double parts = std::min({kEnoughTasks, work(definition) / task_work}) /
                           std::max(tile_count(tiles, {}), 1.0);
      const Tiling chunks = grow(strategy->term_tiles(), {}, std::max(terms / parts, kLeastTerms));
      if (tile_count(chunks, {}) >= 4) return split_reduction(definition, *strategy, tiles, chunks);
    }
    Workspace workspace(pipeline_, target_);
    strategy->write(workspace, definition, workspace.distribute(tiles));
    finish(workspace, strategy->name());
  }

  void split_reduction(const Definition& definition, const Strategy& strategy, const Tiling& tiles,
                       const Tiling& chunks) {
    const Expression reduction = reduction_of(definition);
    Tiling tasks = chunks;
    tasks.insert(tasks.end(), tiles.begin(), tiles.end());
    Workspace workspace(pipeline_, target_);
    const IterationDomain domain = workspace.distribute(tasks);

    // The task's domain already confines the reduction to one chunk.
    ReductionParts parts{.value = reduction};
    for (const Tile& chunk : chunks) {
      parts.loops.push_back(pipeline_.pool.loop("r", IterationDomain().tile_count(chunk)));
      parts.of_task.push_back(floor_divide(domain[chunk.loop].begin, domain[chunk.loop].size));
    }
    std::vector<Index> outputs(tiles.size());
    std::ranges::transform(tiles, outputs.begin(), &Tile::loop);
    const bool rounds =
        reduction->dtype == DType::Float32 && reduction->operation == Operation::Add;
    const auto [partial, combine] =
        rfactor(pipeline_, definition, parts, outputs, rounds ? DType::Float64 : reduction->dtype);
    strategy.write(workspace, partial, domain);
    finish(workspace, strategy.name());
    schedule_alone(combine);
  }
};

}  // namespace

std::unique_ptr<Scheduler> make_cpu_scheduler(Pipeline& pipeline, const Target& target) {
  return std::make_unique<CpuScheduler>(pipeline, target);
}

}  // namespace quorem::codegen
