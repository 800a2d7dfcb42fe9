#include <string>

#include "core/ir/message.h"
#include "python/bindings/arguments.h"
#include "python/bindings/view_writes.h"
#include "quorem/errors.h"
#include "quorem/linear_algebra.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

Tensor bound_tensordot(TensorLike x1, TensorLike x2,
                       Hint<"int | Sequence[int | Sequence[int]]"> axes) {
  const Arguments read("tensordot", {x1, x2});
  if (!is_sequence(axes)) return tensordot(read.tensor(x1), read.tensor(x2), read.axis(axes));
  if (py::len(axes) != 2) {
    throw ShapeError(
        message("tensordot: axes is a count, or the axes of x1 and those of x2, but has ",
                py::len(axes), " entries"));
  }
  return tensordot(read.tensor(x1), read.tensor(x2), read.axis_list(axes[py::int_(0)]),
                   read.axis_list(axes[py::int_(1)]));
}

}  // namespace

void bind_products(py::module_& module) {
  module.def(
      "einsum",
      [](StrLike subscripts, const py::args& operands, handle /*optimize*/) {
        const Arguments read("einsum", {operands});
        const std::string text = read.text(subscripts, "a string of subscripts");
        return einsum(text, read.tensors(operands));
      },
      "subscripts"_a, py::pos_only(), "optimize"_a = true,
      Stub{"(subscripts: str, /, *operands: _Tensor, optimize: object = True) -> Tensor"},
      "NumPy's sum of products: `einsum('bij,bjk->bik', a, b)`, with diagonals, `...` and implicit "
      "results. The order of the products is always chosen to save work, whatever `optimize` is.");
  module.def("tensordot", &bound_tensordot, "x1"_a, "x2"_a, py::pos_only(), "axes"_a = 2,
             "Sums products over so many last axes of x1 and first axes of x2, or over two lists "
             "of axes.");
  module.def(
      "vecdot",
      [](TensorLike x1, TensorLike x2, IntLike axis) {
        const Arguments read("vecdot", {x1, x2});
        return vecdot(read.tensor(x1), read.tensor(x2), read.axis(axis));
      },
      "x1"_a, "x2"_a, py::pos_only(), py::kw_only(), "axis"_a = -1,
      "Sums products over one axis. The others broadcast.");
  const auto product = [&](const char* name, decltype(&dot) function, const char* doc) {
    module.def(
        name,
        [name, function](TensorLike x1, TensorLike x2) {
          const Arguments read(name, {x1, x2});
          return function(read.tensor(x1), read.tensor(x2));
        },
        "x1"_a, "x2"_a, py::pos_only(), doc);
  };
  product("dot", dot,
          "Sums products over the last axis of x1 and the last but one of x2, or its only one.");
  product("outer", outer, "The matrix of each element of x1 times each of x2.");
  product("kron", kron, "The Kronecker product: a block of x2, scaled, for each element of x1.");
  const auto by_diagonal = [&](const char* name, decltype(&diagonal) function, const char* doc) {
    module.def(
        name,
        [name, function](TensorLike x, IntLike offset, IntLike axis1, IntLike axis2) {
          const Arguments read(name);
          return function(read.tensor(x), read.integer(offset), read.axis(axis1), read.axis(axis2));
        },
        "x"_a, py::pos_only(), "offset"_a = 0, "axis1"_a = 0, "axis2"_a = 1, ReturnsViews(), doc);
  };
  by_diagonal("diagonal", diagonal,
              "The elements [i, i + offset] of two axes, as a new last axis in their place.");
  by_diagonal("trace", trace, "The sum of `diagonal`.");
  module.def(
      "diag",
      [](TensorLike x, IntLike k) {
        const Arguments read("diag");
        return diag(read.tensor(x), read.integer(k));
      },
      "x"_a, py::pos_only(), "k"_a = 0,
      "The kth diagonal of a matrix, or the matrix that has a vector there and zeros elsewhere.");
  for (const char* name : {"dot", "diagonal", "trace"}) add_method(module, name);
}

}  // namespace quorem::python
