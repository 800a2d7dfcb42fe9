#include "codegen/schedule/gpu/tiles/stream_plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/common/matrix_stages.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {
namespace {

using Kind = ExpressionNode::Kind;

/// With fewer rows, a matrix is no larger than its factors, and its tiles would be mostly empty.
constexpr double kFewestRows = 16;
/// So few workgroups leave the device idle, which only short rows are worth. Their matrices are
/// small enough to store, and are then divided among many.
constexpr double kFewestTasks = 16;
constexpr int64_t kLongestIdleRow = 4096;
/// The most terms of a score, and the most sums that a row keeps: the widest head.
constexpr double kDeepestScore = 512;
constexpr double kWidestSums = 512;
constexpr int kStreamedSlab = 16;
/// An invocation's running sums fill at most this many bytes of registers. One chunk's take as
/// many again.
constexpr int kMostSumBytes = 192;

bool uses_any(Expression expression, const std::vector<Index>& loops) {
  return std::ranges::any_of(loops,
                             [&](const Index& loop) { return expression->depends_on(loop); });
}

/// A part of a stage that reduces matrices, as one whose rows are along `side`.
Stage as_rows(Pipeline& pipeline, Stage part, const Index& side) {
  std::vector<Index> kept = own_loops(part, part.definitions.front());
  std::erase(kept, side);
  part.shared.push_back(kept.front());
  std::map<int, int> rows;
  for (Definition& definition : part.definitions) {
    definition.value = pipeline.pool.rewrite(definition.value, [&](ExpressionNode& node) {
      if (node.kind != Kind::Load || !rows.contains(node.number)) return;
      node.number = rows.at(node.number);
      node.indices = {side};
    });
    if (reduces_side(definition, side)) continue;
    const int row = pipeline.add_array(definition.value->dtype, {extent(side)});
    rows[std::exchange(definition.array, row)] = row;
    definition.coordinates = {side};
  }
  return part;
}

/// `stage` without the rows that nothing in it reads.
Stage without_unread_rows(Stage stage, const std::set<int>& rows) {
  for (size_t number = stage.definitions.size(); number-- > 0;) {
    const Definition& definition = stage.definitions[number];
    if (rows.contains(definition.array) && !writes_scratch(stage, definition)) {
      stage.definitions.erase(stage.definitions.begin() + static_cast<ptrdiff_t>(number));
    }
  }
  return stage;
}

/// One stream if that will do. Otherwise the last definition has a second, which makes the rows
/// again once their statistics are known.
std::vector<Stream> passes_of(Pipeline& pipeline, const Stage& stage, const Index& length) {
  if (std::optional<Stream> whole = stream_of(pipeline, stage, length, false)) {
    return {*std::move(whole)};
  }
  std::set<int> rows;
  Stage first{stage.shared, {producers(stage).begin(), producers(stage).end()}};
  Stage second{.shared = stage.shared};
  for (const Definition& definition : first.definitions) {
    if (own_loops(stage, definition).empty()) continue;
    rows.insert(definition.array);
    second.definitions.push_back(definition);
  }
  second.definitions.push_back(stage.definitions.back());
  std::vector<Stream> passes;
  for (const Stage& part : {first, second}) {
    const Stage needed = without_unread_rows(part, rows);
    std::optional<Stream> pass =
        needed.definitions.empty() ? std::nullopt : stream_of(pipeline, needed, length, false);
    if (!pass) return {};
    passes.push_back(*std::move(pass));
  }
  return passes;
}

class StreamPlanner {
 public:
  StreamPlanner(Pipeline& pipeline, Stage stage, const Target& target)
      : pipeline_(pipeline), stage_(std::move(stage)), gpu_(target.gpu) {}

  std::optional<StreamPlan> run() && {
    const std::optional<Index> length = find_rows();
    if (!length) return std::nullopt;
    plan_.passes = passes_of(pipeline_, stage_, *length);
    if (plan_.passes.empty()) return std::nullopt;
    for_each_definition(
        [&](const Definition& each, const Stream&) { plan_.registers.insert(each.array); });
    for (const Definition& definition : stage_.definitions) {
      if (!writes_scratch(stage_, definition)) plan_.registers.erase(definition.array);
    }
    plan_.chunk = {
        .invocations = kColumnInvocations,
        .held = power_of_two(static_cast<double>(largest(*length)) / kColumnInvocations, kLanes)};
    choose_rows();
    if (largest_count(plan_.task_shape()) < kFewestTasks && largest(*length) > kLongestIdleRow) {
      return std::nullopt;
    }
    // Smaller tiles and slabs take less shared memory.
    for (; plan_.rows.held >= 1; plan_.rows.held /= 2) {
      for (const int depth : {kStreamedSlab, kStreamedSlab / 2}) {
        if (!plan_definitions(depth)) return std::nullopt;
        if (plan_.arrays.bytes() > gpu_.shared_bytes) continue;
        const double chunks = std::ceil(static_cast<double>(largest(*length)) / plan_.chunk.tile());
        if ((chunks + 1) * (chunk_steps_ + 2) >= gpu_.loop_steps) return std::nullopt;
        return std::move(plan_);
      }
    }
    return std::nullopt;
  }

