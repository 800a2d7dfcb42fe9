#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/typing.h>

#include <algorithm>
#include <cstddef>
#include <string>

// The type hints that scripts/write_stubs.py copies from the bindings into the stubs. That script
// defines the aliases whose names start with an underscore.

namespace quorem::python {

/// A string literal as a template argument.
template <size_t N>
struct HintText {
  // NOLINTNEXTLINE(google-explicit-constructor): `Hint<"int">` converts.
  constexpr HintText(const char (&literal)[N]) { std::copy_n(literal, N, text); }
  char text[N]{};
};

/// A parameter that has this type in the stubs. It accepts any object, so that `Arguments` can
/// convert it and word the error. A default of None adds `| None` to the type.
template <HintText Text>
struct Hint : pybind11::handle {};

using TensorLike = Hint<"_Tensor">;
using TensorsLike = Hint<"Sequence[_Tensor]">;
using OperandLike = Hint<"_Operand">;
using ScalarLike = Hint<"_Scalar">;
using IntLike = Hint<"int">;
using IntsLike = Hint<"int | Sequence[int]">;
using FloatLike = Hint<"float">;
using StrLike = Hint<"str">;
using SizeLike = Hint<"_Size">;
using ShapeLike = Hint<"_Shape">;
/// A position or a role.
using AxisLike = Hint<"_Axis">;
using AxesLike = Hint<"_Axes | None">;
using DTypeLike = Hint<"_DType">;
using DeviceLike = Hint<"_Device | None">;
/// Qualified, to tell it from a plain `handle`, which the script refuses in a public function.
using AnyObject = Hint<"builtins.object">;

/// An option of a binding whose C++ types say too little. The text replaces the result's type in
/// the stubs, as "-> str | None" does, or else the whole signature. Several give overloads.
struct Stub {
  std::string text;
};

void add_stub(const pybind11::detail::function_record* function, const Stub& stub);

}  // namespace quorem::python

template <quorem::python::HintText Text>
struct pybind11::detail::pyobject_caster<quorem::python::Hint<Text>> {
  PYBIND11_TYPE_CASTER(quorem::python::Hint<Text>, const_name(Text.text));

  bool load(handle source, bool /*convert*/) {
    value = {source};
    return true;
  }
  static handle cast(handle source, return_value_policy /*policy*/, handle /*parent*/) {
    return source.inc_ref();
  }
};

template <>
struct pybind11::detail::process_attribute<quorem::python::Stub>
    : process_attribute_default<quorem::python::Stub> {
  static void init(const quorem::python::Stub& stub, function_record* function) {
    quorem::python::add_stub(function, stub);
  }
};
