#include "codegen/schedule/gpu/rows.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/math/arithmetic.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/gpu/workgroup.h"

namespace quorem::codegen::gpu {
namespace {

/// This many neighbouring invocations make one memory transaction.
constexpr int kCoalesced = 32;
/// A team grows until each member has at most kAmpleShare elements of a row, or kLeastShare if the
/// device would otherwise be idle.
constexpr double kAmpleShare = 32;
constexpr double kLeastShare = 4;
/// Partial results that one invocation combines between two barriers.
constexpr int kRadix = 16;
/// A fused kernel that leaves the device idle is kept if no invocation has more elements than this.
constexpr double kShortShare = 128;

double terms_of(const Definition& definition) {
  const Expression reduction = reduction_of(definition);
  return reduction == nullptr ? 1 : iterations(reduction->indices);
}

/// The iterations that a team divides: the definition's own loops, or else its reduction's.
double width_of(const Stage& stage, const Definition& definition) {
  const std::vector<Index> own = own_loops(stage, definition);
  return own.empty() ? terms_of(definition) : iterations(own);
}

/// The shared loop with the most contiguous traffic, unless more is contiguous within rows.
std::optional<Index> contiguous_shared_loop(const Pipeline& pipeline, const Stage& stage) {
  std::vector<double> along(stage.shared.size());
  double within = 0;
  const auto count = [&](int array, const Index& address) {
    if (std::ranges::count(producers(stage), array, &Definition::array) != 0) return;
    std::vector<Index> used = variables(address);
    for (const Index& size : pipeline.sizes) std::erase(used, size);
    const auto loop = std::ranges::find_if(
        used, [&](const Index& variable) { return stride_of(address, variable).is_unit(); });
    if (loop == used.end()) return;
    const auto shared = std::ranges::find(stage.shared, *loop);
    (shared == stage.shared.end() ? within : along[shared - stage.shared.begin()]) +=
        iterations(used);
  };
  for (const Definition& definition : stage.definitions) {
    count(definition.array, definition.coordinates[0]);
    for (const Expression load : loads_of(definition)) count(load->number, load->indices[0]);
  }
  const auto best = std::ranges::max_element(along);
  if (best == along.end() || *best <= within) return std::nullopt;
  return stage.shared[best - along.begin()];
}

/// The elements of one row in a scratch array. Rows start on a vector's boundary.
int64_t row_length(const Array& array) {
  const double count = std::clamp(largest_count(array.shape), 1.0, 0x1p40);
  return count == 1 ? 1 : round_up(static_cast<int64_t>(count), kLanes);
}

/// How many members of a team can combine their values by subgroup shuffles.
int reach_of(const RowLayout& layout, const Gpu& gpu) {
  const bool fills_subgroups = layout.rows * layout.team >= gpu.subgroup;
  return layout.is_team_adjacent && fills_subgroups ? std::min(layout.team, gpu.subgroup) : 1;
}

int64_t shared_bytes(const Pipeline& pipeline, const Stage& stage, const RowLayout& layout,
                     const Gpu& gpu) {
  int64_t bytes = 0;
  for (const Definition& definition : producers(stage)) {
    const Array& array = pipeline.arrays[definition.array];
    bytes += row_length(array) * scratch_itemsize(array.dtype);
  }
  for (const Definition& definition : stage.definitions) {
    const Expression reduction = reduction_of(definition);
    if (reduction == nullptr) continue;
    for (int held = layout.team / reach_of(layout, gpu); held > 1; held /= kRadix) {
      bytes += int64_t{held} * scratch_itemsize(reduction->dtype);
    }
  }
  return bytes * layout.rows;
}

/// The most terms that one invocation may add up.
double longest_run(const Definition& definition, const Target& target) {
  const double accurate = static_cast<double>(target.terms_in_a_row) * (target.gpu.plain ? 16 : 1);
  const Expression reduction = reduction_of(definition);
  return std::min(accurate,
                  kMostLoopSteps / 8 / loop_weight(reduction ? reduction : definition.value));
}

class RowWriter {
 public:
  RowWriter(Pipeline& pipeline, Stage stage, const RowLayout& layout, const Target& target)
      : pipeline_(pipeline),
        stage_(std::move(stage)),
        layout_(layout),
        gpu_(target.gpu),
        group_(pipeline, target, ceil_divide(total_elements(stage_.shared), layout.rows),
               layout.rows * layout.team) {
    const int period = layout.is_team_adjacent ? layout.team : layout.rows;
    const Index fast = remainder(group_.invocation(), period);
    const Index slow = floor_divide(group_.invocation(), period);
    team_ = {group_.name(layout.is_team_adjacent ? fast : slow, layout.team), layout.team};
    slot_ = group_.name(layout.is_team_adjacent ? slow : fast, layout.rows);
  }

