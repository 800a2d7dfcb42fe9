#include <algorithm>
#include <functional>
#include <stdexcept>
#include <utility>

#include "core/ir/complex.h"
#include "core/ir/fourier.h"
#include "core/ir/program.h"
#include "core/ir/routines.h"
#include "core/ir/sizes.h"
#include "quorem/errors.h"

namespace quorem::graph {
namespace {

using codegen::Operation;

/// Checks one step against its primitive's contract.
class StepValidator {
 public:
  StepValidator(const Program& program, int number)
      : program_(program), step_(program.steps[number]), number_(number) {}

  void run() const {
    for (const int operand : step_.operands) {
      require(operand >= 0 && operand < number_, "an operand is not an earlier step");
      require(std::holds_alternative<Control>(program_.steps[operand].primitive) ==
                  std::holds_alternative<Result>(step_.primitive),
              "only a result takes a loop or a branch");
    }
    for (const Index& size : step_.shape) {
      require(provably_at_most(0, size), "a size may be negative");
      for (const Index& variable : symbolic::variables(size)) {
        require(std::ranges::count(program_.sizes, variable) == 1, "a size is not declared");
      }
    }
    std::visit(*this, step_.primitive);
  }

  void operator()(const Input& input) const {
    if (!is_empty(step_.shape)) require_operands(0);
    require(input.number >= 0, "the input has no number");
  }

  void operator()(const Constant& constant) const {
    require_operands(0);
    require(step_.shape.empty(), "a constant has axes");
    require(constant.literal.dtype == step_.dtype, "the literal has another dtype");
    require(!is_complex(step_.dtype), "a constant is complex");
  }

  void operator()(const Parameter& parameter) const {
    require_operands(0);
    require(step_.shape.empty(), "a parameter has axes");
    require(parameter.slot >= std::ssize(program_.sizes), "the slot belongs to a size");
  }

  void operator()(const Iota& /*iota*/) const {
    require_operands(0);
    require(step_.dtype == DType::Int64 && rank() == 1, "an iota is int64 with one axis");
  }

  void operator()(const Move& move) const {
    const bool pads = symbolic::pads(move.movement);
    require_operands(pads ? 2 : 1);
    require_dtype_of_operands();
    require(!pads || operand(1).shape.empty(), "the padding has axes");
    try {
      require_shape(symbolic::moved_shape(move.movement, operand(0).shape));
    } catch (const ShapeError& error) {
      require(false, error.what());
    }
  }

  void operator()(const Elementwise& elementwise) const {
    const Operation operation = elementwise.operation;
    const int count = arity(operation);
    require_operands(count);
    const DType dtype = operand(count - 1).dtype;
    require(is_complex(dtype) ? takes_complex(operation) && is_complex(step_.dtype)
                              : accepts(operation, dtype),
            "the operation does not take this dtype");
    for (int k = 0; k < count; ++k) {
      require_shape(operand(k).shape);
      const bool is_condition = operation == Operation::Where && k == 0;
      require(operand(k).dtype == (is_condition ? DType::Bool : dtype), "operands' dtypes differ");
    }
    if (operation == Operation::Bitcast) {
      require(step_.dtype != DType::Bool && itemsize(step_.dtype) == itemsize(dtype),
              "a bitcast changes the size, or gives bool");
    } else if (operation != Operation::Cast) {
      require(step_.dtype == (is_comparison(operation) ? DType::Bool : dtype), "wrong dtype");
    }
  }

  void operator()(const Reduce& reduce) const {
    require_operands(1);
    require_dtype_of_operands();
    require_real_or_sum(reduce.operation);
    if (reduce.operation == Operation::Add || reduce.operation == Operation::Multiply) {
      require_accumulator();
    } else {
      require(reduce.operation == Operation::Maximum || reduce.operation == Operation::Minimum,
              "the operation is not a reduction");
    }
    require(std::ranges::adjacent_find(reduce.axes, std::greater_equal()) == reduce.axes.end(),
            "the axes are not sorted");
    Shape shape = operand(0).shape;
    for (const int axis : reduce.axes) size_at(shape, axis) = 1;
    require_shape(shape);
  }

  void operator()(const Gather& gather) const {
    require_operands(2);
    require(operand(0).dtype == step_.dtype && operand(1).dtype == DType::Int64, "wrong dtype");
    require(!is_empty(operand(0).shape), "the source has no cells");
    require_shape(operand(1).shape);
    require_shape_off_axis(operand(0).shape, gather.axis);
  }

  void operator()(const Scatter& scatter) const {
    require_operands(3);
    require(operand(0).dtype == step_.dtype && operand(1).dtype == DType::Int64 &&
                operand(2).dtype == step_.dtype,
            "wrong dtype");
    require(!scatter.adds || itemsize(step_.dtype) >= 4, "this dtype does not accumulate");
    require(!is_empty(operand(1).shape), "the indices have no cells");
    require(provably_equal(operand(1).shape, operand(2).shape), "indices and values differ");
    require_shape(operand(0).shape);
    require_shape_off_axis(operand(1).shape, scatter.axis);
  }

