#include "core/transforms/jit/trace.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/fixed_array.h>

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "backends/copy.h"
#include "core/compiler/execution_plan.h"
#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/lineage.h"
#include "core/runtime/graph/reuse.h"
#include "core/runtime/graph/view_writes.h"
#include "core/runtime/observer.h"
#include "core/runtime/realize.h"
#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "core/tensor/reads.h"
#include "core/tensor/roles/propagation.h"
#include "core/tensor/tape.h"
#include "quorem/errors.h"
#include "symbolic/process/locks.h"

namespace quorem::runtime {
namespace {

constexpr size_t kMostTraces = 128;
/// Captured tensors that change before this many runs in a row are being trained.
constexpr int kMostChanges = 2;

thread_local int tracing_depth = 0;

std::vector<graph::NodePointer> storage_of(std::span<const Tensor> tensors) {
  std::vector<graph::NodePointer> nodes = reads::nodes_of(tensors);
  for (graph::NodePointer& node : nodes) node = graph::NodePointer(graph::storage(node));
  return nodes;
}

/// The node of a tensor whose storage `make(dtype, shape)` creates: that storage itself, or for a
/// block format a Decode of its bytes.
graph::NodePointer over_storage(DType dtype, Shape shape, std::optional<BlockFormat> format,
                                const auto& make) {
  if (!format) return make(dtype, std::move(shape));
  if (!shape.back().is_constant()) {
    throw ShapeError(message("jit: the last axis of a ", to_string(*format),
                             " tensor cannot be a Dim, as it is in ", shape));
  }
  shape.back() = shape.back().offset() / block_size(*format) * block_bytes(*format);
  return primitives::decode(Tensor(make(DType::UInt8, std::move(shape))), *format).node();
}

bool checks_indices(const graph::Step& step) { return graph::may_fail(step.primitive); }

/// Weights in a mapped file stay there, since a copy could not be paged out.
bool can_freeze(const graph::Node& input) {
  if (!input.is_realized()) return !graph::is_empty(input.shape());
  return !input.buffer()->is_volatile() && input.buffer()->mapping == nullptr;
}

BoundPlan thaw(const BoundPlan& bound, backends::Device& device) {
  graph::Program program = bound.plan->program();
  for (graph::Step& step : program.steps) {
    if (auto* input = std::get_if<graph::Input>(&step.primitive)) input->frozen = false;
  }
  return {PlanCache::shared().find(program, device), bound.parameters};
}

/// Whether two tensors of one rank have the same roles, whatever their sizes.
bool has_same_names(const roles::RolesPointer& first, const roles::RolesPointer& second) {
  if (first == nullptr || second == nullptr) return first == second;
  return std::ranges::equal(first->axes, second->axes, [](const auto& one, const auto& other) {
    return one.factors.size() == 1 && other.factors.size() == 1
               ? one.factors[0].name == other.factors[0].name
               : roles::same(one.factors, other.factors);
  });
}

/// The origins of a trace, within the named scope that this thread calls it from.
std::vector<const graph::Origin*> in_current_scope(std::vector<const graph::Origin*> origins) {
  const std::string* outer = graph::origin_context().scope;
  if (outer == nullptr) return origins;
  for (const graph::Origin*& origin : origins) {
    graph::Origin nested = origin != nullptr ? *origin : graph::Origin();
    nested.scope = nested.scope != nullptr ? graph::join_scopes(outer, *nested.scope) : outer;
    origin = graph::intern(nested);
  }
  return origins;
}

/// An empty node over `nodes`. Computing it runs only the index checks behind them.
graph::NodePointer nothing_of(std::vector<graph::NodePointer> nodes) {
  backends::Device& device = nodes.front()->device();
  return std::make_shared<graph::Node>(graph::Concat{}, DType::Bool, Shape{0}, device,
                                       std::move(nodes));
}

}  // namespace

TensorType::TensorType(const Tensor& tensor)
    : dtype(tensor.dtype()),
      shape(tensor.shape()),
      device(&tensor.node()->device()),
      roles(tensor.roles()),
      format(tensor.format()) {}

bool TensorType::matches(const Tensor& tensor) const {
  const graph::Node& node = *tensor.node();
  return node.dtype() == dtype && node.format() == format && &node.device() == device &&
         std::ranges::equal(shape, node.shape(),
                            [](const Size& traced, const Size& given) {
                              return !traced.is_constant() || traced == given;
                            }) &&
         (tensor.roles() == roles || same(roles::generalize(tensor.roles(), shape), roles));
}

bool TensorType::resembles(const Tensor& tensor) const {
  const graph::Node& node = *tensor.node();
  const auto are_alike = [](const Size& traced, const Size& given) {
    return traced == given || (given.is_constant() && traced.offset() > 1 && given.offset() > 1);
  };
  return node.dtype() == dtype && node.format() == format && &node.device() == device &&
         std::ranges::equal(shape, node.shape(), are_alike) &&
         has_same_names(roles, tensor.roles());
}

std::vector<Capture> classify_captures(std::span<const Tensor> captured) {
  const std::vector<graph::NodePointer> nodes = storage_of(captured);
  ReadLog& constants = *ReadLog::current();
  // The graph cannot tell apart two tensors that share a node, or a captured tensor from an
  // ancestor of a constant, so these are constants too.
  std::set<graph::Identity, std::owner_less<>> seen;
  for (size_t k = 0; k < nodes.size(); ++k) {
    const bool is_unfit = !captured[k].is_realized() && !reads::has_value(captured[k]);
    auto lock = graph::lock_graphs();
    const bool is_repeated = !seen.insert(graph::identity_of(nodes[k])).second;
    const bool is_constant =
        is_unfit || is_repeated || graph::is_cheaper_pending(captured[k].node());
    lock.unlock();
    if (is_constant) constants.add({&nodes[k], 1});
  }
  std::vector<Capture> kinds;
  kinds.reserve(nodes.size());
  for (const graph::NodePointer& node : nodes) {
    const Capture fixed = node->is_volatile() ? Capture::Volatile : Capture::Constant;
    kinds.push_back(constants.has(node) ? fixed : Capture::Input);
  }
  return kinds;
}

JitTrace::JitTrace(std::span<const Tensor> placeholders, std::span<const Size> dims,
                   std::span<const size_t> donated, Traced traced)
    : arguments_(placeholders.begin(), placeholders.end()),
      results_(traced.results.begin(), traced.results.end()),
      payload_(std::move(traced.payload)),
      dims_(dims.begin(), dims.end()),
      is_hot_(traced.is_hot) {
  std::vector<graph::NodePointer> given = storage_of(placeholders);
  const std::vector<graph::NodePointer> captured = storage_of(traced.captured);
  given.insert(given.end(), captured.begin(), captured.end());
  const std::vector<graph::NodePointer> outputs = storage_of(traced.results);
  graph::refuse_lost_writes(outputs);
  effects_ = std::move(traced.effects.list);
  if (std::vector<Tensor>& operands = traced.effects.operands; !operands.empty()) {
    for (Tensor& operand : operands) {
      if (operand.format()) operand = primitives::contiguous(operand);
      effect_types_.emplace_back(operand);
    }
    effect_operands_ = plan(snapshot(storage_of(operands), graph::Purpose::Replay, captured), given,
                            {}, ops::common_device("debug_print", operands));
  }
  if (outputs.empty()) return;
  for (const graph::NodePointer& output : outputs) output->mark_result();

  backends::Device& device = ops::common_device("jit", traced.results);
  graph::FlatGraph flat = snapshot(outputs, graph::Purpose::Replay, captured);
  const bool may_fail = std::ranges::any_of(flat.program.steps, checks_indices);
  main_ = plan(std::move(flat), given, donated, device, !traced.writes);
  if (may_fail && !main_.donated.empty()) {
    const graph::NodePointer checks = nothing_of(outputs);
    index_checks_ =
        plan(snapshot({&checks, 1}, graph::Purpose::Replay, captured), given, {}, device);
  }
}

JitTrace::Launch JitTrace::plan(graph::FlatGraph flat, std::span<const graph::NodePointer> given,
                                std::span<const size_t> donated, backends::Device& device,
                                bool may_freeze) const {
  Launch launch;
  {
    const auto lock = graph::lock_graphs();
    std::map<graph::Identity, int, std::owner_less<>> positions;
    for (size_t k = 0; k < given.size(); ++k) positions.emplace(graph::identity_of(given[k]), k);
    for (const graph::NodePointer& input : flat.inputs) {
      const auto found = positions.find(graph::identity_of(input));
      launch.sources.push_back(found != positions.end() ? found->second : -1);
    }
  }
  for (size_t k = 0; k < flat.inputs.size(); ++k) {
    const graph::Node& input = *flat.inputs[k];
    if (launch.sources[k] < 0 && input.is_traced() && !graph::is_empty(input.shape())) {
      refuse_donated(input);
      throw std::logic_error(
          "jit: the function uses a tensor left over from another trace; return it from the "
          "function that made it, and pass it in as an argument");
    }
    launch.constants.push_back(launch.sources[k] < 0 ? graph::input_buffer(input) : nullptr);
  }
  for (graph::Step& step : flat.program.steps) {
    auto* input = std::get_if<graph::Input>(&step.primitive);
    if (input == nullptr || launch.sources[input->number] < 0 || graph::is_empty(step.shape)) {
      continue;
    }
    input->donated = std::ranges::count(donated, launch.sources[input->number]) != 0;
    if (input->donated) launch.donated.push_back(input->number);
  }
  if (may_freeze && !device.target().is_gpu() && !graph::has_control_flow(flat.program)) {
    for (graph::Step& step : flat.program.steps) {
      auto* input = std::get_if<graph::Input>(&step.primitive);
      if (input == nullptr) continue;
      const int source = launch.sources[input->number];
      const bool is_argument = source >= 0 && std::cmp_less(source, arguments_.size());
      input->frozen = !is_argument && can_freeze(*flat.inputs[input->number]);
      if (input->frozen && launch.frozen == nullptr) launch.frozen = std::make_unique<Frozen>();
    }
  }
  launch.sizes = flat.program.sizes;
  for (const Size& size : launch.sizes) {
    const auto found = std::ranges::find(dims_, size);
    if (found == dims_.end()) {
      throw ShapeError(message("jit: the function uses the Dim ", size,
                               ", which no argument has; name it in `shapes`"));
    }
    launch.size_dims.push_back(found - dims_.begin());
  }
  launch.device = &device;
  launch.patience = FamilyMember(flat.program, 0).patience;
  launch.bound =
      PlanCache::shared().find_general(flat.program, device, std::move(flat.parameters), is_hot_);
  if (launch.bound.general != nullptr) launch.specialized = std::make_unique<Specialized>();
  launch.origins = graph::origins_of(flat.program);
  if (planning::is_observed())
    report_plan(*launch.bound.plan, in_current_scope(launch.origins), flat.roles);
  return launch;
}

const BoundPlan& JitTrace::Launch::current() const {
  if (specialized == nullptr) return bound;
  const BoundPlan* known = specialized->plan.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  std::optional<BoundPlan> found = PlanCache::shared().specialize_if_hot(bound, *device);
  if (!found) return bound;
  auto made = std::make_unique<const BoundPlan>(*std::move(found));
  return specialized->plan.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

JitTrace::Frozen JitTrace::Launch::prepare(const BoundPlan& plan,
                                           std::span<const backends::BufferPointer> inputs) const {
  auto lock = process::lock(process::Lock::Traces);
  Frozen state = *frozen;
  const bool is_stale = state.arrays != nullptr && !state.arrays->is_current(inputs);
  frozen->changes = state.changes = is_stale ? state.changes + 1 : 0;
  if (state.thawed != nullptr || (state.arrays && !is_stale && state.arrays->is_of(*plan.plan))) {
    return state;
  }
  // Stale arrays are freed first. Those of another plan stay, for this one to share.
  if (is_stale) frozen->arrays = nullptr;
  lock.unlock();
  if (is_stale) state.arrays = nullptr;
  if (state.changes >= kMostChanges) {
    state.thawed = std::make_shared<const BoundPlan>(thaw(plan, *device));
  } else {
    state.arrays =
        std::make_shared<const PreparedArrays>(*plan.plan, *device, inputs, plan.parameters);
  }
  Frozen replaced = state;
  lock.lock();
  std::swap(*frozen, replaced);
  lock.unlock();
  return state;
}

bool JitTrace::serves(std::span<const Tensor> arguments) const {
  return std::ranges::equal(arguments_, arguments, &TensorType::matches);
}

bool JitTrace::resembles(std::span<const Tensor> arguments) const {
  return std::ranges::equal(arguments_, arguments, &TensorType::resembles);
}

std::optional<std::vector<Tensor>> JitTrace::prepare(std::span<const Tensor> inputs) const {
  if (!graph::has_lost_writes() && std::ranges::all_of(inputs, &Tensor::is_realized)) return {};
  // A captured tensor that the plan does not read may be far too large to compute.
  std::vector<bool> is_read(inputs.size());
  std::fill_n(is_read.begin(), arguments_.size(), true);
  for (const Launch* launch : {&main_, &effect_operands_}) {
    for (const int source : launch->sources) {
      if (source >= 0) is_read[source] = true;
    }
  }
  std::vector<Tensor> read;
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (is_read[k]) read.push_back(inputs[k]);
  }
  reads::compute(read);
  if (std::ranges::all_of(read, &Tensor::is_realized)) return {};
  std::vector<Tensor> ready(inputs.begin(), inputs.end());
  for (size_t k = 0; k < ready.size(); ++k) {
    if (is_read[k]) ready[k] = reads::computed(ready[k]);
  }
  return ready;
}

std::vector<backends::BufferPointer> JitTrace::run(const Launch& launch,
                                                   std::span<const Tensor> inputs,
                                                   std::span<const uint64_t> dim_values) {
  const auto source = [&](size_t k) -> const backends::BufferPointer& {
    const int given = launch.sources[k];
    return given < 0 ? launch.constants[k] : graph::storage(inputs[given].node())->buffer();
  };
  // The buffers outlive the run, so it gets non-owning pointers, which skip reference counting.
  absl::FixedArray<backends::BufferPointer, 8> lent(launch.sources.size());
  for (size_t k = 0; k < lent.size(); ++k) lent[k] = {std::shared_ptr<void>(), source(k).get()};
  for (const size_t k : launch.donated) {
    const graph::NodePointer& node = inputs[launch.sources[k]].node();
    const backends::BufferPointer& buffer = source(k);
    const bool is_unseen = node.use_count() == 1 && graph::storage(node).use_count() == 1 &&
                           buffer.use_count() == 1 && !buffer->is_borrowed();
    lent[k] = is_unseen || buffer->size() == 0 ? buffer : backends::copy_of(*buffer);
  }
  const BoundPlan* bound = &launch.current();
  Frozen frozen;
  if (!bound->plan->execution().preparations.empty()) {
    frozen = launch.prepare(*bound, lent);
    if (frozen.thawed != nullptr) bound = frozen.thawed.get();
  }
  std::vector<uint64_t> parameters = bound->parameters;
  for (size_t k = 0; k < launch.sizes.size(); ++k) parameters[k] = dim_values[launch.size_dims[k]];

  const std::vector<const graph::Origin*> nested = graph::OriginRequest::exists()
                                                       ? in_current_scope(launch.origins)
                                                       : std::vector<const graph::Origin*>();
  std::vector<backends::BufferPointer> buffers = bound->plan->run(
      lent, parameters, nested.empty() ? launch.origins : nested,
      frozen.arrays ? frozen.arrays->buffers() : std::span<const backends::BufferPointer>());
  for (backends::BufferPointer& buffer : buffers) {
    if (buffer.use_count() == 0) buffer = source(std::ranges::find(lent, buffer) - lent.begin());
  }
  return buffers;
}

void JitTrace::check(std::span<const Tensor> inputs, std::span<const uint64_t> dim_values) const {
  const std::optional<std::vector<Tensor>> ready = prepare(inputs);
  if (ready) inputs = *ready;
  std::vector<backends::BufferPointer> mapped;
  for (size_t k = 0; k < main_.sources.size(); ++k) {
    const int given = main_.sources[k];
    const backends::BufferPointer& buffer =
        given < 0 ? main_.constants[k] : graph::storage(inputs[given].node())->buffer();
    if (buffer->mapping != nullptr) mapped.push_back(buffer);
  }
  backends::check_mappings(mapped);
  if (index_checks_.bound.plan != nullptr) run(index_checks_, inputs, dim_values);
}

void JitTrace::run_effects(std::span<const Tensor> inputs,
                           std::span<const uint64_t> dim_values) const {
  // What is printed may be the way to a NaN, so it comes before the error.
  const planning::RunCheckScope unchecked(nullptr);
  std::vector<Tensor> operands;
  if (effect_operands_.bound.plan != nullptr) {
    for (backends::BufferPointer& buffer : run(effect_operands_, inputs, dim_values)) {
      const TensorType& type = effect_types_[operands.size()];
      operands.push_back(primitives::input(std::move(buffer), type.dtype, type.shape));
    }
  }
  effects::run(effects_, operands, {dims_, dim_values});
}

std::vector<Tensor> JitTrace::replay(std::span<const Tensor> inputs,
                                     std::span<const uint64_t> dim_values) const {
  if (main_.bound.plan == nullptr && effects_.empty()) return {};
  const std::optional<std::vector<Tensor>> ready = prepare(inputs);
  if (!effects_.empty()) run_effects(ready ? *ready : inputs, dim_values);
  if (main_.bound.plan == nullptr) return {};
  graph::begin_read();
  std::vector<backends::BufferPointer> buffers = run(main_, ready ? *ready : inputs, dim_values);
  std::vector<Tensor> results;
  results.reserve(buffers.size());
  for (size_t k = 0; k < buffers.size(); ++k) {
    Shape shape = results_[k].shape;
    for (Size& size : shape) {
      if (!size.is_constant()) size = graph::evaluate(size, {dims_, dim_values});
    }
    const auto realized = [&](DType dtype, Shape sizes) {
      return std::make_shared<graph::Node>(std::move(buffers[k]), dtype, std::move(sizes));
    };
    results.emplace_back(
        over_storage(results_[k].dtype, std::move(shape), results_[k].format, realized),
        dims_.empty() ? results_[k].roles
                      : roles::specialize(results_[k].roles, dims_, dim_values));
  }
  return results;
}

Tensor after_donation(const Tensor& donated) {
  return Tensor(std::make_shared<graph::Node>(graph::Input{.donated = true}, donated.dtype(),
                                              donated.shape(), donated.node()->device()),
                donated.roles());
}

TraceCache::TraceCache(ArgumentShapes shapes, std::vector<size_t> donated)
    : shapes_(std::move(shapes)), donated_(std::move(donated)) {
  std::vector<Size> used;
  for (size_t argument = 0; argument < shapes_.size(); ++argument) {
    const Shape shape = shapes_[argument].value_or(Shape());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Size& size = shape[axis];
      if (size != -1 && !graph::provably_at_most(0, size)) {
        throw ShapeError(message("jit: the shape ", shape, " has a size that may be negative; ",
                                 "only -1 stands for a size that is taken as it comes"));
      }
      std::ranges::copy(symbolic::variables(size), std::back_inserter(used));
      if (size.kind() == Size::Kind::Variable && std::ranges::count(dims_, size) == 0) {
        dims_.push_back(size);
        dim_sources_.emplace_back(argument, axis);
      }
    }
  }
  for (const Size& dim : used) {
    if (std::ranges::count(dims_, dim) == 0) {
      throw ShapeError(
          message("jit: no size in `shapes` is ", dim,
                  " alone, so a call cannot tell its value; give the whole size a Dim"));
    }
  }
}

