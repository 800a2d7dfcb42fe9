#include "core/compiler/fusion/uses.h"

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "codegen/ir/stage/analysis.h"
#include "core/compiler/fusion/conditions.h"
#include "core/compiler/fusion/cost_analysis.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/ranges.h"

namespace quorem::fusion {

namespace {

using codegen::largest_count;
using codegen::Operation;
using graph::Step;
using Role = Use::Role;

/// Limits on one definition, past which compiling it would take longer than the traffic saves.
constexpr int kMostOperations = 512;
/// A gather is written out for each lane, with all that is nested in it.
constexpr int kNestedGatherSize = 48;
constexpr size_t kMostUses = 256;
constexpr int64_t kLargestIndex = 400;
constexpr size_t kMostInlinedPieces = 8;

/// With this many definitions between its uses, a large value will have left the caches.
constexpr int kFarApart = 8;
/// The factor by which its memory traffic then costs more.
constexpr double kFarTraffic = 6;
/// The overhead of one more kernel, in instructions. It is waived for a value with many uses.
constexpr double kKernelCost = 256;
constexpr size_t kFewUses = 4;

bool is_leaf(const Step& step) { return step.operands.empty(); }

int64_t written_size(const Position& position) {
  int64_t size = 0;
  for (const Index& coordinate : position.coordinates) size += written_size(coordinate);
  for (const Index& condition : position.valid.conditions()) size += written_size(condition);
  return size;
}

bool have_disjoint_variables(const std::vector<Index>& coordinates) {
  std::vector<Index> seen;
  for (const Index& coordinate : coordinates) {
    for (const Index& variable : variables(coordinate)) {
      if (std::ranges::count(seen, variable) != 0) return false;
      seen.push_back(variable);
    }
  }
  return true;
}

class Placer {
 public:
  Placer(const graph::Program& program, codegen::ExpressionPool& pool,
         const codegen::Target& target, Recomputing recomputing)
      : program_(program),
        pool_(pool),
        target_(target),
        recomputing_(recomputing),
        costs_(program) {
    result_.reasons.resize(program.steps.size());
    result_.uses.resize(program.steps.size());
    for (const int output : program.outputs) result_.reasons[output] = Reason::Output;
  }

  Placement run() && {
    for (int number = static_cast<int>(program_.steps.size()); number-- > 0;) visit(number);
    return std::move(result_);
  }

 private:
  const Step& step_at(int number) const { return program_.steps[number]; }

  void visit(int number) {
    const Step& step = step_at(number);
    Reason& reason = result_.reasons[number];
    if (is<graph::Input>(step)) reason = Reason::Input;
    if (reason == Reason::Input || !has_elements(step)) return;
    if (reason == Reason::Inlined) {
      if (result_.uses[number].empty()) return;
      reason = judge(number);
    }
    if (reason != Reason::Inlined) return define(number, reason);
    for (Use* use : result_.uses[number]) expand(step, *use);
  }

  Reason judge(int number) {
    const Step& step = step_at(number);
    const std::vector<Use*>& uses = result_.uses[number];
    if (is_leaf(step) || is<graph::Decode>(step)) return Reason::Inlined;
    if (is<graph::Contiguous>(step)) return Reason::Requested;
    if (is_assembled(step) || is<graph::Stack>(step)) return Reason::Assembled;
    if (is<graph::Scan>(step) || is<graph::Argsort>(step) || is<graph::Sort>(step))
      return Reason::Ordered;
    const bool adds_code = !is<graph::Move>(step) || moves_by<symbolic::Pad>(step);
    const int most_operations =
        recomputing_ == Recomputing::Always ? 8 * kMostOperations : kMostOperations;
    double evaluations = 0;
    for (const Use* use : uses) {
      const bool is_full =
          adds_code && result_.pending_definitions[use->pending_definition].size >= most_operations;
      if (is_full || written_size(use->position) > kLargestIndex) return Reason::TooComplex;
      evaluations += use->evaluations;
    }
    if (uses.size() > kMostUses) return Reason::TooComplex;
    if (is<graph::Move>(step)) {
      return sets_layout(number) || trims_reduction(number) ? Reason::Reduction : Reason::Inlined;
    }

    if (widens_for_dot(step)) return Reason::Inlined;

    const double repeats = evaluations / std::max(largest_count(step.shape), 1.0) - 1;
    if (costs_.ends_reduction(number)) {
      const bool fits =
          repeats < 0.01 && uses.size() == 1 && takes_reduction(*uses[0], is<graph::Reduce>(step));
      if (!fits) return Reason::Reduction;
    }
    return is_worth_storing(number, repeats) ? Reason::Recomputed : Reason::Inlined;
  }

