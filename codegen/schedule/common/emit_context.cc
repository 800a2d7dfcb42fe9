#include "codegen/schedule/common/emit_context.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "absl/container/inlined_vector.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/math/arithmetic.h"
#include "codegen/schedule/common/prefetch.h"
#include "codegen/schedule/common/reduce.h"
#include "codegen/schedule/common/transfer.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

using Kind = ExpressionNode::Kind;

constexpr int64_t kWidestBorder = 32;

Value lane_numbers(Builder& builder, DType dtype, int width, int64_t step = 1) {
  Values numbers;
  numbers.reserve(width);
  for (int lane = 0; lane < width; ++lane) {
    const auto wrapped = static_cast<uint64_t>(lane) * static_cast<uint64_t>(step);
    numbers.push_back(
        builder.constant(Literal::from_integer(dtype, static_cast<int64_t>(wrapped))));
  }
  return builder.apply(Opcode::Build, numbers);
}

Value lane_bound(Builder& builder, const Index& bound, int width, const Predicate& facts) {
  return builder.index(simplify(minimum(maximum(bound, 0), width), facts), DType::Int32);
}

/// A frame of the stack in `EmitContext::value`: an expression whose operands are being emitted.
struct Evaluation {
  Evaluation(const EmitContext& context, Expression wanted, int where)
      : expression(wanted), point(where) {
    if (wanted->kind == Kind::Apply || wanted->kind == Kind::Gather) needed = wanted->operands;
    if (wanted->applies(Operation::Where) && needed[0]->kind == Kind::Condition) {
      const Predicate condition = context.at(needed[0]->predicate, point);
      if (condition.is_true()) needed = needed.subspan(1, 1);
      if (condition.is_false()) needed = needed.subspan(2, 1);
    }
    values.reserve(needed.size());
  }

  Value apply(Builder& builder) {
    if (needed.size() < expression->operands.size()) return values.front();
    if (expression->kind == Kind::Gather) {
      return builder.gather(static_cast<Table>(expression->number), values.front());
    }
    return compute(builder, expression->operation, expression->dtype, std::move(values));
  }

  Expression expression;
  int point;
  /// The operands to emit. For a `where` whose condition is known here, only the side taken.
  std::span<const Expression> needed;
  Values values;
};

}  // namespace

Index part_with(const Index& index, const Index& variable) {
  Index part;
  for (const auto& [coefficient, atom] : index.terms()) {
    if (depends_on(atom, variable)) part = part + atom * coefficient;
  }
  return part;
}

std::optional<int64_t> multiple_of(const Index& part, const Index& variable) {
  if (part.terms().size() != 1 || part.terms()[0].atom != variable) return std::nullopt;
  return part.terms()[0].coefficient;
}

bool is_tabular(const Index& part, const Index& lane, const Workspace& workspace) {
  return std::ranges::all_of(variables(part), [&](const Index& variable) {
    return variable == lane || workspace.is_size(variable);
  });
}

EmitContext::EmitContext(Workspace& workspace, const IterationDomain& domain,
                         const Blocking& blocking)
    : workspace_(&workspace), domain_(&domain), blocking_(&blocking) {}

EmitContext EmitContext::assuming(const Predicate& facts) const {
  EmitContext context(*workspace_, *domain_, *blocking_);
  context.parent_ = this;
  context.unrolled_.reserve(unrolled_.size() + 1);
  context.unrolled_ = unrolled_;
  context.facts_ = facts_ & facts;
  return context;
}

EmitContext EmitContext::inner(const UnrolledLoop& unrolled, const Predicate& facts) const {
  EmitContext context = assuming(facts);
  context.unrolled_.push_back(unrolled);
  return context;
}

EmitContext EmitContext::pinned(int point, const std::optional<Index>& lane) const {
  EmitContext context(*workspace_, *domain_, *blocking_);
  context.facts_ = facts_;
  for (size_t number = 0; number < unrolled_.size(); ++number) {
    UnrolledLoop unrolled = unrolled_[number];
    const int skipped = digit(point, number) * unrolled.lanes;
    unrolled.base = unrolled.base + skipped;
    unrolled.count = std::min(unrolled.count - skipped, unrolled.lanes);
    if (lane && unrolled.lanes > 1)
      unrolled = {.loop = unrolled.loop, .base = unrolled.base + *lane};
    context.unrolled_.push_back(std::move(unrolled));
  }
  return context;
}

