#include "core/transforms/debugging/blame.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>
#include <variant>

#include "core/ir/message.h"
#include "core/tensor/evaluation.h"
#include "core/tensor/primitives.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/reductions.h"

namespace quorem::debugging {
namespace {

using codegen::Literal;
using codegen::Operation;

/// A code counts down from kFirstCode: by kSuspectStride for each suspect, and by one for each of
/// its elements.
constexpr int64_t kFirstCode = int64_t{1} << 62;
constexpr int64_t kSuspectStride = int64_t{1} << 40;

Tensor integer(int64_t value, const Device& device) {
  return primitives::parameter(Literal::from_integer(DType::Int64, value), device);
}

/// Over all axes. Unlike the ops, it takes a Dim that may be zero.
Tensor extreme(Operation operation, const Tensor& x) {
  std::vector<int> axes(x.ndim());
  std::iota(axes.begin(), axes.end(), 0);
  return primitives::reshape(primitives::reduce(operation, x, std::move(axes)), {});
}

/// The row-major position of each element.
Tensor positions_in(const Tensor& x, const graph::Bindings& sizes) {
  const std::vector<int64_t> shape = evaluation::shape_of(x, sizes);
  Tensor positions = zeros_like(x, DType::Int64);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    positions = (positions * integer(shape[axis], x.device())) +
                primitives::coordinate(x.shape(), axis, x.device());
  }
  return positions;
}

std::vector<int64_t> unravel(int64_t position, std::vector<int64_t> shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = std::exchange(shape[axis], position % shape[axis]);
    position /= size;
  }
  return shape;
}

/// Whether any element of the result may come from any of the operands'.
bool mixes_elements(const graph::Primitive& primitive) {
  return std::holds_alternative<graph::Fourier>(primitive) ||
         std::holds_alternative<graph::LibraryCall>(primitive);
}

/// Nothing for a step that only moves elements.
std::optional<Operation> arithmetic_of(const graph::Primitive& primitive) {
  if (mixes_elements(primitive)) return Operation::Add;
  if (std::holds_alternative<graph::Complex>(primitive) ||
      std::holds_alternative<graph::Part>(primitive)) {
    return Operation::Bitcast;
  }
  if (const auto* each = std::get_if<graph::Elementwise>(&primitive)) {
    return each->operation != Operation::Where ? std::optional(each->operation) : std::nullopt;
  }
  if (const auto* reduce = std::get_if<graph::Reduce>(&primitive)) return reduce->operation;
  if (const auto* scan = std::get_if<graph::Scan>(&primitive)) return scan->operation;
  const auto* scatter = std::get_if<graph::Scatter>(&primitive);
  return scatter != nullptr && scatter->adds ? std::optional(Operation::Add) : std::nullopt;
}

/// For each element of an arithmetic step, whether one that it is computed from is flagged. `flags`
/// has a bool tensor for each operand.
Tensor reaches(const Computation& computation, std::vector<Tensor> flags) {
  const graph::Primitive& primitive = computation.step->primitive;
  if (const auto* reduce = std::get_if<graph::Reduce>(&primitive)) {
    return primitives::reduce(Operation::Maximum, flags[0], reduce->axes);
  }
  if (const auto* scan = std::get_if<graph::Scan>(&primitive)) {
    return primitives::scan(Operation::Add, flags[0].astype(DType::Int32), scan->axis) > 0;
  }
  if (const auto* scatter = std::get_if<graph::Scatter>(&primitive)) {
    return primitives::scatter(flags[0].astype(DType::Int32), computation.operands[1].tensor,
                               flags[2].astype(DType::Int32), *scatter) > 0;
  }
  if (mixes_elements(primitive)) {
    for (Tensor& flag : flags) flag = extreme(Operation::Maximum, flag);
  }
  for (size_t k = 1; k < flags.size(); ++k) flags[0] = flags[0] | flags[k];
  return primitives::broadcast(flags[0], computation.step->shape);
}

