#include "core/ir/interpreter/interpreter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>

#include "codegen/ir/block_layout.h"
#include "codegen/ir/overloaded.h"
#include "codegen/ir/reference.h"
#include "core/ir/complex.h"
#include "core/ir/lapack/drivers.h"
#include "core/ir/out_of_range.h"
#include "core/ir/sizes.h"
#include "quorem/errors.h"
#include "symbolic/process/interruption.h"

namespace quorem::interpreter {
namespace {

using codegen::Literal;
using codegen::Operation;
using Element = std::vector<int64_t>;

static_assert(std::endian::native == std::endian::little, "elements are the low bytes of a word");

/// Each element's bits, in row-major order.
struct Array {
  std::vector<int64_t> shape;
  std::vector<uint64_t> elements;
  /// Of a loop or a branch.
  std::vector<Array> results = {};

  size_t address(const Element& point) const {
    int64_t total = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) total = total * shape[axis] + point[axis];
    return total;
  }
  bool contains(const Element& point) const {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (point[axis] < 0 || point[axis] >= shape[axis]) return false;
    }
    return true;
  }
  uint64_t& at(const Element& point) { return elements.at(address(point)); }
  uint64_t at(const Element& point) const { return elements.at(address(point)); }

  /// Calls `visit` with an element that it may change, and that element's address.
  void for_each(const std::function<void(Element&, size_t)>& visit) const {
    Element point(shape.size());
    Element copy;
    for (size_t position = 0; position < elements.size(); ++position) {
      visit(copy = point, position);
      for (size_t axis = shape.size(); axis-- > 0;) {
        if (++point[axis] < shape[axis]) break;
        point[axis] = 0;
      }
    }
  }
};

float coefficient_float(codegen::Coefficient::Float type, uint32_t stored) {
  if (type == codegen::Coefficient::Float::E8M0) {
    return std::ldexp(0.5F, static_cast<int>(stored) - 127);
  }
  if (type == codegen::Coefficient::Float::E4M3) {
    const int bits = stored == 127 ? 0 : static_cast<int>(stored % 128);
    const int significand = bits < 8 ? bits : 8 + (bits % 8);
    return std::ldexp(0.5F * static_cast<float>(significand), std::max(bits / 8, 1) - 10);
  }
  return static_cast<float>(Literal{DType::Float16, stored}.to_double());
}

/// The number that `parts` make for one element of a block, which is given as a word for each byte.
uint32_t read_bits(const codegen::Layout& layout, const std::vector<codegen::Bits>& parts,
                   const uint64_t* block, int element) {
  uint32_t bits = 0;
  int width = 0;
  for (const codegen::Bits& part : parts) {
    const int first = layout.at(part.shift, element);
    const uint64_t* bytes = block + layout.at(part.byte, element);
    for (int bit = first; bit < first + part.count; ++bit) {
      const uint64_t shifted =
          part.table ? words_of(*part.table)[read_bits(layout, part.entry, block, element)] >> bit
                     : bytes[bit / 8] >> (bit % 8);
      bits |= static_cast<uint32_t>(shifted % 2) << width++;
    }
  }
  return bits;
}

float decode_element(const codegen::Layout& layout, const uint64_t* block, int element) {
  const auto integer = [&](const codegen::Field& field) {
    if (field.parts.empty()) return 1.0F;
    int bits = static_cast<int>(read_bits(layout, field.parts, block, element));
    if (!field.codebook.empty()) bits = field.codebook[bits];
    return static_cast<float>((bits ^ field.flipped_bits()) - field.zero);
  };
  const auto real = [&](const codegen::Coefficient& coefficient) {
    const uint32_t stored =
        read_bits(layout, coefficient.float_bits(element / layout.group), block, element);
    return coefficient_float(coefficient.type, stored) * coefficient.factor *
           (integer(coefficient.multiplier) + coefficient.bias);
  };
  const float scaled = real(layout.scale) * integer(layout.quant);
  return layout.offset ? scaled + real(*layout.offset) : scaled;
}