  Kernel run(const std::string& name) && {
    place_scratch();
    // Every invocation must reach the barriers, so those past the end repeat the last row.
    const Index count = total_elements(stage_.shared);
    const Index row = group_.task() * layout_.rows + slot_;
    const Index taken = group_.name(minimum(row, count - 1), count);
    ElementContext element(group_.root(), stage_.shared,
                           group_.coordinates(taken, shape_of(stage_.shared)));
    for (const Definition& definition : producers(stage_)) {
      write(element.context(), definition, {});
      if (team_.size > 1) group_.builder().barrier();
    }
    write(element.context(), stage_.definitions.back(), less(row, count));
    return group_.finish(name);
  }

 private:
  void place_scratch() {
    std::map<int, std::pair<int, int64_t>> placed;
    for (const Definition& definition : producers(stage_)) {
      const Array array = pipeline_.arrays[definition.array];
      const int64_t length = row_length(array);
      placed[definition.array] = {group_.workspace().scratch(array.dtype, length * layout_.rows),
                                  length};
    }
    const auto place = [&](int& array, Index& address) {
      const auto found = placed.find(array);
      if (found == placed.end()) return;
      const auto [scratch, length] = found->second;
      array = scratch;
      address =
          layout_.is_team_adjacent ? slot_ * length + address : address * layout_.rows + slot_;
    };
    for (Definition& definition : stage_.definitions) {
      place(definition.array, definition.coordinates[0]);
      definition.value = pipeline_.pool.rewrite(definition.value, [&](ExpressionNode& node) {
        if (node.kind == ExpressionNode::Kind::Load) place(node.number, node.indices[0]);
      });
    }
  }

  /// Stores nothing unless `is_stored`.
  void write(const EmitContext& row, const Definition& definition, const Predicate& is_stored) {
    const std::vector<Index> own = own_loops(stage_, definition);
    const Expression reduction = reduction_of(definition);
    if (own.empty() && reduction != nullptr) {
      EmitContext context = row.assuming({});
      context.remember(reduction, 0, gather(reduction, accumulate(context, reduction, team_)));
      group_.workspace().when(is_stored & less(team_.member, 1),
                              [&] { store_if_needed(context, definition); });
      return;
    }
    const bool has_vectors = reduction == nullptr && fills_vectors(own, team_);
    const int lanes = has_vectors ? vector_lanes(pipeline_.pool, definition, own.back()) : 1;
    group_.workspace().when(is_stored, [&] {
      group_.share(row, own, lanes, team_, {}, [&](EmitContext& context, const Values&) {
        if (reduction != nullptr)
          context.remember(reduction, 0, accumulate(context, reduction, {}));
        store_if_needed(context, definition);
        return Values();
      });
    });
  }

  bool fills_vectors(const std::vector<Index>& loops, const Team& team) const {
    return !gpu_.plain && layout_.is_team_adjacent && iterations(loops) >= 2.0 * kLanes * team.size;
  }