/// The blame that an arithmetic step's operands pass on. A scan or a scatter passes on the earliest
/// of all, wherever any reaches.
Tensor inherited_blame(const Computation& computation, std::vector<Tensor> blames) {
  const graph::Primitive& primitive = computation.step->primitive;
  if (const auto* reduce = std::get_if<graph::Reduce>(&primitive)) {
    return primitives::reduce(Operation::Maximum, blames[0], reduce->axes);
  }
  const bool is_elementwise = is_pointwise(primitive);
  Tensor earliest = integer(0, blames[0].device());
  for (Tensor& blame : blames) {
    earliest = maximum(earliest, is_elementwise ? blame : extreme(Operation::Maximum, blame));
    blame = blame > 0;
  }
  return is_elementwise ? earliest : where(reaches(computation, std::move(blames)), earliest, 0);
}

std::string number_text(const Literal& literal) {
  return is_floating(literal.dtype) && std::isnan(literal.to_double()) ? "nan" : to_string(literal);
}

std::string tuple_text(const std::vector<int64_t>& numbers) {
  return message(Shape(numbers.begin(), numbers.end()));
}

bool is_same_call(const graph::Origin* one, const graph::Origin* other) {
  return one != nullptr && one->operation != nullptr && graph::as_result(one) == other;
}

}  // namespace

bool is_pointwise(const graph::Primitive& primitive) {
  return std::holds_alternative<graph::Elementwise>(primitive) ||
         std::holds_alternative<graph::Complex>(primitive) ||
         std::holds_alternative<graph::Part>(primitive);
}

bool can_make_non_finite(const graph::Step& step) {
  const std::optional<Operation> operation = arithmetic_of(step.primitive);
  return is_inexact(step.dtype) && operation && operation != Operation::Maximum &&
         operation != Operation::Minimum && operation != Operation::Bitcast;
}

std::optional<Tensor> Blamer::blame(const Value& value) {
  const auto known = std::ssize(suspects_);
  Memo memo;
  std::optional<Tensor> codes = derive(value, memo);
  if (!codes) return std::nullopt;
  const Tensor first_new = integer(kFirstCode - (known * kSuspectStride), codes->device());
  const std::vector<Tensor> found = evaluation::evaluate(
      std::vector{any(*codes > 0), any((*codes > 0) & (*codes <= first_new))}, sizes_);
  // Suspects keep their operands alive.
  if (evaluation::scalar_of(found[1], sizes_).bits == 0) {
    suspects_.erase(suspects_.begin() + known, suspects_.end());
  }
  return evaluation::scalar_of(found[0], sizes_).bits != 0 ? codes : std::nullopt;
}

std::optional<Tensor> Blamer::derive(const Value& value, Memo& memo) {
  if (value.computation == nullptr) return value.blame;
  const Computation& computation = *value.computation;
  if (const auto found = memo.find(&computation); found != memo.end()) return found->second;
  const graph::Step& step = *computation.step;
  const std::optional<Operation> operation = arithmetic_of(step.primitive);

  std::vector<Tensor> blames;
  std::vector<Tensor> nans;
  std::vector<Tensor> non_finite;
  for (const Value& operand : computation.operands) {
    const Tensor& x = operand.tensor;
    const std::optional<Tensor> blame = derive(operand, memo);
    const bool selects = !operation && !is_inexact(x.dtype());
    blames.push_back(selects ? x : blame.value_or(zeros_like(x, DType::Int64)));
    nans.push_back(is_inexact(x.dtype()) ? isnan(x) : zeros_like(x, DType::Bool));
    non_finite.push_back(is_inexact(x.dtype()) ? logical_not(isfinite(x)) : nans.back());
  }
  if (!operation) {
    return memo[&computation] = primitives::make(step.primitive, DType::Int64, step.shape, blames);
  }

  const Tensor& y = value.tensor;
  Tensor codes = inherited_blame(computation, std::move(blames));
  const bool is_exempt = computation.origin != nullptr && computation.origin->is_exempt;
  if (can_make_non_finite(step) && !is_exempt) {
    Tensor is_made = isnan(y) & logical_not(reaches(computation, std::move(nans)));
    // A logsumexp of nothing but -inf is the logarithm of a zero, yet only passes an infinity on.
    const bool is_excused = operation == Operation::Log && value.follows_non_finite &&
                            !computation.operands[0].is_result;
    if (blames_infinities_ && !is_excused) {
      is_made = is_made | (isinf(y) & logical_not(reaches(computation, std::move(non_finite))));
    }
    codes = where((codes == 0) & is_made, accuse(value), codes);
  }
  return memo[&computation] = where(isfinite(y), 0, codes);
}

