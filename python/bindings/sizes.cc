// Size, Dim, and the floats that are computed from them.

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/formula.h"
#include "core/transforms/jit/trace.h"
#include "python/bindings/arguments.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::python {
namespace {

using codegen::Operation;
using py::literals::operator""_a;

/// A higher power of a size of 2 or more leaves int64.
constexpr int64_t kHighestPower = 62;

struct PythonDim : SymbolicSize {
  std::string name;
  int64_t lower;
  int64_t upper;
};

thread_local const std::shared_ptr<bool>* current_watch = nullptr;

/// A context manager, which tells whether a function did with its Sizes only what it could have
/// done unnoticed with ints.
class SizeWatch {
 public:
  explicit SizeWatch(bool is_on) : flag_(is_on ? std::make_shared<bool>() : nullptr) {}

  void enter() { outer_ = std::exchange(current_watch, &flag_); }
  void exit(const py::args& /*error*/) { current_watch = outer_; }

  /// A Size that is still alive was returned or stored, unless it is only garbage in a cycle.
  bool has_escaped() const {
    if (flag_.use_count() > 1) py::module_::import("gc").attr("collect")(1);
    return flag_ != nullptr && (*flag_ || flag_.use_count() > 1);
  }

 private:
  std::shared_ptr<bool> flag_;
  const std::shared_ptr<bool>* outer_ = nullptr;
};

void note_size_seen() {
  if (const std::shared_ptr<bool> flag = size_watch()) *flag = true;
}

[[noreturn]] void refuse_to_guess(const std::string& question) {
  throw ShapeError(question +
                   " depends on the value of a Dim, and one trace must serve them all; narrow the "
                   "Dim, or compute with tensors and `where`");
}

bool is_at_most(const Size& left, const Size& right) {
  if (graph::provably_at_most(left, right)) return true;
  if (graph::provably_at_most(right + 1, left)) return false;
  refuse_to_guess(message("whether ", left, " <= ", right));
}

bool is_equal(const Size& left, const Size& right) {
  if (graph::provably_equal(left, right)) return true;
  if (graph::provably_at_most(left + 1, right) || graph::provably_at_most(right + 1, left)) {
    return false;
  }
  refuse_to_guess(message("whether ", left, " == ", right));
}

Size positive(const Size& divisor) {
  if (!graph::provably_at_most(1, divisor)) {
    throw ShapeError(message("a size's divisor must be positive, and ", divisor, " may not be"));
  }
  return divisor;
}

bool is_float_operand(py::handle object) {
  if (PyLong_Check(object.ptr()) || as_tensor(object) != nullptr) return false;
  const std::optional<Scalar> number = Arguments("Size").try_scalar(object);
  return number && ops::is_float(*number);
}

py::object not_implemented() { return py::reinterpret_borrow<py::object>(Py_NotImplemented); }

/// NotImplemented unless both operands are numbers.
py::object float_result(Operation operation, py::handle left, py::handle right) {
  if (as_tensor(left) != nullptr || as_tensor(right) != nullptr) return not_implemented();
  const Arguments read("Size");
  const std::optional<Scalar> first = read.try_scalar(left);
  const std::optional<Scalar> second = read.try_scalar(right);
  if (!first || !second) return not_implemented();
  if (operation == Operation::Divide && !py::isinstance<SymbolicFloat>(right) &&
      !py::bool_(py::reinterpret_borrow<py::object>(right))) {
    py::set_error(PyExc_ZeroDivisionError, "division by zero");
    throw py::error_already_set();
  }
  // It differs from a float at the edges: it is NaN where that would be complex, or raise.
  note_size_seen();
  return py::cast(SymbolicFloat{ops::formula(operation, *first, *second)});
}

/// As for an int, the result is a float unless the exponent is a natural number.
py::object power(py::handle base, py::handle exponent) {
  if (is_float_operand(exponent)) return float_result(Operation::Power, base, exponent);
  if (PyIndex_Check(exponent.ptr()) == 0 || as_tensor(exponent) != nullptr) {
    return not_implemented();
  }
  const int64_t count = Arguments("Size").integer(exponent);
  if (count < 0) return float_result(Operation::Power, base, exponent);
  if (count > kHighestPower) {
    throw ShapeError(message("a size to the power ", count, " may overflow int64"));
  }
  Size product = 1;
  for (int64_t k = 0; k < count; ++k) product = product * base.cast<const SymbolicSize&>().value;
  return to_python(product);
}

/// `min` or `max` of two numbers. A Size is left out if the bounds decide against it.
py::object extreme(bool is_least, py::handle left, py::handle right) {
  if (is_float_operand(left) || is_float_operand(right)) {
    return float_result(is_least ? Operation::Minimum : Operation::Maximum, left, right);
  }
  const Arguments read(is_least ? "min" : "max");
  const Size first = read.size(left);
  const Size second = read.size(right);
  return to_python(simplify(is_least ? minimum(first, second) : maximum(first, second)));
}

/// In a trace the type stands for `number`, and `isinstance` must choose the branch that it would.
void pose_as(py::handle type, PyTypeObject& number) {
  const py::cpp_function class_of([&number](py::handle self) {
    const bool is_posing = runtime::TraceCache::is_nested({});
    return py::handle(reinterpret_cast<PyObject*>(is_posing ? &number : Py_TYPE(self.ptr())));
  });
  auto* const object = reinterpret_cast<PyTypeObject*>(type.ptr());
  py::handle(object->tp_dict)["__class__"] =
      py::module_::import("builtins").attr("property")(class_of);
  PyType_Modified(object);
}

template <class Number>
void def_float_operator(py::class_<Number>& type, const std::string& name, Operation operation) {
  const Stub stub{"(self, other: _Scalar, /) -> FloatSize"};
  type.def(("__" + name + "__").c_str(),
           [=](py::handle self, py::handle other) { return float_result(operation, self, other); },
           stub);
  type.def(("__r" + name + "__").c_str(),
           [=](py::handle self, py::handle other) { return float_result(operation, other, self); },
           stub);
}

void bind_float_size(py::module_& module) {
  py::class_<SymbolicFloat> type(module, "FloatSize",
                                 "A float that depends on a Dim, such as `1 / n`. See `jit`.");
  type.attr("__module__") = "quorem";
  pose_as(type, PyFloat_Type);
  def_float_operator(type, "add", Operation::Add);
  def_float_operator(type, "sub", Operation::Subtract);
  def_float_operator(type, "mul", Operation::Multiply);
  def_float_operator(type, "truediv", Operation::Divide);
  def_float_operator(type, "pow", Operation::Power);
  type.def("__repr__", [](const SymbolicFloat& self) { return ops::to_string(self.value); })
      .def(
          "__neg__",
          [](py::handle self) { return float_result(Operation::Multiply, py::int_(-1), self); },
          Stub{"-> FloatSize"})
      .def("__float__",
           [](const SymbolicFloat& self) -> double {
             refuse_to_guess(ops::to_string(self.value) + " as a float");
           })
      .def("__bool__", [](const SymbolicFloat& self) -> bool {
        refuse_to_guess("whether " + ops::to_string(self.value) + " is zero");
      });
  for (const char* name : {"__eq__", "__lt__", "__le__", "__gt__", "__ge__"}) {
    type.def(
        name,
        [](const SymbolicFloat& self, py::handle other) {
          if (as_tensor(other) != nullptr || !Arguments("Size").try_scalar(other)) {
            return not_implemented();
          }
          refuse_to_guess("a comparison with " + ops::to_string(self.value));
        },
        Stub{"(self, other: object, /) -> bool"});
  }
}

using SizeOperator = py::object (*)(const Size&, const Size&);

void def_operator(py::class_<SymbolicSize>& type, const std::string& name, SizeOperator apply,
                  const char* result, bool reflected = false,
                  std::optional<Operation> float_operation = {}) {
  type.def(
      name.c_str(),
      [=](const SymbolicSize& self, py::handle other) {
        if (PyFloat_Check(other.ptr()) && name == "__eq__") {
          refuse_to_guess(message("whether ", self.value, " equals a float"));
        }
        if (is_float_operand(other) && float_operation) {
          return reflected ? float_result(*float_operation, other, py::cast(self))
                           : float_result(*float_operation, py::cast(self), other);
        }
        const bool is_size = PyIndex_Check(other.ptr()) != 0 && as_tensor(other) == nullptr;
        if (!is_size) return not_implemented();
        const Size size = Arguments("Size").size(other);
        return reflected ? apply(size, self.value) : apply(self.value, size);
      },
      Stub{float_operation ? "(self, other: _Scalar, /) -> Any"
                           : message("(self, other: _Size, /) -> ", result)});
}

}  // namespace