  void operator()(const Scan& scan) const {
    require_operands(1);
    require_dtype_of_operands();
    require(scan.operation == Operation::Add || scan.operation == Operation::Multiply ||
                scan.operation == Operation::Maximum || scan.operation == Operation::Minimum,
            "the operation is not a scan's");
    require_real_or_sum(scan.operation);
    require_accumulator();
    require_shape(operand(0).shape);
    require_axis(scan.axis);
  }

  void operator()(const Argsort& sort) const {
    require_operands(1);
    require(is_unsigned_integer(operand(0).dtype) && step_.dtype == DType::Int64, "wrong dtype");
    require_shape(operand(0).shape);
    require_axis(sort.axis);
  }

  void operator()(const Sort& sort) const {
    require_operands(1);
    require_dtype_of_operands();
    require(codegen::is_integer_or_float(step_.dtype), "wrong dtype");
    require_shape(operand(0).shape);
    require_axis(sort.axis);
  }

  void operator()(const Concat& concat) const {
    require(!step_.operands.empty(), "there are no operands");
    require_dtype_of_operands();
    Index total = 0;
    for (const int part : step_.operands) {
      require_shape_off_axis(program_.steps[part].shape, concat.axis);
      total = total + program_.steps[part].shape[concat.axis];
    }
    require(provably_equal(total, step_.shape[concat.axis]), "the parts do not fill the axis");
  }

  void operator()(const Update& update) const {
    require_operands(2);
    require_dtype_of_operands();
    require_shape(operand(0).shape);
    const Shape& values = operand(1).shape;
    require(
        values.size() == rank() && update.starts.size() == rank() && update.steps.size() == rank(),
        "ranks differ");
    for (size_t axis = 0; axis < rank(); ++axis) {
      const Index last = update.starts[axis] + (values[axis] - 1) * update.steps[axis];
      require(update.steps[axis] > 0, "a step is not positive");
      require(
          provably_at_most(0, update.starts[axis]) && provably_at_most(last + 1, step_.shape[axis]),
          "the values may fall outside the base");
    }
  }

  void operator()(const Contiguous& /*contiguous*/) const {
    require_operands(1);
    require_dtype_of_operands();
    require_shape(operand(0).shape);
  }

  void operator()(const Decode& decode) const {
    require_operands(1);
    require(operand(0).dtype == DType::UInt8 && step_.dtype == DType::Float32, "wrong dtype");
    require_shape_off_axis(operand(0).shape, static_cast<int>(rank()) - 1);
    const Index blocks = floor_divide(step_.shape.back(), block_size(decode.format));
    require(step_.shape.back() == blocks * block_size(decode.format) &&
                operand(0).shape.back() == blocks * block_bytes(decode.format),
            "the rows are not whole blocks");
  }

  void operator()(const Control& control) const {
    const bool is_cond = control.kind == Control::Kind::Cond;
    require(std::ssize(control.bodies) == (is_cond ? 2 : 1), "wrong number of bodies");
    require(control.carries + control.sliced <= std::ssize(step_.operands), "too few operands");
    if (control.kind == Control::Kind::Scan) {
      require(provably_at_most(0, control.length), "the length may be negative");
    } else {
      require(
          !step_.operands.empty() && operand(0).dtype == DType::Bool && operand(0).shape.empty(),
          "the condition is not one bool");
      require(control.sliced == 0 && (control.carries == 0) == is_cond, "wrong carries");
    }
    for (const auto& body : control.bodies) {
      validate(*body);
      for (const Index& size : body->sizes) {
        require(std::ranges::count(program_.sizes, size) == 1, "a body's size is not declared");
      }
      for (const Step& step : body->steps) require_bound(control, step);
      require_results(control, *body);
    }
  }

  void operator()(const Result& result) const {
    require_operands(1);
    const auto& control = std::get<Control>(operand(0).primitive);
    const Program& body = *control.bodies.at(0);
    require(result.number >= 0 && result.number < std::ssize(body.outputs), "no such result");
    require(step_.dtype == body.steps[body.outputs[result.number]].dtype, "wrong dtype");
    require_shape(result_shape(control, result.number));
  }

  void operator()(const StopGradient& /*stop*/) const { (*this)(Contiguous{}); }

  void operator()(const Complex& /*complex*/) const {
    require_operands(2);
    for (int k = 0; k < 2; ++k) {
      require(is_complex(step_.dtype) && operand(k).dtype == real_dtype(step_.dtype),
              "wrong dtype");
      require_shape(operand(k).shape);
    }
  }

  void operator()(const Part& /*part*/) const {
    require_operands(1);
    require(is_complex(operand(0).dtype) && step_.dtype == real_dtype(operand(0).dtype),
            "wrong dtype");
    require_shape(operand(0).shape);
  }

