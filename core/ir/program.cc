#include "core/ir/program.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "codegen/ir/overloaded.h"
#include "core/ir/routines.h"

namespace quorem::graph {
namespace {

size_t mix(size_t seed, size_t value) {
  const size_t product = (seed ^ value) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 29);
}

size_t hash_of(const Index& index) {
  return index.is_constant() ? static_cast<size_t>(index.offset()) : index.hash();
}
size_t hash_of(int value) { return static_cast<size_t>(value); }
size_t hash_of(const std::pair<Index, Index>& pair) {
  return mix(hash_of(pair.first) + 1, hash_of(pair.second));
}
template <class T>
size_t hash_of(const std::vector<T>& values) {
  size_t seed = values.size();
  for (const T& value : values) seed = mix(seed + 1, hash_of(value));
  return seed;
}

// What the step's shape already shows is left out.
size_t hash_of(const symbolic::Movement& movement) {
  return mix(movement.index() + 1,
             std::visit(Overloaded{
                            [](const symbolic::Permute& move) { return hash_of(move.axes); },
                            [](const symbolic::Flip& move) { return hash_of(move.axes); },
                            [](const symbolic::Shrink& move) { return hash_of(move.ranges); },
                            [](const symbolic::Pad& move) { return hash_of(move.widths); },
                            [](const auto&) { return size_t{0}; },
                        },
                        movement));
}

size_t hash_of(const Primitive& primitive) {
  return std::visit(
      Overloaded{
          [](const Input& input) { return hash_of(input.number); },
          [](const Constant& constant) -> size_t { return constant.literal.bits; },
          [](const Parameter& parameter) { return hash_of(parameter.slot); },
          [](const Iota& iota) { return hash_of(iota.start); },
          [](const Move& move) { return hash_of(move.movement); },
          [](const Elementwise& elementwise) { return static_cast<size_t>(elementwise.operation); },
          [](const Reduce& reduce) { return static_cast<size_t>(reduce.operation); },
          [](const Update& update) { return hash_of(update.starts); },
          [](const Control& control) {
            size_t seed = hash_of(control.length);
            for (const auto& body : control.bodies) seed = mix(seed, hash(*body));
            return seed;
          },
          [](const Result& result) { return hash_of(result.number); },
          [](const auto&) { return size_t{0}; },
      },
      primitive);
}

template <class T, class Print>
std::string join(const std::vector<T>& values, Print print) {
  std::string text;
  for (const T& value : values) text += (text.empty() ? "" : ", ") + print(value);
  return text;
}

template <class T>
std::string as_tuple(const std::vector<T>& values) {
  return symbolic::to_string(Shape(values.begin(), values.end()));
}

std::string describe(int axis, bool checked) {
  return "(axis=" + std::to_string(axis) + (checked ? ")" : ", unchecked)");
}

std::string describe(const Control& control) {
  if (control.kind == Control::Kind::Cond) return "cond";
  const std::string carries = "carries=" + std::to_string(control.carries);
  if (control.kind == Control::Kind::While) return "while(" + carries + ")";
  return "loop(" + carries + ", sliced=" + std::to_string(control.sliced) +
         ", length=" + to_string(control.length) + (control.reverse ? ", reverse)" : ")");
}

std::string name_of(int step) { return "%" + std::to_string(step); }

}  // namespace

bool Control::operator==(const Control& other) const {
  return kind == other.kind && carries == other.carries && sliced == other.sliced &&
         length == other.length && reverse == other.reverse &&
         std::ranges::equal(bodies, other.bodies,
                            [](const auto& a, const auto& b) { return a == b || *a == *b; });
}

size_t hash(const Step& step) {
  const size_t kind = (step.primitive.index() << 8) + static_cast<size_t>(step.dtype);
  return mix(mix(mix(mix(1, kind), hash_of(step.primitive)), hash_of(step.shape)),
             hash_of(step.operands));
}

size_t hash(const Program& program) {
  size_t seed = hash_of(program.outputs);
  for (const Step& step : program.steps) seed = mix(seed, hash(step));
  return seed;
}