backends::BufferPointer to_buffer(const Array& array, DType dtype) {
  const size_t width = itemsize(dtype);
  std::vector<std::byte> bytes(array.elements.size() * width);
  for (size_t k = 0; k < array.elements.size(); ++k) {
    std::memcpy(&bytes[k * width], &array.elements[k], width);
  }
  backends::BufferPointer buffer = backends::cpu_device().allocate(bytes.size());
  if (!bytes.empty()) buffer->write(bytes);
  return buffer;
}

void read_elements(const backends::Buffer& buffer, DType dtype, Array& array) {
  const size_t width = itemsize(dtype);
  std::vector<std::byte> bytes(array.elements.size() * width);
  buffer.read(bytes);
  for (size_t k = 0; k < array.elements.size(); ++k) {
    std::memcpy(&array.elements[k], &bytes[k * width], width);
  }
}

/// Gives the elements of an Input, to an array that has its shape.
using InputReader = std::function<void(int number, DType dtype, Array& array)>;

std::vector<Array> outputs_of(const graph::Program& program, const InputReader& inputs,
                              std::span<const uint64_t> parameters);

/// Computes one step from the steps before it.
class StepInterpreter {
 public:
  StepInterpreter(const graph::Program& program, const std::vector<Array>& earlier,
                  const InputReader& inputs, std::span<const uint64_t> parameters)
      : program_(program),
        step_(program.steps[earlier.size()]),
        earlier_(earlier),
        inputs_(inputs),
        parameters_(parameters) {}

  Array run() && {
    result_ = zeros(step_.shape);
    std::visit(*this, step_.primitive);
    return std::move(result_);
  }

  void operator()(const graph::Input& input) {
    if (!result_.elements.empty()) inputs_(input.number, step_.dtype, result_);
  }

  void operator()(const graph::Constant& constant) { result_.elements = {constant.literal.bits}; }
  void operator()(const graph::Parameter& parameter) {
    result_.elements = {parameters_[parameter.slot]};
  }
  void operator()(const graph::Iota& iota) {
    std::iota(result_.elements.begin(), result_.elements.end(),
              static_cast<uint64_t>(value_of(iota.start)));
  }
  void operator()(const graph::Contiguous& /*contiguous*/) { result_ = operand(0); }

  void operator()(const graph::Decode& decode) {
    const codegen::Layout& layout = codegen::layout_of(decode.format);
    for (size_t k = 0; k < result_.elements.size(); ++k) {
      const uint64_t* block = &operand(0).elements[k / layout.size * layout.bytes];
      result_.elements[k] =
          std::bit_cast<uint32_t>(decode_element(layout, block, static_cast<int>(k % layout.size)));
    }
  }

  void operator()(const graph::Move& move) {
    const Array& source = operand(0);
    if (std::holds_alternative<symbolic::Reshape>(move.movement)) {
      result_.elements = source.elements;
      return;
    }
    result_.for_each([&](Element& point, size_t position) {
      move_to_source(move.movement, source.shape, point);
      result_.elements[position] = source.contains(point) ? source.at(point) : operand(1).at({});
    });
  }

  void operator()(const graph::Elementwise& elementwise) {
    std::vector<Literal> operands;
    operands.reserve(step_.operands.size());
    for (const int source : step_.operands) operands.push_back({program_.steps[source].dtype});
    for (size_t position = 0; position < result_.elements.size(); ++position) {
      for (size_t k = 0; k < operands.size(); ++k) operands[k].bits = operand(k).elements[position];
      result_.elements[position] =
          codegen::reference_result(elementwise.operation, step_.dtype, operands).bits;
    }
  }