std::shared_ptr<bool> size_watch() { return current_watch != nullptr ? *current_watch : nullptr; }

void bind_sizes(py::module_& module) {
  py::class_<SizeWatch>(module, "_SizeWatch")
      .def(py::init<bool>())
      .def("__enter__", &SizeWatch::enter)
      .def("__exit__", &SizeWatch::exit)
      .def("has_escaped", &SizeWatch::has_escaped);
  py::class_<SymbolicSize> size(module, "Size", "An integer expression over Dims.");
  size.attr("__module__") = "quorem";
  bind_float_size(module);
  size.def("__repr__",
           [](const SymbolicSize& self) {
             note_size_seen();
             return to_string(self.value);
           })
      .def("__hash__",
           [](const SymbolicSize& self) {
             // In a trace it must not hash: a set or a dict would find it unequal to every int
             // without calling `__eq__`.
             if (!runtime::TraceCache::is_nested({})) return self.value.hash();
             throw py::type_error(message(
                 "the size ", self.value, " depends on the value of a Dim, so it cannot be looked ",
                 "up in a set or a dict; narrow the Dim, or compute with tensors and `where`"));
           })
      .def(
          "__neg__", [](const SymbolicSize& self) { return to_python(-self.value); },
          Stub{"-> _Size"})
      .def("__bool__", [](const SymbolicSize& self) { return !is_equal(self.value, 0); })
      .def("__index__", [](const SymbolicSize& self) -> int64_t {
        refuse_to_guess(message(self.value, " as an int"));
      });

  pose_as(size, PyLong_Type);

  using Row = std::tuple<std::string, std::optional<Operation>, SizeOperator>;
  using S = const Size&;
  for (const auto& [name, with_float, apply] : {
           Row("add", Operation::Add, [](S x, S y) { return to_python(x + y); }),
           Row("sub", Operation::Subtract, [](S x, S y) { return to_python(x - y); }),
           Row("mul", Operation::Multiply, [](S x, S y) { return to_python(x * y); }),
           Row("floordiv", std::nullopt,
               [](S x, S y) { return to_python(simplify(floor_divide(x, positive(y)))); }),
           Row("mod", std::nullopt,
               [](S x, S y) { return to_python(simplify(remainder(x, positive(y)))); }),
       }) {
    def_operator(size, "__" + name + "__", apply, "_Size", /*reflected=*/false, with_float);
    def_operator(size, "__r" + name + "__", apply, "_Size", /*reflected=*/true, with_float);
  }
  def_float_operator(size, "truediv", Operation::Divide);
  size.def("__pow__", &power, Stub{"(self, other: float, /) -> Any"});
  size.def(
      "__rpow__",
      [](py::handle self, py::handle base) {
        return is_float_operand(base) ? float_result(Operation::Power, base, self)
                                      : not_implemented();
      },
      Stub{"(self, other: float, /) -> FloatSize"});
  module.def("_extreme", &extreme);
  def_operator(size, "__eq__", [](S x, S y) { return py::cast(is_equal(x, y)); }, "bool");
  def_operator(size, "__le__", [](S x, S y) { return py::cast(is_at_most(x, y)); }, "bool");
  def_operator(size, "__ge__", [](S x, S y) { return py::cast(is_at_most(y, x)); }, "bool");
  def_operator(size, "__lt__", [](S x, S y) { return py::cast(!is_at_most(y, x)); }, "bool");
  def_operator(size, "__gt__", [](S x, S y) { return py::cast(!is_at_most(x, y)); }, "bool");

  py::class_<PythonDim, SymbolicSize>(
      module, "Dim", "A size known only to lie from `lower` to `upper`, both included. See `jit`.")
      .def(py::init([](StrLike name, IntLike lower, IntLike upper) {
             const Arguments read("Dim");
             PythonDim dim{{}, read.text(name, "a name"), read.integer(lower), read.integer(upper)};
             dim.value = Dim(dim.name, dim.lower, dim.upper);
             return dim;
           }),
           "name"_a, "lower"_a, "upper"_a)
      .def_readonly("name", &PythonDim::name, "What it is called in sizes and errors.")
      .def_readonly("lower", &PythonDim::lower, "The least that it may be.")
      .def_readonly("upper", &PythonDim::upper, "The most that it may be.")
      .attr("__module__") = "quorem";
}

}  // namespace quorem::python