bool TraceCache::is_nested(std::span<const Tensor> arguments) {
  return tracing_depth > 0 || graph::BodyScope::is_open() ||
         gradients::is_differentiating(arguments);
}

std::vector<uint64_t> TraceCache::bind_dims(std::span<const Tensor> arguments) const {
  if (shapes_.empty()) return {};
  if (shapes_.size() != arguments.size()) {
    throw ShapeError(message("jit: `shapes` has ", shapes_.size(), " entries, but the call has ",
                             arguments.size(), " tensors; give one entry for each"));
  }
  const auto mismatch = [&](size_t argument, const Shape& declared, const std::string& reason) {
    return ShapeError(message("jit: argument ", argument, " has shape ",
                              arguments[argument].shape(), ", but was declared as ", declared,
                              reason));
  };
  for (size_t k = 0; k < shapes_.size(); ++k) {
    const std::optional<Shape>& declared = shapes_[k];
    if (declared && declared->size() != arguments[k].shape().size()) {
      throw mismatch(k, *declared, ", with another number of axes");
    }
  }

  std::vector<uint64_t> values;
  for (size_t k = 0; k < dims_.size(); ++k) {
    const auto [argument, axis] = dim_sources_[k];
    const Size& dim = dims_[k];
    const Size& size = arguments[argument].shape()[axis];
    if (!size.is_constant() || size.offset() < dim.lower().offset() ||
        size.offset() > dim.upper().offset()) {
      throw mismatch(argument, shapes_[argument].value_or(Shape()),
                     message(", where ", dim, " is from ", dim.lower(), " to ", dim.upper(),
                             "; widen the Dim"));
    }
    values.push_back(size.offset());
  }

  for (size_t k = 0; k < shapes_.size(); ++k) {
    const std::optional<Shape>& declared = shapes_[k];
    for (size_t axis = 0; declared && axis < declared->size(); ++axis) {
      const Size& size = (*declared)[axis];
      if (size == -1) continue;
      const int64_t expected = graph::evaluate(size, {dims_, values});
      if (arguments[k].shape()[axis] != expected) {
        throw mismatch(k, *declared, message(", so its axis ", axis, " must have size ", expected));
      }
    }
  }
  return values;
}

