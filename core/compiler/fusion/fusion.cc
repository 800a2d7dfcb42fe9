#include "core/compiler/fusion/fusion.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "codegen/passes/layout/layouts.h"
#include "core/compiler/algebra/algebra.h"
#include "core/compiler/fusion/definitions.h"
#include "core/compiler/fusion/grouping.h"
#include "core/compiler/fusion/in_place.h"
#include "core/compiler/recomputation/recomputation.h"
#include "symbolic/rules/memo.h"

namespace quorem::fusion {

// An array comes after the one whose memory it reuses, so one forward pass finds every owner.
std::vector<int> owners_of(const Arrays& arrays, size_t count) {
  std::vector<int> owners;
  owners.reserve(count);
  for (size_t array = 0; array < count; ++array) {
    const int earlier = array < arrays.taken_over.size() ? arrays.taken_over[array] : -1;
    owners.push_back(earlier >= 0 ? owners[earlier] : static_cast<int>(array));
  }
  return owners;
}

Arrays fuse(const graph::Program& program, const codegen::Target& target,
            codegen::Pipeline& pipeline) {
  const symbolic::Memo memo;
  Placement placement = place(program, pipeline.pool, target);
  Arrays arrays{.reasons = placement.reasons};
  arrays.of_step = build_definitions(program, placement, pipeline);

  std::vector<bool> kept(pipeline.arrays.size());
  std::vector<bool> expendable(pipeline.arrays.size(), true);
  std::vector<int> frozen;
  for (size_t step = 0; step < program.steps.size(); ++step) {
    const Reason reason = arrays.reasons[step];
    if (reason == Reason::Requested || reason == Reason::TooComplex) {
      kept[arrays.of_step[step]] = true;
    }
    const auto* input = std::get_if<graph::Input>(&program.steps[step].primitive);
    if (input != nullptr && !input->donated) expendable[arrays.of_step[step]] = false;
    if (input != nullptr && input->frozen &&
        std::ranges::all_of(program.steps[step].shape, &Index::is_constant)) {
      frozen.push_back(arrays.of_step[step]);
    }
  }
  for (const int output : program.outputs) {
    kept[arrays.of_step[output]] = true;
    expendable[arrays.of_step[output]] = false;
  }
  algebra::rewrite(pipeline, kept);
  if (target.is_gpu()) {
    recomputation::recompute_matrices(pipeline, kept, target);
    group_streams(pipeline, kept, target);
    group_stages(pipeline, kept, target);
  } else {
    codegen::Hoister hoister(pipeline, frozen);
    choose_layouts(hoister, kept, target);
    const std::vector<bool> saved = recomputation::recompute_matrices(pipeline, kept, target);
    group_stages(pipeline, kept, target, saved);
    prepare_constants(hoister, target);
    arrays.preparations = std::move(hoister).preparations();
  }
  expendable.resize(pipeline.arrays.size());
  for (const codegen::Preparation& prepared : arrays.preparations) {
    expendable[prepared.result] = false;
  }
  arrays.taken_over = update_in_place(pipeline, expendable);
  validate(pipeline);
  return arrays;
}

}  // namespace quorem::fusion