int EmitContext::point_count() const {
  int count = 1;
  for (const UnrolledLoop& unrolled : unrolled_) count *= unrolled.vectors();
  return count;
}

int EmitContext::digit(int point, size_t unrolled) const {
  for (size_t number = 0; number < unrolled; ++number) point /= unrolled_[number].vectors();
  return point % unrolled_[unrolled].vectors();
}

int EmitContext::restricted(int point, Expression expression) const {
  int result = 0;
  int stride = 1;
  for (const UnrolledLoop& unrolled : unrolled_) {
    if (unrolled.count <= unrolled.lanes) continue;
    const int vectors = unrolled.vectors();
    if (expression->depends_on(unrolled.loop)) {
      result += point / stride % vectors * stride;
    }
    stride *= vectors;
  }
  return result;
}

std::vector<int> EmitContext::points() const {
  std::vector<int> order = {0};
  int stride = 1;
  for (const UnrolledLoop& unrolled : unrolled_) {
    if (unrolled.vectors() == 1) continue;
    std::vector<int> longer;
    longer.reserve(order.size() * unrolled.vectors());
    for (const int point : order) {
      for (int digit = 0; digit < unrolled.vectors(); ++digit)
        longer.push_back(point + digit * stride);
    }
    order = std::move(longer);
    stride *= unrolled.vectors();
  }
  return order;
}

std::vector<int> EmitContext::points(Expression expression) const {
  std::vector<int> distinct = points();
  std::erase_if(distinct, [&](int point) { return restricted(point, expression) != point; });
  return distinct;
}

Lanes EmitContext::lanes(int point) const {
  for (size_t number = 0; number < unrolled_.size(); ++number) {
    const UnrolledLoop& unrolled = unrolled_[number];
    if (unrolled.lanes == 1) continue;
    const int live =
        std::min(unrolled.lanes, unrolled.count - digit(point, number) * unrolled.lanes);
    return {unrolled.lanes, live, unrolled.active, workspace_->lane(live)};
  }
  return {.variable = workspace_->lane(1)};
}

int EmitContext::width(Expression expression) const {
  for (const UnrolledLoop& unrolled : unrolled_) {
    if (unrolled.lanes > 1 && expression->depends_on(unrolled.loop)) return unrolled.lanes;
  }
  return 1;
}

const symbolic::Substitution& EmitContext::substitution(int point) const {
  if (point >= std::ssize(substitutions_))
    substitutions_.resize(std::max(point + 1, point_count()));
  symbolic::Substitution& result = substitutions_[point];
  if (result.size() == unrolled_.size()) return result;
  const Lanes here = lanes(point);
  result.reserve(unrolled_.size());
  for (size_t number = 0; number < unrolled_.size(); ++number) {
    const UnrolledLoop& unrolled = unrolled_[number];
    Index value = unrolled.base + int64_t{digit(point, number)} * unrolled.lanes;
    if (unrolled.lanes > 1 && here.live > 1) value = value + here.variable;
    result.emplace_back(unrolled.loop, std::move(value));
  }
  return result;
}

Index EmitContext::at(const Index& index, int point) const {
  return simplify(substitute(index, substitution(point)), facts_);
}

Predicate EmitContext::at(const Predicate& predicate, int point) const {
  if (predicate.is_true()) return predicate;
  return simplify(substitute(predicate, substitution(point)), facts_);
}

bool EmitContext::varies(const Index& variable) const {
  const auto unrolled = std::ranges::find(unrolled_, variable, &UnrolledLoop::loop);
  return unrolled == unrolled_.end() ? !workspace_->is_size(variable) : unrolled->count > 1;
}