  /// Whether it widens elements that a GEMM can multiply as they are, so that they are better
  /// stored narrow.
  bool widens_for_dot(const Step& step) const {
    const auto* elementwise = std::get_if<graph::Elementwise>(&step.primitive);
    if (elementwise == nullptr || elementwise->operation != Operation::Cast) return false;
    const DType narrow = step_at(step.operands[0]).dtype;
    if (target_.is_gpu()) return codegen::is_half(narrow) && step.dtype == DType::Float32;
    if (narrow == DType::BFloat16) return step.dtype == DType::Float32 && target_.dots_bfloat16;
    return is_integer(narrow) && itemsize(narrow) == 1 && step.dtype == DType::Int32;
  }

  /// Whether to store a reduction after this permute, in the layout that all its readers use.
  bool sets_layout(int number) const {
    const std::vector<Use*>& uses = result_.uses[number];
    return moves_by<symbolic::Permute>(step_at(number)) && costs_.ends_reduction(number) &&
           uses.size() > 1 && std::ranges::all_of(uses, [&](const Use* use) {
             return use->position.coordinates ==
                    result_.pending_definitions[use->pending_definition].definition.coordinates;
           });
  }

  /// Whether to store a reduction after this slice of it, so that the rest is never computed.
  bool trims_reduction(int number) {
    const std::vector<Use*>& uses = result_.uses[number];
    return moves_by<symbolic::Shrink>(step_at(number)) && costs_.ends_reduction(number) &&
           (uses.size() > 1 || !takes_reduction(*uses[0], false));
  }

  bool is_worth_storing(int number, double repeats) const {
    if (repeats <= 0 || recomputing_ == Recomputing::Always) return false;
    const std::vector<Use*>& uses = result_.uses[number];
    const double elements = largest_count(step_at(number).shape);
    const auto [instructions, sources] = costs_.recomputation(number);
    // A scalar is loop-invariant, so inlining it costs only compile time in each kernel.
    if (elements <= 1) return uses.size() > 2 && instructions > target_.traffic_cost;
    const auto [first, last] = std::ranges::minmax(uses, {}, &Use::pending_definition);
    const bool is_far =
        last->pending_definition - first->pending_definition > kFarApart &&
        2 * elements * itemsize(step_at(number).dtype) > static_cast<double>(target_.level2_bytes);
    const double traffic = target_.traffic_cost * (is_far ? kFarTraffic : 1);
    const auto loads = std::ranges::count_if(
        sources, [&, pending_definition = first->pending_definition](int source) {
          return std::ranges::count(result_.uses[source], pending_definition,
                                    &Use::pending_definition) == 0;
        });
    // `traffic` pays for a store (two loads) and a load, so each extra load costs a third of it.
    const double each = instructions + std::max(static_cast<double>(loads) - 1, 0.0) * traffic / 3;
    return repeats * each > traffic + (uses.size() <= kFewUses ? kKernelCost / elements : 0);
  }

  bool is_assembled(const Step& step) const {
    if (!is<graph::Concat>(step)) return is<graph::Update>(step) || is<graph::Scatter>(step);
    return step.operands.size() > kMostInlinedPieces ||
           std::ranges::any_of(step.operands,
                               [&](int piece) { return costs_.ends_reduction(piece); });
  }

  /// Whether the use's definition can absorb a reduction. It may have only one, outermost, whose
  /// loops index separate axes: only then can a schedule tell rows from columns.
  bool takes_reduction(const Use& use, bool is_reduction) {
    const PendingDefinition& pending_definition =
        result_.pending_definitions[use.pending_definition];
    if (use.nested || pending_definition.has_reduction ||
        use.position.valid != pending_definition.definition.needed) {
      return false;
    }
    std::vector<Index> coordinates = use.position.coordinates;
    if (!is_reduction || have_disjoint_variables(coordinates)) return true;
    symbolic::LoopNest nest{.loops = pending_definition.definition.loops};
    for (const Index& coordinate : coordinates) nest.accesses.push_back({coordinate, {}});
    const symbolic::RangeChange change =
        split_loops(nest, [&](const Index& size) { return pool_.loop("s", size); });
    for (Index& coordinate : coordinates) {
      coordinate = simplify(substitute(coordinate, change.substitution));
    }
    return have_disjoint_variables(coordinates);
  }

  // Definitions.

