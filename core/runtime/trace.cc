#include "core/runtime/trace.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/fixed_array.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "backends/copy.h"
#include "core/gradients/tape.h"
#include "core/graph/sizes.h"
#include "core/message.h"
#include "core/ops/primitives.h"
#include "core/plan/observer.h"
#include "core/roles/propagation.h"
#include "core/runtime/realize.h"
#include "quorem/errors.h"
#include "symbolic/process/locks.h"

namespace quorem {
namespace runtime {
namespace {

constexpr size_t kMostTraces = 128;

thread_local int tracing_depth = 0;

std::vector<graph::NodePointer> storage_of(std::span<const Tensor> tensors) {
  std::vector<graph::NodePointer> nodes = nodes_of(tensors);
  for (graph::NodePointer& node : nodes) node = graph::NodePointer(graph::storage(node));
  return nodes;
}

/// Has `make` give the storage of a tensor, from its dtype and shape, and returns the tensor's
/// node.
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

}  // namespace

Trace::Type Trace::type_of(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), &tensor.node()->device(), tensor.roles(),
          tensor.format()};
}

Trace::Trace(std::span<const Tensor> placeholders, std::span<const Size> dims,
             std::span<const size_t> donated, Traced traced)
    : layout_(std::move(traced.layout)), dims_(dims.begin(), dims.end()) {
  for (const Tensor& placeholder : placeholders) arguments_.push_back(type_of(placeholder));
  for (const Tensor& result : traced.results) results_.push_back(type_of(result));
  if (results_.empty()) return;

  backends::Device& device = common_device("jit", traced.results);
  graph::FlatGraph flat = snapshot(storage_of(traced.results), graph::Purpose::Replay);
  const std::vector<graph::NodePointer> given = storage_of(placeholders);
  for (const graph::NodePointer& input : flat.inputs) {
    const auto found = std::ranges::find(given, input);
    const bool is_argument = found != given.end();
    if (!is_argument && input->is_traced() && !graph::is_empty(input->shape())) {
      refuse_spent(*input);
      throw std::logic_error(
          "jit: the function uses a tensor left over from another trace; pass state in as an "
          "argument, and do not assign to a tensor that the function only captures");
    }
    input_arguments_.push_back(is_argument ? static_cast<int>(found - given.begin()) : -1);
    captured_.push_back(is_argument ? nullptr : graph::input_buffer(*input));
  }
  for (graph::Step& step : flat.program.steps) {
    auto* input = std::get_if<graph::Input>(&step.primitive);
    if (input == nullptr || input_arguments_[input->number] < 0 || graph::is_empty(step.shape)) {
      continue;
    }
    input->donated = std::ranges::count(donated, input_arguments_[input->number]) != 0;
    if (input->donated) donated_inputs_.push_back(input->number);
  }
  sizes_ = flat.program.sizes;
  for (const Size& size : sizes_) {
    const auto found = std::ranges::find(dims, size);
    if (found == dims.end()) {
      throw ShapeError(message("jit: the function uses the Dim ", size,
                               ", which no argument has; name it in `shapes`"));
    }
    size_dims_.push_back(found - dims.begin());
  }
  parameters_ = std::move(flat.parameters);
  plan_ = PlanCache::shared().find_general(flat.program, device, parameters_);
  report_plan(*plan_, flat.lines, flat.roles);
}

bool Trace::serves(std::span<const Tensor> arguments) const {
  return std::ranges::equal(arguments_, arguments, [](const Type& type, const Tensor& argument) {
    const graph::Node& node = *argument.node();
    return node.dtype() == type.dtype && node.format() == type.format &&
           &node.device() == type.device &&
           std::ranges::equal(type.shape, node.shape(),
                              [](const Size& traced, const Size& given) {
                                return !traced.is_constant() || traced == given;
                              }) &&
           (argument.roles() == type.roles ||
            same(roles::generalize(argument.roles(), type.shape), type.roles));
  });
}