 private:
  template <class Visit>
  void for_each_definition(Visit visit) const {
    for (const Stream& pass : plan_.passes) {
      for (const auto* list : {&pass.before, &pass.scoring, &pass.summing, &pass.after}) {
        for (const Definition& definition : *list) visit(definition, pass);
      }
    }
  }

  /// Takes the rows from the first contraction, and returns their length.
  std::optional<Index> find_rows() {
    for (const Definition& definition : producers(stage_)) {
      const std::optional<Factors> factors = factors_of(definition);
      if (!factors) continue;
      const std::vector<Index> own = own_loops(stage_, definition);
      if (own.size() != 1) return std::nullopt;
      const bool is_left = std::ranges::count(factors->left_loops, own[0]) != 0;
      if (!is_left && std::ranges::count(factors->right_loops, own[0]) == 0) return std::nullopt;
      const Index rows = std::ranges::max(is_left ? factors->right_loops : factors->left_loops, {},
                                          [](const Index& loop) { return largest(extent(loop)); });
      plan_.rows = {.loops = {rows}, .invocations = gpu_.invocations / kColumnInvocations};
      plan_.batch = stage_.shared;
      std::erase(plan_.batch, rows);
      if (iterations(plan_.rows.loops) < kFewestRows) return std::nullopt;
      return extent(own[0]);
    }
    return std::nullopt;
  }

  /// As many as the registers hold, unless that leaves much of the device idle.
  void choose_rows() {
    int sum_bytes = 0;
    for (const Stream& pass : plan_.passes) {
      for (const Definition& total : pass.before) {
        const double width = std::min(iterations(plan_.own_loops(total)), kWidestSums);
        sum_bytes += static_cast<int>(width) / kColumnInvocations * itemsize(total.value->dtype);
      }
    }
    TileSide& rows = plan_.rows;
    rows.held = power_of_two(iterations(rows.loops) / rows.invocations, kLanes);
    while (rows.held > 1 && rows.held * sum_bytes > kMostSumBytes) rows.held /= 2;
    const double busy = largest_count(plan_.task_shape()) * gpu_.invocations /
                        static_cast<double>(gpu_.busy_invocations);
    if (rows.held == kLanes && busy < 0.25 && !has_matrices()) rows.held /= 2;
  }

  bool has_matrices() {
    return plan_definitions(kStreamedSlab) &&
           std::ranges::any_of(plan_.products,
                               [](const auto& entry) { return entry.second.uses_matrices(); });
  }

  bool plan_definitions(int depth) {
    plan_.products.clear();
    plan_.arrays = {};
    chunk_steps_ = 0;
    bool suits = true;
    for_each_definition([&](const Definition& definition, const Stream& pass) {
      suits =
          suits && has_usual_accesses(definition, pass) && plan_reduction(definition, pass, depth);
      if (pass.softmax) reserve_totals(pass.softmax->scores->dtype);
    });
    return suits;
  }

  /// Whether each element reads from registers only its row's scalars and its own position.
  bool has_usual_accesses(const Definition& definition, const Stream& pass) const {
    const std::vector<Index> own = plan_.own_loops(definition);
    const Shape shape = extents_of(own);
    const bool is_chunk = pass.chunked.contains(definition.array);
    if (loop_weight(definition.value) > 1 ||
        (!is_chunk && (!std::ranges::all_of(shape, &Index::is_constant) ||
                       iterations(own) > kWidestSums || iterations(own) < 1))) {
      return false;
    }
    const Index position = address_of({.shape = shape}, own);
    const auto is_usual = [&](int array, const Index& address) {
      if (!plan_.registers.contains(array)) return true;
      if (pass.chunked.contains(array)) return address == pass.loop;
      const double count = largest_count(pipeline_.arrays[array].shape);
      return count == 1 || (!is_chunk && count == iterations(own) && address == position);
    };
    return is_usual(definition.array, definition.coordinates[0]) &&
           std::ranges::all_of(nodes_of(definition.value), [&](Expression node) {
             if (node->kind == Kind::Lookup) return !plan_.reads_registers(node->operands[1]);
             return node->kind != Kind::Load || is_usual(node->number, node->indices[0]);
           });
  }