  Value combine(Expression reduction, Value left, Value right) {
    return compute(group_.builder(), reduction->operation, reduction->dtype, {left, right});
  }

  Value start(Expression reduction, int lanes = 1) {
    return group_.builder().constant(identity(reduction->operation, reduction->dtype), lanes);
  }

  /// The reduction of one member's share of the terms.
  Value accumulate(const EmitContext& outer, Expression reduction, const Team& team) {
    Builder& builder = group_.builder();
    const std::vector<Index>& loops = reduction->indices;
    const Expression term = reduction->operands[0];
    int lanes = 1;
    if (fills_vectors(loops, team)) {
      lanes = std::min(vector_lanes(term, loops.back()),
                       vector_lanes(pipeline_.pool.condition(reduction->predicate), loops.back()));
    }
    const Workgroup::Body add_term = [&](EmitContext& context, const Values& sum) -> Values {
      if (reduction->operation != Operation::Add || !term->applies(Operation::Multiply)) {
        return {combine(reduction, sum[0], context.value(term, 0))};
      }
      const Value left = context.value(term->operands[0], 0);
      const Value right = context.value(term->operands[1], 0);
      return {builder.apply(Opcode::MultiplyAdd, {left, right, sum[0]})};
    };
    const auto add_share = [&](const Team& among) {
      return group_.share(outer, loops, lanes, among, {start(reduction, lanes)},
                          [&](EmitContext& context, Values sum) {
                            return where(context, reduction->predicate, std::move(sum), add_term);
                          })[0];
    };
    // A long float sum goes in passes, which bounds its rounding error.
    const double steps = iterations(loops) / lanes / team.size;
    const bool rounds = is_floating(reduction->dtype) && reduction->operation == Operation::Add;
    Value sums;
    if (rounds && steps > kAmpleShare && !gpu_.plain) {
      const int passes = power_of_two(steps / kRadix, kRadix);
      const Index pass = pipeline_.pool.loop("s", passes);
      sums = builder.loop(pass, {start(reduction, lanes)}, [&](const Values& total) {
        const Value part = add_share({pass * team.size + team.member, passes * team.size});
        return Values{combine(reduction, total[0], part)};
      })[0];
    } else {
      sums = add_share(team);
    }
    Value total = builder.extract(sums, 0);
    for (int lane = 1; lane < lanes; ++lane) {
      total = combine(reduction, total, builder.extract(sums, lane));
    }
    return total;
  }

  /// A tree reduction across the team: subgroup shuffles first, and then shared memory. Only the
  /// first member gets the total.
  Value gather(Expression reduction, Value value) {
    Builder& builder = group_.builder();
    int spacing = reach_of(layout_, gpu_);
    for (int distance = 1; distance < spacing; distance *= 2) {
      value = combine(reduction, value, builder.exchange(value, distance));
    }
    // At each level, `held` members that are `spacing` apart hold the partial results.
    for (int held = team_.size / spacing; held > 1; held /= kRadix, spacing = 1) {
      const int memory = group_.shared(reduction->dtype, int64_t{held} * layout_.rows);
      const Index holder = floor_divide(team_.member, spacing);
      group_.workspace().when(less(remainder(team_.member, spacing), 1) & less(holder, held), [&] {
        builder.store({memory, holder * layout_.rows + slot_}, value);
      });
      builder.barrier();
      const int next = std::max(held / kRadix, 1);
      const Index part = pipeline_.pool.loop("s", held / next);
      const auto add_parts = [&] {
        return builder.loop(part, {start(reduction)}, [&](const Values& sum) {
          const Index address = (part * next + team_.member) * layout_.rows + slot_;
          return Values{combine(reduction, sum[0], builder.load({memory, address}))};
        });
      };
      value = builder.branch(less(team_.member, next), add_parts, [&] { return Values{value}; })[0];
    }
    return value;
  }

