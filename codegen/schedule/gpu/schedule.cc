#include "codegen/schedule/gpu/schedule.h"

#include <algorithm>
#include <string>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "codegen/passes/rfactor.h"
#include "codegen/schedule/common/scheduler.h"
#include "codegen/schedule/gpu/dots.h"
#include "codegen/schedule/gpu/map.h"
#include "codegen/schedule/gpu/ordered/ordered.h"
#include "codegen/schedule/gpu/rows.h"
#include "codegen/schedule/gpu/tiles/gemm.h"
#include "codegen/schedule/gpu/tiles/stream_kernel.h"
#include "codegen/schedule/gpu/workgroup.h"

namespace quorem::codegen::gpu {
namespace {

class GpuScheduler final : public Scheduler {
 public:
  using Scheduler::Scheduler;

 private:
  bool schedule_block_product(const BlockProduct& product) override {
    if (!suits_dots(product, target_)) return false;
    kernels_.push_back(write_dots(pipeline_, product, target_, "block_product" + suffix()));
    return true;
  }

  void schedule_ordered(const Definition& definition) override {
    KernelList list(pipeline_, target_, kernels_);
    if (definition.value->scatters()) return add_scatter(list, definition);
    if (definition.value->kind == ExpressionNode::Kind::Scan) return add_scan(list, definition);
    add_sort(list, definition);
  }

  void schedule_fused(Stage stage) override {
    if (std::vector<StreamPlan> plans = plan_streams(pipeline_, stage, target_); !plans.empty()) {
      for (StreamPlan& plan : plans) {
        kernels_.push_back(write_stream(pipeline_, std::move(plan), target_, "stream" + suffix()));
      }
      return;
    }
    // The layout comes first, so that it is the one by which the stage was judged.
    const RowLayout layout = choose_layout(pipeline_, stage, target_);
    stage = merge_shared_loops(pipeline_, std::move(stage));
    for (Definition& definition : stage.definitions) {
      definition = normalise_loops(pipeline_, std::move(definition), stage.shared);
    }
    kernels_.push_back(
        write_rows(pipeline_, std::move(stage), layout, target_, "group" + suffix()));
  }

  void schedule_alone(const Definition& definition) override {
    schedule_normalised(normalise_loops(pipeline_, definition, {}));
  }

  void schedule_normalised(const Definition& definition) {
    const Expression reduction = reduction_of(definition);
    if (reduction == nullptr) {
      kernels_.push_back(write_map(pipeline_, definition, target_, suffix()));
      return;
    }
    const double terms = iterations(reduction->indices);
    if (suits_tiles(definition, target_)) {
      const ContractionTiles tiles = choose_tiles(pipeline_.pool, definition, target_);
      if (terms > tiles.most_terms) return split(definition, tiles.most_terms);
      kernels_.push_back(
          write_contraction(pipeline_, definition, tiles, target_, "contraction" + suffix()));
      return;
    }
    const Stage stage{definition.loops, {definition}};
    const RowLayout layout = choose_layout(pipeline_, stage, target_);
    const double most = most_terms(definition, layout, target_);
    if (terms > most) return split(definition, most);
    kernels_.push_back(write_rows(pipeline_, stage, layout, target_, "row" + suffix()));
  }

  /// Reduces at most `most` terms at a time into an array, and then reduces that.
  void split(const Definition& definition, double most) {
    const Expression reduction = reduction_of(definition);
    const ReductionParts parts = strip_mine(pipeline_.pool, reduction, most);
    const auto [partial, combine] =
        rfactor(pipeline_, definition, parts, definition.loops, reduction->dtype);
    schedule_normalised(partial);
    schedule_normalised(combine);
  }
};

}  // namespace

std::vector<Kernel> schedule(Pipeline& pipeline, const Stage& stage, const Target& target) {
  return GpuScheduler(pipeline, target).run(stage);
}

bool can_stream(Pipeline& pipeline, const Stage& stage, const Target& target) {
  return !plan_streams(pipeline, stage, target).empty();
}

bool is_worth_fusing(const Pipeline& pipeline, const Stage& stage, const Target& target) {
  const auto is_tiled = [&](const Definition& definition) {
    return suits_tiles(definition, target);
  };
  return !target.gpu.plain && std::ranges::none_of(stage.definitions, is_tiled) &&
         suits_rows(pipeline, stage, target);
}

}  // namespace quorem::codegen::gpu