std::optional<Threshold> EmitContext::threshold(const Index& condition, const Index& loop) const {
  Threshold result{.least = condition.offset(), .most = condition.offset()};
  for (const auto& [coefficient, atom] : condition.terms()) {
    if (atom == loop) {
      result.coefficient = coefficient;
      continue;
    }
    Index low;
    Index high;
    const auto unrolled = std::ranges::find(unrolled_, atom, &UnrolledLoop::loop);
    if (unrolled != unrolled_.end()) {
      low = unrolled->base;
      high = unrolled->base + (unrolled->count - 1);
    } else if (atom.kind() == Index::Kind::Variable && varies(atom)) {
      const Range range = domain()[atom];
      const bool is_whole = domain().is_whole(atom);
      low = is_whole ? atom.lower() : range.begin;
      high = is_whole ? atom.upper() : range.end - 1;
      result.varies_widely |= bounds(high - low).upper > kWidestBorder;
    } else if (std::ranges::none_of(variables(atom), [&](const Index& v) { return varies(v); })) {
      low = high = at(atom, 0);
    } else {
      return std::nullopt;
    }
    result.least = result.least + (coefficient > 0 ? low : high) * coefficient;
    result.most = result.most + (coefficient > 0 ? high : low) * coefficient;
  }
  return result;
}

void EmitContext::remember(Expression expression, int point, Value value) {
  values_[{expression, restricted(point, expression)}] = value;
}

// Not recursive: an expression may be hundreds of operations deep, and a thread's stack small.
Value EmitContext::value(Expression expression, int point) {
  const auto find = [&](Expression wanted, int where) -> const Value* {
    const std::pair key(wanted, restricted(where, wanted));
    for (const EmitContext* context = this; context != nullptr; context = context->parent_) {
      if (const auto found = context->values_.find(key); found != context->values_.end()) {
        return &found->second;
      }
    }
    return nullptr;
  };
  if (const Value* known = find(expression, point)) return *known;
  absl::InlinedVector<Evaluation, 8> path;
  path.emplace_back(*this, expression, restricted(point, expression));
  while (true) {
    Evaluation& last = path.back();
    if (last.values.size() < last.needed.size()) {
      const Expression next = last.needed[last.values.size()];
      const int where = restricted(last.point, next);
      if (const Value* known = find(next, where)) {
        last.values.push_back(*known);
      } else {
        path.emplace_back(*this, next, where);
      }
      continue;
    }
    const Value result =
        last.needed.empty() ? compute_value(last.expression, last.point) : last.apply(builder());
    values_[{last.expression, last.point}] = result;
    path.pop_back();
    if (path.empty()) return result;
    path.back().values.push_back(result);
  }
}

Value EmitContext::compute_value(Expression expression, int point) {
  switch (expression->kind) {
    case Kind::Constant:
      return builder().constant(expression->literal);
    case Kind::Parameter:
      return builder().parameter(expression->dtype, expression->number);
    case Kind::IndexValue:
      return index_value(expression, point);
    case Kind::Condition:
      return truth(expression->predicate, point);
    case Kind::Load:
      return load(*this, expression, point);
    case Kind::Reduce:
      reduce(*this, expression);
      return value(expression, point);
    case Kind::Lookup:
      return lookup(expression, point);
    case Kind::Scan:
    case Kind::Argsort:
    case Kind::Sort:
    case Kind::Scatter:
    case Kind::ScatterAdd:
    case Kind::Gather:
    case Kind::Apply:  // `value` applies those.
      break;
  }
  throw std::logic_error("an ordered value needs a schedule of its own");
}

Value EmitContext::index_value(Expression expression, int point) {
  const Lanes here = lanes(point);
  const Index index = at(expression->indices[0], point);
  const Index moving = part_with(index, here.variable);
  if (moving.is_constant()) return builder().index(index, expression->dtype);
  const std::optional<int64_t> step = multiple_of(moving, here.variable);
  if (!step) return each_lane(expression, point);
  return builder().apply(Opcode::Add,
                         {builder().index(index - moving, expression->dtype),
                          lane_numbers(builder(), expression->dtype, here.width, *step)});
}

Value EmitContext::truth(const Predicate& predicate, int point) {
  const Lanes here = lanes(point);
  const Predicate placed = at(predicate, point);
  std::vector<Index> uniform;
  Values masks;
  for (const Index& condition : placed.conditions()) {
    const Index moving = part_with(condition, here.variable);
    if (moving.is_constant()) {
      uniform.push_back(condition);
      continue;
    }
    const std::optional<int64_t> step = multiple_of(moving, here.variable);
    if (!step) return each_lane(workspace_->pool().condition(predicate), point);
    const Value numbers = lane_numbers(builder(), DType::Int32, here.width);
    const Index rest = condition - moving;
    if (*step > 0) {
      const Value first = lane_bound(builder(), ceil_divide(-rest, *step), here.width, facts_);
      masks.push_back(builder().apply(Opcode::LessEqual, {first, numbers}));
    } else {
      const Value last = lane_bound(builder(), floor_divide(rest, -*step) + 1, here.width, facts_);
      masks.push_back(builder().apply(Opcode::Less, {numbers, last}));
    }
  }
  if (masks.empty() || !uniform.empty()) masks.push_back(builder().condition(Predicate(uniform)));
  Value all = masks.front();
  for (const Value mask : std::span(masks).subspan(1)) {
    all = builder().apply(Opcode::And, {all, mask});
  }
  return all;
}