  void operator()(const graph::Reduce& reduce) {
    const DType dtype = step_.dtype;
    const bool adds = reduce.operation == Operation::Add;
    const bool rounds = is_floating(dtype) && (adds || reduce.operation == Operation::Multiply);
    std::ranges::fill(result_.elements, identity(reduce.operation, dtype).bits);
    std::vector<long double> totals(rounds ? result_.elements.size() : 0, adds ? 0 : 1);
    operand(0).for_each([&](Element& point, size_t position) {
      for (const int axis : reduce.axes) point[axis] = 0;
      const Literal element = {dtype, operand(0).elements[position]};
      if (rounds) {
        long double& total = totals[result_.address(point)];
        total = adds ? total + element.to_double() : total * element.to_double();
      } else {
        result_.at(point) = combine(reduce.operation, result_.at(point), element.bits);
      }
    });
    for (size_t k = 0; k < totals.size(); ++k) {
      result_.elements[k] = Literal::from_double(dtype, static_cast<double>(totals[k])).bits;
    }
  }

  void operator()(const graph::Gather& gather) {
    result_.for_each([&](Element& point, size_t position) {
      point[gather.axis] = index_at(position, gather.axis, gather.checked);
      result_.elements[position] = operand(0).at(point);
    });
  }

  void operator()(const graph::Scatter& scatter) {
    result_ = operand(0);
    const Array& values = operand(2);
    values.for_each([&](Element& point, size_t position) {
      point[scatter.axis] = index_at(position, scatter.axis, scatter.checked);
      const uint64_t value = values.elements[position];
      result_.at(point) = scatter.adds ? combine(Operation::Add, result_.at(point), value) : value;
    });
  }

  void operator()(const graph::Scan& scan) {
    const DType dtype = step_.dtype;
    const bool rounds = is_floating(dtype) && scan.operation == Operation::Add;
    result_ = operand(0);
    std::vector<long double> sums(result_.elements.size());
    result_.for_each([&](Element& point, size_t position) {
      uint64_t& element = result_.elements[position];
      if (rounds) sums[position] = Literal{dtype, element}.to_double();
      if (point[scan.axis]-- == 0) return;
      if (rounds) {
        sums[position] += sums[result_.address(point)];
        element = Literal::from_double(dtype, static_cast<double>(sums[position])).bits;
      } else {
        element = combine(scan.operation, result_.at(point), element);
      }
    });
  }