  /// Starts a pending definition over `shape`. Returns a use of its elements, not yet tied to a
  /// step.
  Use begin_definition(int number, const graph::Shape& shape) {
    PendingDefinition pending_definition{.step = number};
    pending_definition.definition.origin = static_cast<int>(result_.pending_definitions.size());
    for (const Index& size : shape) {
      const Index coordinate = size == Index(1) ? Index(0) : pool_.loop("i", size);
      if (!coordinate.is_constant()) pending_definition.definition.loops.push_back(coordinate);
      pending_definition.definition.coordinates.push_back(coordinate);
    }
    Use use{.pending_definition = static_cast<int>(result_.pending_definitions.size()),
            .position = {pending_definition.definition.coordinates, {}},
            .evaluations = largest_count(shape)};
    result_.pending_definitions.push_back(std::move(pending_definition));
    return use;
  }

  /// Copies an operand into the elements `starts + steps*i` of the step.
  void define_piece(int number, int operand, const std::vector<Index>& starts,
                    const std::vector<int64_t>& steps) {
    if (!has_elements(step_at(operand))) return;
    const Use use = begin_definition(number, step_at(operand).shape);
    PendingDefinition& pending_definition = result_.pending_definitions.back();
    for (size_t axis = 0; axis < starts.size(); ++axis) {
      Index& coordinate = pending_definition.definition.coordinates[axis];
      coordinate = starts[axis] + coordinate * steps[axis];
    }
    pending_definition.root = add_use(operand, use);
  }

  /// Defines a scan, a sort or a scatter along `axis` of operands of one shape. Returns its root.
  Use& define_ordered(int number, int axis, std::span<const int> operands) {
    Use next = begin_definition(number, step_at(operands[0]).shape);
    Use& root = result_.storage.emplace_back(next);
    PendingDefinition& pending_definition = result_.pending_definitions.back();
    pending_definition.root = &root;
    result_.uses[number].push_back(&root);
    root.expanded = true;
    root.variables = {next.position.coordinates[axis]};
    if (root.variables[0].is_constant()) {
      root.variables[0] = pending_definition.definition.loops.emplace_back(pool_.loop("i", 1));
    }
    next.nested = true;
    for (const int operand : operands) root.operands.push_back(add_use(operand, next));
    return root;
  }

  /// All the operands are used at one position, so what they share is computed once.
  void define_stack(int number, const graph::Stack& stack) {
    const Step& step = step_at(number);
    Use next = begin_definition(number, step.shape);
    Use& root = result_.storage.emplace_back(next);
    result_.pending_definitions.back().root = &root;
    result_.pending_definitions.back().has_reduction = true;  // It can take in none.
    result_.uses[number].push_back(&root);
    root.expanded = true;
    for (const int axis : stack.axes) {
      root.variables.push_back(std::exchange(next.position.coordinates[axis], 0));
    }
    next.evaluations /= static_cast<double>(step.operands.size());
    for (const int operand : step.operands) root.operands.push_back(add_use(operand, next));
  }

  void define(int number, Reason reason) {
    const Step& step = step_at(number);
    if (const auto* stack = std::get_if<graph::Stack>(&step.primitive)) {
      return define_stack(number, *stack);
    }
    if (const auto* update = std::get_if<graph::Update>(&step.primitive)) {
      define_piece(number, step.operands[0], {}, {});
      return define_piece(number, step.operands[1], update->starts, update->steps);
    }
    if (const auto* scatter = std::get_if<graph::Scatter>(&step.primitive)) {
      define_piece(number, step.operands[0], {}, {});
      if (!has_elements(step_at(step.operands[1]))) return;
      Use& root = define_ordered(number, scatter->axis, std::span(step.operands).subspan(1));
      root.variables.push_back(pool_.loop("g", step.shape[scatter->axis]));
      result_.pending_definitions.back().definition.coordinates[scatter->axis] =
          root.variables.back();
      return;
    }
    if (const auto* scan = std::get_if<graph::Scan>(&step.primitive)) {
      define_ordered(number, scan->axis, step.operands);
      return;
    }
    if (const auto* sort = std::get_if<graph::Sort>(&step.primitive)) {
      define_ordered(number, sort->axis, step.operands);
      return;
    }
    if (const auto* sort = std::get_if<graph::Argsort>(&step.primitive)) {
      define_ordered(number, sort->axis, step.operands);
      return;
    }
    if (is_assembled(step)) {
      const int axis = std::get<graph::Concat>(step.primitive).axis;
      std::vector<Index> starts(step.shape.size());
      for (const int piece : step.operands) {
        define_piece(number, piece, starts, std::vector<int64_t>(starts.size(), 1));
        starts[axis] = starts[axis] + step_at(piece).shape[axis];
      }
      return;
    }
    Use& root = result_.storage.emplace_back(begin_definition(number, step.shape));
    PendingDefinition& pending_definition = result_.pending_definitions.back();
    if (reason != Reason::Output) {
      root.position.valid = needed_elements(number, root.position.coordinates);
    }
    pending_definition.definition.needed = root.position.valid;
    pending_definition.root = &root;
    result_.uses[number].push_back(&root);
    expand(step, root);
  }