std::optional<Value> EmitContext::live_lanes(int point) const {
  const Lanes here = lanes(point);
  if (!here.active && here.live == here.width) return std::nullopt;
  const Value last = lane_bound(builder(), here.active.value_or(here.live), here.width, facts_);
  return builder().apply(Opcode::Less, {lane_numbers(builder(), DType::Int32, here.width), last});
}

Value EmitContext::clamped(Expression position, const Index& variable, int point) {
  const Value below =
      builder().apply(Opcode::Min, {value(position, point), builder().index(variable.upper())});
  const bool is_never_empty = variable.upper().is_constant() && variable.upper().offset() >= 0;
  if (is_never_empty && variable.lower() == Index(0) && is_nonnegative(position)) return below;
  return builder().apply(Opcode::Max, {below, builder().index(variable.lower())});
}

Value EmitContext::lookup(Expression expression, int point) {
  const Lanes here = lanes(point);
  if (here.active && width(expression->operands[0]) > 1) return each_lane(expression, point);
  const Index& variable = expression->indices[0];
  const Value position = clamped(expression->operands[0], variable, point);
  const auto read = [&](const EmitContext& outer, Value scalar) {
    const Index bound = workspace_->pool().variable("g", variable.lower(), variable.upper());
    builder().bind(bound, scalar);
    return outer.inner({.loop = variable, .base = bound}).value(expression->operands[1], 0);
  };
  if (position.type.lanes == 1) return read(pinned(point), position);
  prefetch_next_row(*this, expression, point);
  Values elements;
  for (int lane = 0; lane < here.live; ++lane) {
    elements.push_back(read(pinned(point, lane), builder().extract(position, lane)));
  }
  elements.resize(here.width, elements.front());
  return builder().apply(Opcode::Build, elements);
}

Value EmitContext::each_lane(Expression expression, int point) const {
  const Lanes here = lanes(point);
  const Index count = here.active ? simplify(minimum(*here.active, here.live), facts_) : here.live;
  const Index lane = workspace_->pool().loop("l", count);
  if (workspace_->target().is_gpu()) {
    const Value zeros = builder().constant({.dtype = expression->dtype}, here.width);
    return builder().loop(lane, {zeros}, [&](const Values& vector) {
      return Values{builder().insert(vector[0], lane, pinned(point, lane).value(expression, 0))};
    })[0];
  }
  // On a CPU, inserting at a variable lane would go through memory each time, and stall.
  const int elements = workspace_->memory(workspace_->scratch(expression->dtype, here.width));
  workspace_->loop(
      lane, [&] { builder().store({elements, lane}, pinned(point, lane).value(expression, 0)); });
  return builder().load({elements, 0}, here.width);
}

bool EmitContext::note_prefetch(int memory, const Index& address) {
  const std::pair line(memory, address);
  if (std::ranges::count(prefetched_, line) != 0) return false;
  prefetched_.push_back(line);
  return true;
}

void EmitContext::hoist(Expression expression, std::span<const Index> loops) {
  std::vector<Expression> pending = {expression};
  std::set<Expression> seen = {expression};
  while (!pending.empty()) {
    const Expression node = pending.back();
    pending.pop_back();
    if (std::ranges::none_of(loops, [&](const Index& loop) { return node->depends_on(loop); })) {
      // Conditions are not hoisted, since the facts where they are used may make them constant.
      if (node->kind == Kind::Condition) continue;
      for (const int point : points(node)) value(node, point);
    } else if (node->kind == Kind::Apply) {
      for (const Expression operand : node->operands) {
        if (seen.insert(operand).second) pending.push_back(operand);
      }
    }
  }
}

}  // namespace quorem::codegen