std::vector<Tensor> Trace::replay(std::span<const Tensor> arguments,
                                  std::span<const uint64_t> dim_values) const {
  if (plan_ == nullptr) return {};
  realize(arguments);
  const auto source = [&](size_t k) -> const backends::BufferPointer& {
    const int argument = input_arguments_[k];
    return argument < 0 ? captured_[k] : graph::storage(arguments[argument].node())->buffer();
  };
  // These outlive the run, so it gets pointers that own nothing, and count nothing when copied.
  absl::FixedArray<backends::BufferPointer, 8> inputs(captured_.size());
  for (size_t k = 0; k < inputs.size(); ++k) inputs[k] = {std::shared_ptr<void>(), source(k).get()};
  for (const size_t k : donated_inputs_) {
    const graph::NodePointer& node = arguments[input_arguments_[k]].node();
    const backends::BufferPointer& buffer = source(k);
    const bool is_unseen = node.use_count() == 1 && graph::storage(node).use_count() == 1 &&
                           buffer.use_count() == 1 && !buffer->is_borrowed();
    inputs[k] = is_unseen || buffer->size() == 0 ? buffer : backends::copy_of(*buffer);
  }
  std::vector<uint64_t> parameters = parameters_;
  for (size_t k = 0; k < size_dims_.size(); ++k) parameters[k] = dim_values[size_dims_[k]];

  std::vector<backends::BufferPointer> buffers = plan_->run(inputs, parameters);
  std::vector<Tensor> results;
  results.reserve(buffers.size());
  for (size_t k = 0; k < buffers.size(); ++k) {
    if (buffers[k].use_count() == 0) {
      buffers[k] = source(std::ranges::find(inputs, buffers[k]) - inputs.begin());
    }
    Shape shape = results_[k].shape;
    for (Size& size : shape) {
      if (!size.is_constant()) size = graph::evaluate(size, {sizes_, parameters});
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

Tensor spent(const Tensor& donated) {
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
  return tracing_depth > 0 || gradients::is_differentiating(arguments);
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

std::shared_ptr<const Trace> TraceCache::trace(std::span<const Tensor> arguments,
                                               const Function& function) const {
  realize(arguments);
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
  return std::make_shared<const Trace>(placeholders, dims_, donated_, function(placeholders));
}

TraceCache::Call TraceCache::prepare(std::span<const Tensor> arguments, const Function& function) {
  Call call{.dim_values = bind_dims(arguments)};
  {
    const auto lock = process::lock(process::Lock::Traces);
    const auto found =
        std::ranges::find_if(traces_, [&](const auto& known) { return known->serves(arguments); });
    if (found != traces_.end()) {
      std::rotate(traces_.begin(), found, found + 1);
      call.trace = traces_.front();
      return call;
    }
  }
  // The function is the user's code, so it runs without the lock, and two threads may both trace.
  call.trace = trace(arguments, function);
  std::shared_ptr<const Trace> evicted;
  const auto lock = process::lock(process::Lock::Traces);
  traces_.insert(traces_.begin(), call.trace);
  if (traces_.size() > kMostTraces) {
    evicted = std::move(traces_.back());
    traces_.pop_back();
  }
  return call;
}

}  // namespace runtime

detail::Traces::Traces(ArgumentShapes shapes)
    : cache_(std::make_shared<runtime::TraceCache>(std::move(shapes))) {}

const ArgumentShapes& detail::Traces::shapes() const { return cache_->shapes(); }

std::vector<Tensor> detail::Traces::call(std::span<const Tensor> arguments,
                                         const Function& function) const {
  if (runtime::TraceCache::is_nested(arguments)) return function(arguments);
  const auto [trace, dim_values] =
      cache_->prepare(arguments, [&function](std::span<const Tensor> placeholders) {
        return runtime::Traced{.results = function(placeholders)};
      });
  return trace->replay(arguments, dim_values);
}

}  // namespace quorem