  /// The conditions, on the step's own coordinates, under which every use reads it.
  Predicate needed_elements(int number, const std::vector<Index>& own) const {
    std::optional<std::vector<Index>> common;
    for (const Use* use : result_.uses[number]) {
      symbolic::Substitution renaming;
      const auto is_renamed = [&](const Index& variable) {
        return std::ranges::any_of(renaming,
                                   [&](const auto& old) { return old.first == variable; });
      };
      for (size_t axis = 0; axis < own.size(); ++axis) {
        const Index& coordinate = use->position.coordinates[axis];
        if (coordinate.kind() == Index::Kind::Variable && !is_renamed(coordinate) &&
            std::ranges::count(program_.sizes, coordinate) == 0) {
          renaming.emplace_back(coordinate, own[axis]);
        }
      }
      for (const Index& size : program_.sizes) renaming.emplace_back(size, size);
      std::vector<Index> kept;
      for (const Index& condition : use->position.valid.conditions()) {
        if (!std::ranges::all_of(variables(condition), is_renamed)) continue;
        const Index renamed = substitute(condition, renaming);
        if (!common || std::ranges::count(*common, renamed) != 0) kept.push_back(renamed);
      }
      if (kept.empty()) return {};
      common = std::move(kept);
    }
    const Predicate needed = simplify(Predicate(common.value_or(std::vector<Index>())));
    return needed.is_false() ? Predicate() : needed;
  }

  // Uses.

  /// Null if the element is never read.
  Use* add_use(int number, const Use& wanted) {
    if (wanted.position.valid.is_false() || !has_elements(step_at(number))) return nullptr;
    Use*& use = known_[{number, wanted.pending_definition, wanted.position.coordinates,
                        wanted.position.valid}];
    if (use == nullptr) {
      use = &result_.storage.emplace_back(wanted);
      result_.uses[number].push_back(use);
    }
    use->evaluations = std::max(use->evaluations, wanted.evaluations);
    use->nested = use->nested || wanted.nested;
    return use;
  }

  void expand(const Step& step, Use& use) {
    const Use inherited = use;
    use.expanded = true;
    use.operands.reserve(step.operands.size());
    if (!is<graph::Move>(step) || moves_by<symbolic::Pad>(step))
      ++result_.pending_definitions[use.pending_definition].size;
    std::visit([&](const auto& primitive) { expand(primitive, step, use, inherited); },
               step.primitive);
  }

  /// Leaves, and steps that only pass their operand on.
  void expand(const auto& /*primitive*/, const Step& step, Use& use, const Use& next) {
    for (const int operand : step.operands) use.operands.push_back(add_use(operand, next));
  }

  void expand(const graph::Move& move, const Step& step, Use& use, Use next) {
    const Step& source = step_at(step.operands[0]);
    const Predicate outer = use.position.valid;
    const bool pads = symbolic::pads(move.movement);
    Position position{.valid = Predicate::never()};
    if (has_elements(source)) {
      position = pull_back(move.movement, source.shape, {use.position.coordinates, {}});
    }
    if (pads) use.conditions = {simplify(position.valid, outer)};
    if (!position.valid.is_false()) {
      position = simplify(Position{position.coordinates, position.valid & outer});
    }
    next.position = position;
    const double share = largest_count(source.shape) / std::max(largest_count(step.shape), 1.0);
    if (moves_by<symbolic::Pad>(step)) next.evaluations *= share;
    if (moves_by<symbolic::Expand>(step) && use.role == Role::Factor) {
      next.evaluations *= std::min(1.0, 2 * share);
      next.role = Role::Plain;
    }
    use.operands = {add_use(step.operands[0], next)};
    if (!pads) return;
    next.position = {};
    next.evaluations = use.evaluations;
    next.nested = true;
    use.operands.push_back(add_use(step.operands[1], next));
  }