  Pipeline& pipeline_;
  Stage stage_;
  const RowLayout& layout_;
  const Gpu& gpu_;
  Workgroup group_;
  Team team_;
  /// Which of the workgroup's rows this invocation works on.
  Index slot_;
};

}  // namespace

RowLayout choose_layout(const Pipeline& pipeline, const Stage& stage, const Target& target) {
  const Gpu& gpu = target.gpu;
  const double rows = iterations(stage.shared);
  double width = 1;
  for (const Definition& definition : stage.definitions) {
    width = std::max(width, width_of(stage, definition));
  }
  RowLayout layout;
  if (!gpu.plain) {
    const bool is_across = contiguous_shared_loop(pipeline, stage).has_value();
    const int largest_team = gpu.invocations / (is_across ? power_of_two(rows, kCoalesced) : 1);
    layout.team = is_across ? 1 : power_of_two(width / kLeastShare, kCoalesced);
    const auto is_too_small = [&] {
      const bool is_idle = rows * layout.team < static_cast<double>(gpu.busy_invocations);
      return width / layout.team > (is_idle ? kLeastShare : kAmpleShare);
    };
    while (layout.team < largest_team && is_too_small()) layout.team *= 2;
    layout.is_team_adjacent = !is_across && layout.team > 1;
  }
  layout.rows = power_of_two(rows, gpu.invocations / layout.team);
  while (layout.rows > 1 && shared_bytes(pipeline, stage, layout, gpu) >
                                std::min(gpu.shared_bytes, kAmpleSharedBytes)) {
    layout.rows /= 2;
    if (layout.team * kLeastShare < width) layout.team *= 2;
  }
  return layout;
}

double most_terms(const Definition& definition, const RowLayout& layout, const Target& target) {
  double run = longest_run(definition, target);
  if (!target.gpu.plain) {
    const double busy_run = iterations(definition.loops) * terms_of(definition) /
                            static_cast<double>(target.gpu.busy_invocations);
    // A second pass is worth its launch only if it shortens the first several times over.
    const double wanted = std::max(busy_run, kAmpleShare);
    if (terms_of(definition) / layout.team > 4 * wanted) run = std::min(run, wanted);
  }
  return std::max(std::exp2(std::floor(std::log2(run))) * layout.team, 2.0);
}

bool suits_rows(const Pipeline& pipeline, const Stage& stage, const Target& target) {
  const Gpu& gpu = target.gpu;
  const RowLayout layout = choose_layout(pipeline, stage, target);
  const double rows = iterations(stage.shared);
  const bool is_coalesced =
      layout.is_team_adjacent || layout.rows >= std::min(rows, kCoalesced / 4.0);
  if (!is_coalesced ||
      shared_bytes(pipeline, stage, layout, gpu) > std::min(gpu.shared_bytes, kAmpleSharedBytes))
    return false;
  double share = 0;
  double steps = 0;
  for (const Definition& definition : stage.definitions) {
    const double elements = std::ceil(width_of(stage, definition) / layout.team);
    const bool is_shared_out = own_loops(stage, definition).empty();
    const double run = is_shared_out ? elements : terms_of(definition);
    if (run > longest_run(definition, target) / (is_shared_out ? 1 : 4)) return false;
    const double own = is_shared_out ? elements : elements * run;
    share += own;
    steps += own * loop_weight(definition.value);
  }
  const bool is_busy = 4 * rows * layout.team >= static_cast<double>(gpu.busy_invocations);
  return steps <= kMostLoopSteps / 8 && (is_busy || share <= kShortShare);
}

Kernel write_rows(Pipeline& pipeline, Stage stage, const RowLayout& layout, const Target& target,
                  const std::string& name) {
  if (const std::optional<Index> loop = contiguous_shared_loop(pipeline, stage)) {
    std::erase(stage.shared, *loop);
    stage.shared.push_back(*loop);
  }
  return RowWriter(pipeline, std::move(stage), layout, target).run(name);
}

}  // namespace quorem::codegen::gpu