Tensor Blamer::accuse(const Value& value) {
  const int64_t first = kFirstCode - (std::ssize(suspects_) * kSuspectStride);
  suspects_.push_back({*value.computation, value.tensor});
  return integer(first, value.tensor.device()) - positions_in(value.tensor, sizes_);
}

/// `log(-1.0) is nan`, or for many terms their number and range.
std::string Blamer::describe(const Suspect& suspect, const std::vector<int64_t>& element) const {
  const graph::Step& step = *suspect.computation.step;
  const auto along = [&](Tensor x, const std::vector<int>& whole_axes) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
      if (std::ranges::count(whole_axes, axis) == 0) x = evaluation::pick(x, axis, element[axis]);
    }
    return x;
  };
  const auto text_of = [&](const Tensor& x) {
    std::string text = number_text(evaluation::scalar_of(real(x), sizes_));
    if (!is_complex(x.dtype())) return text;
    const std::string second = number_text(evaluation::scalar_of(imag(x), sizes_));
    return message(text, second.starts_with('-') ? "" : "+", second, "j");
  };
  const Operation operation = arithmetic_of(step.primitive).value_or(Operation::Add);
  const std::string outcome = message(" is ", text_of(along(suspect.result, {})));
  if (std::holds_alternative<graph::Elementwise>(step.primitive)) {
    std::string operands;
    for (const Value& operand : suspect.computation.operands) {
      operands += message(operands.empty() ? "" : ", ", text_of(along(operand.tensor, {})));
    }
    const std::string_view name =
        operation == Operation::Cast ? to_string(step.dtype) : to_string(operation);
    return message(name, "(", operands, ")", outcome);
  }
  if (mixes_elements(step.primitive))
    return message("an element of ", to_string(step.primitive), outcome);
  if (is_complex(step.dtype)) return "a sum of complex numbers" + outcome;
  const auto* reduce = std::get_if<graph::Reduce>(&step.primitive);
  const auto* scan = std::get_if<graph::Scan>(&step.primitive);
  Tensor terms = suspect.computation.operands.back().tensor;
  if (reduce != nullptr) terms = along(terms, reduce->axes);
  if (scan != nullptr) terms = along(terms, {scan->axis});
  return message(reduce != nullptr ? "the " : "a partial ",
                 operation == Operation::Add ? "sum" : "product", " of ",
                 evaluation::count_of(terms.shape(), sizes_), " numbers from ",
                 text_of(extreme(Operation::Minimum, terms)), " to ",
                 text_of(extreme(Operation::Maximum, terms)), outcome);
}

std::string Blamer::explain(const Tensor& blame, const graph::Origin* origin) const {
  const auto number_of = [&](const Tensor& x) {
    return static_cast<int64_t>(evaluation::scalar_of(x, sizes_).bits);
  };
  const int64_t code = number_of(extreme(Operation::Maximum, blame));
  const Suspect& suspect = suspects_.at((kFirstCode - code) / kSuspectStride);
  const Computation& computation = suspect.computation;
  std::vector<int64_t> shape = evaluation::shape_of(suspect.result, sizes_);
  std::vector<int64_t> element = unravel((kFirstCode - code) % kSuspectStride, shape);
  const std::string equation = describe(suspect, element);
  // The user knows the shape of an op's result, and not those of the values inside it.
  if (is_same_call(computation.origin, origin)) {
    shape = evaluation::shape_of(blame, sizes_);
    const Tensor is_first = blame == integer(code, blame.device());
    element = unravel(number_of(extreme(Operation::Minimum,
                                        where(is_first, positions_in(blame, sizes_), kFirstCode))),
                      shape);
  }

  const Operation operation = arithmetic_of(computation.step->primitive).value_or(Operation::Add);
  std::string text =
      message(graph::operation_of(computation.origin, to_string(operation)), ": ", equation);
  if (!shape.empty()) {
    text += message(", in element ", tuple_text(element), " of ", tuple_text(shape));
  }
  const std::string place = graph::place_of(computation.origin);
  if (!place.empty()) text += message("\n  at ", place);
  const graph::SourceLine* line = place.empty() ? nullptr : computation.origin->line;
  constexpr int kMostCallers = 4;
  for (int k = 0; k < kMostCallers && line != nullptr && line->caller != nullptr; ++k) {
    line = line->caller;
    text += message("\n  called from ", line->file, ":", line->line);
  }
  return text + computation.context;
}

}  // namespace quorem::debugging