TraceCache::TracePointer TraceCache::trace(std::span<const Tensor> arguments,
                                           const Function& function) const {
  reads::compute(arguments);
  std::vector<Tensor> placeholders;
  for (size_t k = 0; k < arguments.size(); ++k) {
    Shape shape = arguments[k].shape();
    const Shape declared = shapes_.empty() ? shape : shapes_[k].value_or(shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!declared[axis].is_constant()) shape[axis] = declared[axis];
    }
    const auto input = [&](DType dtype, const Shape& sizes) {
      return std::make_shared<graph::Node>(graph::Input{}, dtype, sizes,
                                           arguments[k].node()->device());
    };
    placeholders.emplace_back(
        over_storage(arguments[k].dtype(), shape, arguments[k].format(), input),
        roles::generalize(arguments[k].roles(), shape));
  }
  ++tracing_depth;
  const absl::Cleanup leave = [] { --tracing_depth; };
  effects::Effects emitted;
  Traced traced = effects::collect(emitted, [&] {
    const ReadLog reads;
    // A later call may be profiled or checked, from another scope.
    const graph::OriginRequest request;
    const graph::OriginScope scope{graph::OriginContext()};
    return function(placeholders);
  });
  traced.effects = std::move(emitted);
  return std::make_shared<const JitTrace>(placeholders, dims_, donated_, std::move(traced));
}