std::string to_string(const Primitive& primitive) {
  using std::string;
  return std::visit(
      Overloaded{
          [](const Input& input) {
            return "input " + std::to_string(input.number) + (input.donated ? " donated" : "") +
                   (input.frozen ? " frozen" : "");
          },
          [](const Constant& constant) { return "constant " + to_string(constant.literal); },
          [](const Parameter& parameter) { return "parameter " + std::to_string(parameter.slot); },
          [](const Iota& iota) { return "iota from " + to_string(iota.start); },
          [](const Move& move) { return symbolic::to_string(move.movement); },
          [](const Elementwise& elementwise) { return string(to_string(elementwise.operation)); },
          [](const Reduce& reduce) {
            return "reduce(" + string(to_string(reduce.operation)) +
                   ", axes=" + as_tuple(reduce.axes) + ")";
          },
          [](const Gather& gather) { return "gather" + describe(gather.axis, gather.checked); },
          [](const Scatter& scatter) {
            return (scatter.adds ? "scatter_add" : "scatter") +
                   describe(scatter.axis, scatter.checked);
          },
          [](const Scan& scan) {
            return "scan(" + string(to_string(scan.operation)) +
                   ", axis=" + std::to_string(scan.axis) + ")";
          },
          [](const Argsort& sort) { return "argsort(axis=" + std::to_string(sort.axis) + ")"; },
          [](const Sort& sort) { return "sort(axis=" + std::to_string(sort.axis) + ")"; },
          [](const Concat& concat) { return "concat(axis=" + std::to_string(concat.axis) + ")"; },
          [](const Update& update) {
            return "update(starts=" + as_tuple(update.starts) +
                   ", steps=" + as_tuple(update.steps) + ")";
          },
          [](const Contiguous&) { return string("contiguous"); },
          [](const Decode& decode) { return "decode(" + string(to_string(decode.format)) + ")"; },
          [](const Control& control) { return describe(control); },
          [](const Result& result) { return "result " + std::to_string(result.number) + " of"; },
          [](const StopGradient&) { return string("stop_gradient"); },
          [](const Complex&) { return string("complex"); },
          [](const Part& part) { return string(part.is_imaginary ? "imag" : "real"); },
          [](const Fourier& fourier) {
            return (fourier.inverse ? "ifft" : "fft") + describe(fourier.axis, true);
          },
          [](const Stack& stack) { return "stack(axes=" + as_tuple(stack.axes) + ")"; },
          [](const LibraryCall& call) { return string(to_string(call.routine)); },
      },
      primitive);
}

std::string to_string(const Program& program) {
  std::string text;
  for (const Index& size : program.sizes) {
    text += "size " + size.name() + " from " + to_string(size.lower()) + " to " +
            to_string(size.upper()) + "\n";
  }
  int number = 0;
  for (const Step& step : program.steps) {
    text += name_of(number++) + ": " + std::string(to_string(step.dtype)) +
            symbolic::to_string(step.shape) + " = " + to_string(step.primitive);
    if (!step.operands.empty()) text += " " + join(step.operands, name_of);
    text += "\n";
    const auto* control = std::get_if<Control>(&step.primitive);
    for (size_t k = 0; control != nullptr && k < control->bodies.size(); ++k) {
      const std::vector<std::string> lines =
          absl::StrSplit(to_string(*control->bodies[k]), '\n', absl::SkipEmpty());
      for (const std::string& line : lines) text += "  " + line + "\n";
    }
  }
  return text + "return " + join(program.outputs, name_of) + "\n";
}

std::optional<int> checked_axis(const Primitive& primitive) {
  const auto* gather = std::get_if<Gather>(&primitive);
  if (gather != nullptr && gather->checked) return gather->axis;
  const auto* scatter = std::get_if<Scatter>(&primitive);
  return scatter != nullptr && scatter->checked ? std::optional(scatter->axis) : std::nullopt;
}

bool may_fail(const Primitive& primitive) {
  const auto* control = std::get_if<Control>(&primitive);
  if (control == nullptr) return checked_axis(primitive).has_value();
  return std::ranges::any_of(control->bodies, [](const auto& body) {
    return std::ranges::any_of(body->steps, may_fail, &Step::primitive);
  });
}

// A library call counts, since the host makes it between kernels as it takes a branch.
bool has_control_flow(const Program& program) {
  return std::ranges::any_of(program.steps, [](const Step& step) {
    return std::holds_alternative<Control>(step.primitive) ||
           std::holds_alternative<LibraryCall>(step.primitive);
  });
}

bool any_step(const Program& program, bool (*test)(const Step&)) {
  return std::ranges::any_of(program.steps, [&](const Step& step) {
    const auto* control = std::get_if<Control>(&step.primitive);
    const auto has_one = [&](const auto& body) { return any_step(*body, test); };
    return test(step) || (control != nullptr && std::ranges::any_of(control->bodies, has_one));
  });
}

Shape result_shape(const Control& control, int number) {
  const Program& body = *control.bodies.front();
  Shape shape = body.steps[body.outputs[number]].shape;
  if (control.kind == Control::Kind::Scan && number >= control.carries) {
    shape.insert(shape.begin(), control.length);
  }
  return shape;
}

}  // namespace quorem::graph