  void operator()(const graph::Argsort& sort) {
    std::vector<uint64_t> keys(result_.shape[sort.axis]);
    std::vector<uint64_t> order(keys.size());
    result_.for_each([&](Element& point, size_t /*position*/) {
      int64_t& along = point[sort.axis];
      if (along != 0) return;
      for (; along < std::ssize(keys); ++along) keys[along] = operand(0).at(point);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [&](uint64_t place) { return keys[place]; });
      for (along = 0; along < std::ssize(keys); ++along) result_.at(point) = order[along];
    });
  }

  void operator()(const graph::Sort& sort) {
    const DType dtype = step_.dtype;
    const auto precedes = [dtype](uint64_t left, uint64_t right) {
      const Literal first{dtype, left};
      const Literal second{dtype, right};
      if (is_unsigned_integer(dtype)) return left < right;
      if (!is_floating(dtype)) return first.to_integer() < second.to_integer();
      return !std::isnan(first.to_double()) && !(first.to_double() >= second.to_double());
    };
    std::vector<uint64_t> line(result_.shape[sort.axis]);
    result_.for_each([&](Element& point, size_t /*position*/) {
      int64_t& along = point[sort.axis];
      if (along != 0) return;
      for (; along < std::ssize(line); ++along) line[along] = operand(0).at(point);
      std::ranges::stable_sort(line, precedes);
      for (along = 0; along < std::ssize(line); ++along) result_.at(point) = line[along];
    });
  }

  void operator()(const graph::Concat& concat) {
    int64_t start = 0;
    for (const int number : step_.operands) {
      const Array& part = earlier_[number];
      part.for_each([&](Element& point, size_t position) {
        point[concat.axis] += start;
        result_.at(point) = part.elements[position];
      });
      start += part.shape[concat.axis];
    }
  }

  void operator()(const graph::Update& update) {
    result_ = operand(0);
    operand(1).for_each([&](Element& point, size_t position) {
      for (size_t axis = 0; axis < point.size(); ++axis) {
        point[axis] = value_of(update.starts[axis]) + update.steps[axis] * point[axis];
      }
      result_.at(point) = operand(1).elements[position];
    });
  }

  void operator()(const graph::Stack& stack) {
    result_.for_each([&](Element& point, size_t position) {
      size_t number = 0;
      for (const int axis : stack.axes) {
        number = (number * result_.shape[axis]) + std::exchange(point[axis], 0);
      }
      result_.elements[position] = operand(number).at(point);
    });
  }

  void operator()(const graph::LibraryCall& call) {
    std::vector<backends::BufferPointer> buffers;
    std::vector<lapack::Array> arrays;
    for (size_t k = 0; k <= step_.operands.size(); ++k) {
      const Array& array = k < step_.operands.size() ? operand(k) : result_;
      buffers.push_back(to_buffer(array, step_.dtype));
      arrays.push_back({buffers.back()->host_data(), array.shape});
    }
    lapack::run(call.routine, step_.dtype, std::move(arrays));
    read_elements(*buffers.back(), step_.dtype, result_);
  }

  /// The primitives of complex numbers.
  void operator()(const auto& /*other*/) { throw std::logic_error("a step was not lowered"); }
  void operator()(const graph::StopGradient& /*stop*/) { result_ = operand(0); }
  void operator()(const graph::Result& result) { result_ = operand(0).results[result.number]; }

  void operator()(const graph::Control& control) {
    std::vector<Array>& results = result_.results;
    for (int k = 0; k < control.carries; ++k) results.push_back(operand(k));
    if (control.kind == graph::Control::Kind::Cond) {
      results = call(control, operand(0).elements[0] != 0 ? 0 : 1, 0);
    } else if (control.kind == graph::Control::Kind::While) {
      while (results[0].elements[0] != 0) results = call(control, 0, 0);
    } else {
      scan(control);
    }
  }

 private:
  Array zeros(const graph::Shape& shape) const {
    Array array;
    for (const graph::Index& size : shape) array.shape.push_back(value_of(size));
    array.elements.resize(
        std::reduce(array.shape.begin(), array.shape.end(), int64_t{1}, std::multiplies()));
    return array;
  }

  /// Runs a body on the carries so far, and on one row of the sliced operands.
  std::vector<Array> call(const graph::Control& control, size_t body, int64_t row) const {
    process::check_interruption();
    std::vector<uint64_t> sizes;
    for (const graph::Index& size : control.bodies[body]->sizes) sizes.push_back(value_of(size));
    const auto read = [&](int number, DType /*dtype*/, Array& array) {
      const Array& source = number < control.carries ? result_.results[number] : operand(number);
      const bool is_sliced = number >= control.carries && number < control.carries + control.sliced;
      const auto count = std::ssize(array.elements);
      std::copy_n(source.elements.begin() + (is_sliced ? row * count : 0), count,
                  array.elements.begin());
    };
    return outputs_of(*control.bodies[body], read, sizes);
  }

  void scan(const graph::Control& control) {
    std::vector<Array>& results = result_.results;
    const auto count = static_cast<int>(control.bodies[0]->outputs.size());
    for (int k = control.carries; k < count; ++k)
      results.push_back(zeros(result_shape(control, k)));
    const int64_t length = value_of(control.length);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t row = control.reverse ? length - 1 - step : step;
      const std::vector<Array> outputs = call(control, 0, row);
      for (int k = 0; k < count; ++k) {
        const int64_t start = k < control.carries ? 0 : row * std::ssize(outputs[k].elements);
        std::ranges::copy(outputs[k].elements, results[k].elements.begin() + start);
      }
    }
  }

  const Array& operand(size_t position) const { return earlier_[step_.operands.at(position)]; }
  int64_t value_of(const graph::Index& size) const {
    return graph::evaluate(size, {program_.sizes, parameters_});
  }

  uint64_t combine(Operation operation, uint64_t left, uint64_t right) const {
    const std::array pair = {Literal{step_.dtype, left}, Literal{step_.dtype, right}};
    return codegen::reference_result(operation, step_.dtype, pair).bits;
  }

  /// An element of the second operand, as a place on an axis of the first.
  int64_t index_at(size_t position, int axis, bool checked) const {
    const int64_t size = operand(0).shape[axis];
    const auto index = static_cast<int64_t>(operand(1).elements[position]);
    if (size == 0 || (checked && (index < -size || index >= size))) {
      throw graph::out_of_range(index, axis, size, step_.provenance.origin);
    }
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size - 1);
  }

  Element source_element(const symbolic::Reindex& reindex, const Element& point) const {
    std::vector<graph::Index> variables = reindex.coordinates;
    variables.insert(variables.end(), program_.sizes.begin(), program_.sizes.end());
    std::vector<uint64_t> values(point.begin(), point.end());
    values.insert(values.end(), parameters_.begin(), parameters_.end());
    const auto at = [&](const graph::Index& index) {
      return graph::evaluate(index, {variables, values});
    };
    const bool is_valid =
        std::ranges::all_of(reindex.source.valid.conditions(),
                            [&](const graph::Index& index) { return at(index) >= 0; });
    Element source;
    for (const graph::Index& index : reindex.source.coordinates)
      source.push_back(is_valid ? at(index) : -1);
    return source;
  }

  /// Padding moves to an element outside the source.
  void move_to_source(const symbolic::Movement& movement, const std::vector<int64_t>& source,
                      Element& point) const {
    const size_t rank = source.size();
    std::visit(
        Overloaded{
            [](const symbolic::Reshape&) {},
            [&](const symbolic::Permute& permute) {
              const Element output = point;
              for (size_t k = 0; k < rank; ++k) point[permute.axes[k]] = output[k];
            },
            [&](const symbolic::Shrink& shrink) {
              for (size_t k = 0; k < rank; ++k) point[k] += value_of(shrink.ranges[k].first);
            },
            [&](const symbolic::Pad& pad) {
              for (size_t k = 0; k < rank; ++k) point[k] -= value_of(pad.widths[k].first);
            },
            [&](const symbolic::Expand&) {
              for (size_t k = 0; k < rank; ++k) point[k] = source[k] == 1 ? 0 : point[k];
            },
            [&](const symbolic::Flip& flip) {
              for (const int axis : flip.axes) point[axis] = source[axis] - 1 - point[axis];
            },
            [&](const symbolic::Window& window) {
              int64_t& along = point[window.axis];
              along = window.step * along + window.dilation * point.back();
              point.pop_back();
            },
            [&](const symbolic::Reindex& reindex) { point = source_element(reindex, point); },
        },
        movement);
  }

  const graph::Program& program_;
  const graph::Step& step_;
  const std::vector<Array>& earlier_;
  const InputReader& inputs_;
  std::span<const uint64_t> parameters_;
  Array result_;
};

std::vector<Array> outputs_of(const graph::Program& program, const InputReader& inputs,
                              std::span<const uint64_t> parameters) {
  std::vector<Array> arrays;
  while (arrays.size() < program.steps.size()) {
    arrays.push_back(StepInterpreter(program, arrays, inputs, parameters).run());
  }
  std::vector<Array> outputs;
  outputs.reserve(program.outputs.size());
  for (const int output : program.outputs) outputs.push_back(arrays[output]);
  return outputs;
}

}  // namespace

std::vector<backends::BufferPointer> run(const graph::Program& program,
                                         std::span<const backends::BufferPointer> inputs,
                                         std::span<const uint64_t> parameters) {
  const graph::Program real = graph::lowered(program);
  const auto read = [&](int number, DType dtype, Array& array) {
    read_elements(*inputs[number], dtype, array);
  };
  std::vector<backends::BufferPointer> outputs;
  for (const Array& array : outputs_of(real, read, parameters)) {
    outputs.push_back(to_buffer(array, real.steps[real.outputs[outputs.size()]].dtype));
  }
  return outputs;
}

}  // namespace quorem::interpreter