  void reserve_totals(DType dtype) {
    const int parts = kColumnInvocations / std::min(gpu_.subgroup, kColumnInvocations);
    if (parts == 1) return;
    plan_.arrays.reserve(dtype, SharedArrays::Use::Totals, int64_t{plan_.rows.tile()} * parts);
  }

  /// A reduction is a chunk's scores, or goes along a chunk: to one value for each row, or to
  /// several as a product.
  bool plan_reduction(const Definition& definition, const Stream& pass, int depth) {
    const Expression sum = reduction_of(definition);
    if (sum == nullptr) return true;
    const std::vector<Index> own = plan_.own_loops(definition);
    const bool is_along_chunk = sum->indices == std::vector{pass.loop};
    if (std::ranges::count(nodes_of(definition.value), Kind::Reduce, &ExpressionNode::kind) > 1 ||
        is_along_chunk == pass.chunked.contains(definition.array)) {
      return false;
    }
    if (own.empty()) {
      reserve_totals(sum->dtype);
      return true;
    }
    const std::optional<Product> written = product_of(sum);
    if (!written || !is_native_number(sum->dtype)) return false;
    TileProduct product{.sum = sum,
                        .factors = written->factors,
                        .sides = {plan_.rows, plan_.columns_of(definition, pass)},
                        .depth = depth,
                        .resident_terms = is_along_chunk ? plan_.chunk.tile() : 0};
    auto& [left, right] = product.factors;
    if (uses_any(left, own)) std::swap(left, right);
    const double terms = is_along_chunk ? plan_.chunk.tile() : iterations(sum->indices);
    if (uses_any(left, own) || uses_any(right, plan_.rows.loops) || plan_.reads_registers(right) ||
        (!is_along_chunk && plan_.reads_registers(left)) || terms > kDeepestScore) {
      return false;
    }
    product.depth = power_of_two(terms, depth);
    if (!is_along_chunk) product.consider_matrices(pipeline_.pool, gpu_);
    product.reserve(plan_.arrays);
    chunk_steps_ += product.loop_steps(terms);
    plan_.products[sum] = std::move(product);
    return true;
  }

  Pipeline& pipeline_;
  Stage stage_;
  const Gpu& gpu_;
  StreamPlan plan_;
  double chunk_steps_ = 0;
};

}  // namespace

bool StreamPlan::reads_registers(Expression expression) const {
  return std::ranges::any_of(nodes_of(expression), [&](Expression node) {
    return node->kind == Kind::Load && registers.contains(node->number);
  });
}

std::vector<Index> StreamPlan::own_loops(const Definition& definition) const {
  std::vector<Index> own = definition.loops;
  std::erase_if(own, [&](const Index& loop) {
    return loop == rows.loops[0] || std::ranges::count(batch, loop) != 0;
  });
  return own;
}

TileSide StreamPlan::columns_of(const Definition& definition, const Stream& pass) const {
  TileSide columns = chunk;
  columns.loops = own_loops(definition);
  if (!pass.chunked.contains(definition.array)) {
    columns.held = static_cast<int>(std::ceil(iterations(columns.loops) / columns.invocations));
    columns.first = 0;
  }
  return columns;
}

Shape StreamPlan::task_shape() const {
  Shape shape = shape_of(batch);
  shape.push_back(simplify(ceil_divide(extent(rows.loops[0]), rows.tile())));
  return shape;
}

std::vector<StreamPlan> plan_streams(Pipeline& pipeline, const Stage& stage, const Target& target) {
  const auto contracts = [](const Definition& each) { return factors_of(each).has_value(); };
  if (target.gpu.plain || std::ranges::none_of(producers(stage), contracts)) return {};
  std::vector<Stage> parts;
  if (reduces_matrices(stage)) {
    for (const Index& side : own_loops(stage, stage.definitions.front())) {
      Stage part = results_along(stage, side);
      if (!part.definitions.empty()) parts.push_back(as_rows(pipeline, std::move(part), side));
    }
  } else {
    parts.push_back(merge_shared_loops(pipeline, stage));
  }
  std::vector<StreamPlan> plans;
  for (Stage& part : parts) {
    std::optional<StreamPlan> plan = StreamPlanner(pipeline, std::move(part), target).run();
    if (!plan) return {};
    plans.push_back(*std::move(plan));
  }
  return plans;
}

}  // namespace quorem::codegen::gpu