  void expand(const graph::Elementwise& elementwise, const Step& step, Use& use, Use next) {
    const Operation operation = elementwise.operation;
    const bool passes = (use.role == Role::Term && operation == Operation::Where) ||
                        (use.role == Role::Factor && operation == Operation::Cast);
    if (use.role == Role::Term && operation == Operation::Multiply) {
      next.role = Role::Factor;
    } else if (!passes) {
      next.role = Role::Plain;
    }
    if (operation == Operation::Where) {
      if (const auto mask =
              as_positional_mask(program_, step.operands[0], use.position.coordinates)) {
        use.conditions = {simplify(mask->predicate, use.position.valid)};
        Use taken = next;
        taken.position.valid = simplify(use.position.valid & mask->predicate);
        use.operands = {add_use(step.operands[mask->value ? 1 : 2], taken),
                        add_use(step.operands[mask->value ? 2 : 1], next)};
        return;
      }
    }
    for (const int operand : step.operands) use.operands.push_back(add_use(operand, next));
  }

  void expand(const graph::Reduce& reduce, const Step& step, Use& use, Use next) {
    result_.pending_definitions[use.pending_definition].has_reduction = true;
    const Step& source = step_at(step.operands[0]);
    if (!has_elements(source)) {
      use.operands = {nullptr};
      return;
    }
    for (const int axis : reduce.axes) {
      if (source.shape[axis] == Index(1)) continue;
      use.variables.push_back(pool_.loop("r", source.shape[axis]));
      next.position.coordinates[axis] = use.variables.back();
    }
    next.evaluations *= codegen::iterations(use.variables);
    next.nested = true;
    next.role = reduce.operation == Operation::Add ? Role::Term : Role::Plain;
    use.operands = {add_use(step.operands[0], next)};
  }

  void expand(const graph::Gather& gather, const Step& step, Use& use, Use next) {
    if (use.nested) result_.pending_definitions[use.pending_definition].size += kNestedGatherSize;
    next.role = Role::Plain;
    Use read = next;
    const Index& size = step_at(step.operands[0]).shape[gather.axis];
    // An axis that is empty in some runs has no element to clamp a position to.
    const bool may_be_empty = bounds(size).lower < 1;
    use.variables = {pool_.loop("g", may_be_empty ? maximum(size, 1) : size)};
    if (may_be_empty) read.position.valid = read.position.valid & less(use.variables[0], size);
    read.position.coordinates[gather.axis] = use.variables[0];
    read.nested = true;
    use.operands = {add_use(step.operands[0], read), add_use(step.operands[1], next)};
  }

  /// A decode loads the whole quantised block that starts at the use's position.
  void expand(const graph::Decode& decode, const Step& step, Use& use, Use next) {
    Reason& reason = result_.reasons[step.operands[0]];
    if (reason == Reason::Inlined) reason = Reason::Requested;
    Index& last = next.position.coordinates.back();
    last = floor_divide(last, block_size(decode.format)) * block_bytes(decode.format);
    use.operands = {add_use(step.operands[0], next)};
  }

  void expand(const graph::Concat& concat, const Step& step, Use& use, const Use& whole) {
    const Index& along = use.position.coordinates[concat.axis];
    Index start;
    for (const int piece : step.operands) {
      const Index stop = start + step_at(piece).shape[concat.axis];
      Use next = whole;
      next.position.coordinates[concat.axis] = along - start;
      next.position.valid = whole.position.valid & less_equal(start, along) & less(along, stop);
      next.position = simplify(next.position);
      next.evaluations *=
          largest_count(step_at(piece).shape) / std::max(largest_count(step.shape), 1.0);
      if (Use* read = add_use(piece, next)) {
        use.operands.push_back(read);
        use.conditions.push_back(simplify(less(along, stop), whole.position.valid));
      }
      start = stop;
    }
  }

  const graph::Program& program_;
  codegen::ExpressionPool& pool_;
  const codegen::Target& target_;
  Recomputing recomputing_;
  CostAnalysis costs_;
  Placement result_;
  absl::flat_hash_map<std::tuple<int, int, std::vector<Index>, Predicate>, Use*> known_;
};

}  // namespace

bool has_elements(const Step& step) {
  return std::ranges::none_of(step.shape,
                              [](const Index& size) { return codegen::largest(size) == 0; });
}

Placement place(const graph::Program& program, codegen::ExpressionPool& pool,
                const codegen::Target& target, Recomputing recomputing) {
  return Placer(program, pool, target, recomputing).run();
}

}  // namespace quorem::fusion