TraceCache::TracePointer TraceCache::find(std::span<const Tensor> arguments,
                                          absl::FunctionRef<bool(const JitTrace&)> accepts) {
  // `accepts` may run the user's code, and a trace may hold the user's objects, so it is not
  // called, and no trace is destroyed, under the lock.
  TracePointer latest;
  if (const auto lock = process::lock(process::Lock::Traces); !traces_.empty()) {
    latest = traces_.front();
  }
  if (latest == nullptr || (latest->serves(arguments) && accepts(*latest))) return latest;

  std::vector<TracePointer> candidates;
  {
    const auto lock = process::lock(process::Lock::Traces);
    for (const TracePointer& known : traces_) {
      if (known != latest && known->serves(arguments)) candidates.push_back(known);
    }
  }
  for (const TracePointer& candidate : candidates) {
    if (!accepts(*candidate)) continue;
    const auto lock = process::lock(process::Lock::Traces);
    const auto found = std::ranges::find(traces_, candidate);
    if (found != traces_.end()) std::rotate(traces_.begin(), found, found + 1);
    return candidate;
  }
  return nullptr;
}

void TraceCache::insert(TracePointer trace, absl::FunctionRef<bool(const JitTrace&)> is_stale) {
  std::vector<TracePointer> kept = {std::move(trace)};
  const auto lock = process::lock(process::Lock::Traces);
  for (const TracePointer& known : traces_) {
    if (kept.size() < kMostTraces && !is_stale(*known)) kept.push_back(known);
  }
  // What was dropped is destroyed with `kept`, after the lock is released.
  traces_.swap(kept);
}

}  // namespace quorem::runtime