  void operator()(const Fourier& fourier) const {
    require_operands(2);
    require(is_complex(step_.dtype) && operand(0).dtype == step_.dtype &&
                operand(1).dtype == real_dtype(step_.dtype),
            "wrong dtype");
    require_shape(operand(0).shape);
    require_axis(fourier.axis);
    require(is_smooth(fourier.length) && step_.shape[fourier.axis] == fourier.length,
            "wrong length");
    require(operand(1).shape == Shape{count_twiddle_factors(fourier.length)},
            "wrong twiddle factors");
  }

  void operator()(const Stack& stack) const {
    require_dtype_of_operands();
    Shape shape = step_.shape;
    Index count = 1;
    for (const int axis : stack.axes) count = count * std::exchange(size_at(shape, axis), 1);
    require(count == std::ssize(step_.operands), "the operands do not fill the axes");
    for (const int part : step_.operands) {
      require(provably_equal(program_.steps[part].shape, shape), "wrong shape");
    }
  }

  void operator()(const LibraryCall& call) const {
    require_dtype_of_operands();
    require(codegen::is_native_float(real_dtype(step_.dtype)), "wrong dtype");
    std::vector<Shape> shapes;
    shapes.reserve(step_.operands.size());
    for (const int matrix : step_.operands) shapes.push_back(program_.steps[matrix].shape);
    require(!step_.shape.empty(), "the result has no axes");
    require_shape(result_shape(call.routine, shapes));
  }

 private:
  /// Checks that a step of a body takes only what the operands give.
  void require_bound(const Control& control, const Step& step) const {
    require(!std::holds_alternative<Parameter>(step.primitive), "a body has a parameter");
    const auto* input = std::get_if<Input>(&step.primitive);
    if (input == nullptr) return;
    require(input->number < std::ssize(step_.operands), "a body's input has no operand");
    Shape shape = step.shape;
    if (input->number >= control.carries && input->number < control.carries + control.sliced) {
      shape.insert(shape.begin(), control.length);
    }
    const Step& given = operand(input->number);
    require(given.dtype == step.dtype && provably_equal(given.shape, shape),
            "a body's input differs from its operand");
  }

  void require_results(const Control& control, const Program& body) const {
    const Program& first = *control.bodies.front();
    const auto count = std::ssize(body.outputs);
    require(control.kind == Control::Kind::While
                ? count == control.carries
                : count >= control.carries && count == std::ssize(first.outputs),
            "wrong number of results");
    for (int k = 0; k < count; ++k) {
      const Step& wanted = k < control.carries ? operand(k) : first.steps[first.outputs[k]];
      const Step& output = body.steps[body.outputs[k]];
      require(output.dtype == wanted.dtype && provably_equal(output.shape, wanted.shape),
              "a carry changes, or the branches differ");
    }
  }

  size_t rank() const { return step_.shape.size(); }
  const Step& operand(int position) const { return program_.steps[step_.operands[position]]; }

  void require(bool holds, const char* fault) const {
    if (!holds) throw std::logic_error("step %" + std::to_string(number_) + ": " + fault);
  }
  void require_operands(int count) const {
    require(std::ssize(step_.operands) == count, "wrong number of operands");
  }
  void require_dtype_of_operands() const {
    for (const int source : step_.operands) {
      require(program_.steps[source].dtype == step_.dtype, "an operand has another dtype");
    }
  }
  void require_accumulator() const {
    require(step_.dtype != DType::Bool && !codegen::is_half(step_.dtype),
            "this dtype does not accumulate");
  }
  void require_real_or_sum(Operation operation) const {
    require(!is_complex(step_.dtype) || operation == Operation::Add,
            "complex numbers are only added along an axis");
  }
  void require_axis(int axis) const {
    require(axis >= 0 && axis < std::ssize(step_.shape), "there is no such axis");
  }
  void require_shape(const Shape& shape) const {
    require(provably_equal(shape, step_.shape), "wrong shape");
  }
  void require_shape_off_axis(Shape shape, int axis) const {
    require(shape.size() == rank(), "ranks differ");
    Index& size = size_at(shape, axis);
    size = step_.shape[axis];
    require_shape(shape);
  }
  Index& size_at(Shape& shape, int axis) const {
    require(axis >= 0 && axis < std::ssize(shape), "there is no such axis");
    return shape[axis];
  }

  const Program& program_;
  const Step& step_;
  int number_;
};

}  // namespace

void validate(const Program& program) {
  const auto count = static_cast<int>(program.steps.size());
  std::vector<bool> needed(count);
  for (const int output : program.outputs) {
    if (output < 0 || output >= count) throw std::logic_error("an output is not a step");
    needed[output] = true;
  }
  for (int number = count - 1; number >= 0; --number) {
    StepValidator(program, number).run();
    if (!needed[number]) {
      throw std::logic_error("step %" + std::to_string(number) + ": no output needs it");
    }
    for (const int operand : program.steps[number].operands) needed[operand] = true;
  }
}

}  // namespace quorem::graph
