#include <algorithm>
#include <climits>
#include <string>

#include "core/ir/origin.h"
#include "python/bindings/arguments.h"
#include "python/bindings/debugging.h"
#include "python/bindings/view_writes.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

struct Unary {
  const char* name;
  Tensor (*function)(const Tensor&);
  const char* doc;
  /// Of Python's operator, if there is one.
  const char* method = nullptr;
};

enum class Forms : uint8_t { Plain, ReflectedAndInPlace };

struct Binary {
  const char* name;
  Tensor (*function)(const Operand&, const Operand&);
  const char* doc;
  const char* method = nullptr;
  Forms forms = Forms::ReflectedAndInPlace;
};

Tensor matrix_product(const Operand& x1, const Operand& x2) {
  if (x1.tensor() == nullptr || x2.tensor() == nullptr) {
    throw py::type_error("matmul: expected a Tensor, not a number; use multiply to scale");
  }
  return matmul(*x1.tensor(), *x2.tensor());
}

constexpr Unary kUnary[] = {
    {"negative", negative, "-x.", "neg"},
    {"positive", positive, "+x.", "pos"},
    {"abs", abs, "The absolute value.", "abs"},
    {"bitwise_invert", bitwise_invert, "~x.", "invert"},
    {"sign", sign, "-1, 0, 1 or NaN. Of a complex number other than 0, x / abs(x)."},
    {"square", square, "x * x."},
    {"floor", floor, "Rounds down."},
    {"ceil", ceil, "Rounds up."},
    {"trunc", trunc, "Rounds toward zero."},
    {"isnan", isnan, "Whether each element is NaN."},
    {"isinf", isinf, "Whether each element is infinite."},
    {"isfinite", isfinite, "Whether each element is neither infinite nor NaN."},
    {"signbit", signbit, "Whether the sign bit is set, as it is in -0.0."},
    {"real", real, "The real part, which of a real number is itself."},
    {"conj", conj, "The complex conjugate."},
    {"imag", imag, "The imaginary part, which of a real number is zero."},
    {"angle", angle, "The angle of a complex number from the positive real axis, from -π to π."},
    {"logical_not", logical_not, "Whether each element is zero."},
    {"reciprocal", reciprocal, "1 / x."},
    {"sqrt", sqrt, "The square root."},
    {"rsqrt", rsqrt, "1 / sqrt(x)."},
#define UNARY_FUNCTION(Name, name, float32_cost, float64_cost, ulps, reference, doc) \
  {#name, name, doc},
#include "codegen/ir/operations.def"
};

constexpr Binary kBinary[] = {
    {"add", add, "x1 + x2.", "add"},
    {"subtract", subtract, "x1 - x2.", "sub"},
    {"multiply", multiply, "x1 * x2.", "mul"},
    {"divide", divide, "x1 / x2, in float32 for integers.", "truediv"},
    {"floor_divide", floor_divide, "x1 // x2. An integer divided by zero gives 0.", "floordiv"},
    {"remainder", remainder, "x1 % x2, with the sign of x2.", "mod"},
    {"pow", pow, "x1 ** x2.", "pow"},
    {"matmul", matrix_product, "x1 @ x2. Leading axes broadcast; either may be a vector.",
     "matmul"},
    {"bitwise_and", bitwise_and, "x1 & x2.", "and"},
    {"bitwise_or", bitwise_or, "x1 | x2.", "or"},
    {"bitwise_xor", bitwise_xor, "x1 ^ x2.", "xor"},
    {"bitwise_left_shift", bitwise_left_shift, "x1 << x2.", "lshift"},
    {"bitwise_right_shift", bitwise_right_shift, "x1 >> x2.", "rshift"},
    {"equal", equal, "x1 == x2.", "eq", Forms::Plain},
    {"not_equal", not_equal, "x1 != x2.", "ne", Forms::Plain},
    {"less", less, "x1 < x2.", "lt", Forms::Plain},
    {"less_equal", less_equal, "x1 <= x2.", "le", Forms::Plain},
    {"greater", greater, "x1 > x2.", "gt", Forms::Plain},
    {"greater_equal", greater_equal, "x1 >= x2.", "ge", Forms::Plain},
    {"maximum", maximum, "The larger of each pair. NaN wins."},
    {"minimum", minimum, "The smaller of each pair. NaN wins."},
#define BINARY_FUNCTION(Name, name, float32_cost, float64_cost, ulps, reference, doc) \
  {#name, name, doc},
#include "codegen/ir/operations.def"
    {"logaddexp", logaddexp, "log(exp(x1) + exp(x2)), with no overflow or underflow on the way."},
    {"complex", complex, "The complex numbers whose real parts are x1 and imaginary parts x2."},
    {"copysign", copysign, "The magnitude of x1 with the sign of x2."},
    {"nextafter", nextafter, "The float next to x1, toward x2."},
    {"logical_and", logical_and, "Whether both are nonzero."},
    {"logical_or", logical_or, "Whether either is nonzero."},
    {"logical_xor", logical_xor, "Whether exactly one is nonzero."},
};

/// `prefix` is "" for `x + y`, "r" for `y + x` and "i" for `x += y`.
void def_operator(py::class_<Tensor>& type, const Binary& binary, const std::string& prefix) {
  const bool reflected = prefix == "r";
  const bool in_place = prefix == "i";
  type.def(("__" + prefix + binary.method + "__").c_str(),
           [&binary, reflected, in_place](py::object self, handle object) {
             const graph::OriginScope scope(binary.name);
             auto& x = self.cast<Tensor&>();
             const std::optional<Operand> other =
                 Arguments(binary.name, {self}).try_operand(object);
             if (!other) return py::reinterpret_borrow<py::object>(Py_NotImplemented);
             Tensor result = reflected ? binary.function(*other, x) : binary.function(x, *other);
             if (!in_place) return py::cast(std::move(result));
             assign_in_place(x, result);
             note_result(x);
             return self;
           },
           Stub{std::string("(self, other: _Operand, /) -> ") + (in_place ? "Self" : "Tensor")});
}

py::object divided(handle x1, handle x2) {
  const graph::OriginScope scope("divmod");
  const Arguments read("divmod", {x1, x2});
  const std::optional<Operand> dividend = read.try_operand(x1);
  const std::optional<Operand> divisor = read.try_operand(x2);
  if (!dividend || !divisor) return py::reinterpret_borrow<py::object>(Py_NotImplemented);
  return py::make_tuple(floor_divide(*dividend, *divisor), remainder(*dividend, *divisor));
}

void bind_selection(py::module_& module) {
  module.def(
      "clip",
      [](TensorLike x, OperandLike min, OperandLike max) {
        const Arguments read("clip", {x, min, max});
        return clip(read.tensor(x), read.optional_operand(min), read.optional_operand(max));
      },
      "x"_a, py::pos_only(), or_none("min"), or_none("max"), "Limits each element to a range.");
  add_method(module, "clip");
  module.def(
      "nan_to_num",
      [](TensorLike x, FloatLike nan, FloatLike posinf, FloatLike neginf) {
        const Arguments read("nan_to_num");
        return nan_to_num(read.tensor(x), read.real(nan), read.optional_real(posinf),
                          read.optional_real(neginf));
      },
      "x"_a, py::pos_only(), py::kw_only(), "nan"_a = 0.0, or_none("posinf"), or_none("neginf"),
      "Replaces NaN and the infinities, the latter by default with the dtype's extremes.");
}

void bind_closeness(py::module_& module) {
  const auto define = [&](const char* name, decltype(&isclose) compare, const char* doc) {
    module.def(
        name,
        [name, compare](OperandLike x1, OperandLike x2, FloatLike rtol, FloatLike atol,
                        bool equal_nan) {
          const Arguments read(name, {x1, x2});
          return compare(read.operand(x1), read.operand(x2), read.real(rtol), read.real(atol),
                         equal_nan);
        },
        "x1"_a, "x2"_a, py::pos_only(), "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false,
        doc);
  };
  define("isclose", isclose,
         "Whether abs(x1 - x2) <= atol + rtol * abs(x2). An infinity is close only to itself.");
  define("allclose", allclose, "Whether `isclose` holds everywhere, as a 0-d tensor.");
  module.def(
      "array_equal",
      [](TensorLike x1, TensorLike x2, bool equal_nan) {
        const Arguments read("array_equal", {x1, x2});
        return array_equal(read.tensor(x1), read.tensor(x2), equal_nan);
      },
      "x1"_a, "x2"_a, py::pos_only(), "equal_nan"_a = false,
      "Whether the shapes and all the elements are equal, as a 0-d tensor.");
}

void bind_operators(py::module_& module) {
  py::class_<Tensor> type(module.attr("Tensor"));
  for (const Unary& unary : kUnary) {
    const auto call = [&unary](TensorLike x) {
      const graph::OriginScope scope(unary.name);
      return unary.function(Arguments(unary.name).tensor(x));
    };
    module.def(unary.name, call, "x"_a, py::pos_only(), unary.doc);
    if (unary.method != nullptr) type.def((std::string("__") + unary.method + "__").c_str(), call);
  }
  module.def(
      "round",
      [](TensorLike x, IntLike decimals) {
        const Arguments read("round");
        // No dtype has as many digits as an int can count.
        const auto digits = std::clamp<int64_t>(read.integer(decimals), -INT_MAX, INT_MAX);
        return round(read.tensor(x), static_cast<int>(digits));
      },
      "x"_a, py::pos_only(), "decimals"_a = 0,
      "Rounds to the nearest integer, or to so many decimals. Ties go to the even one.");
  for (const Binary& binary : kBinary) {
    module.def(
        binary.name,
        [&binary](OperandLike x1, OperandLike x2) {
          const Arguments read(binary.name, {x1, x2});
          return binary.function(read.operand(x1), read.operand(x2));
        },
        "x1"_a, "x2"_a, py::pos_only(), binary.doc);
    if (binary.method == nullptr) continue;
    def_operator(type, binary, "");
    if (binary.forms == Forms::ReflectedAndInPlace) {
      def_operator(type, binary, "r");
      def_operator(type, binary, "i");
    }
  }
  type.def_property_readonly("real", py::cpp_function(&real, ReturnsViews()), "The real part.")
      .def_property_readonly("imag", py::cpp_function(&imag, ReturnsViews()), "The imaginary part.")
      .def_property_readonly(
          "mH",
          py::cpp_function([](const Tensor& x) { return conj(matrix_transpose(x)); },
                           ReturnsViews()),
          "The conjugate, with the last two axes swapped.");

  const Stub divmod{"(self, other: _Operand, /) -> tuple[Tensor, Tensor]"};
  type.def("__divmod__", [](handle x, handle y) { return divided(x, y); }, divmod);
  type.def("__rdivmod__", [](handle x, handle y) { return divided(y, x); }, divmod);
  for (const char* name :
       {"abs", "angle", "ceil", "conj",  "cos",   "exp",  "floor", "isfinite", "isinf",  "isnan",
        "log", "log1p", "pow",  "round", "rsqrt", "sign", "sin",   "sqrt",     "square", "tanh"}) {
    add_method(module, name);
  }
}

}  // namespace

void bind_elementwise(py::module_& module) {
  bind_operators(module);
  bind_selection(module);
  bind_closeness(module);
}

}  // namespace quorem::python
