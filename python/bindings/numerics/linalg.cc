#include "quorem/linalg.h"

#include <pybind11/pybind11.h>

#include <string>

#include "core/ir/lapack/library.h"
#include "core/ir/message.h"
#include "core/tensor/operation_scope.h"
#include "python/bindings/arguments.h"
#include "python/bindings/bindings.h"
#include "python/bindings/numerics/numerics.h"
#include "python/bindings/result_types.h"
#include "python/bindings/view_writes.h"
#include "quorem/errors.h"
#include "quorem/linear_algebra.h"
#include "quorem/reductions.h"
#include "quorem/statistics.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using OrderLike = Hint<"float | Literal['fro', 'nuc']">;

linalg::NormOrder order_of(const Arguments& read, py::handle order) {
  if (py::isinstance<py::str>(order)) return read.text(order);
  return read.real(order);
}

void bind_solvers(py::module_& module, py::module_& own) {
  own.def(
      "solve",
      [](TensorLike x1, TensorLike x2) {
        const Arguments read("solve", {x1, x2});
        return linalg::solve(read.tensor(x1), read.tensor(x2));
      },
      "x1"_a, "x2"_a, py::pos_only(),
      "The X of x1 @ X == x2, which is a vector if it has one axis. NaN if a pivot is zero.");
  own.def(
      "solve_triangular",
      [](TensorLike x1, TensorLike x2, bool upper) {
        const Arguments read("solve_triangular", {x1, x2});
        return linalg::solve_triangular(read.tensor(x1), read.tensor(x2), upper);
      },
      "x1"_a, "x2"_a, py::pos_only(), py::kw_only(), "upper"_a,
      "`solve`, reading only the upper or the lower triangle of x1.");

  const py::handle result =
      add_result_type(module, "LstsqResult", "solution residuals rank singular_values",
                      "What `linalg.lstsq` returns.");
  own.def(
      "lstsq",
      [result](TensorLike x1, TensorLike x2, OperandLike rcond) {
        const Arguments read("lstsq", {x1, x2});
        const auto [solution, residuals, rank, values] =
            linalg::lstsq(read.tensor(x1), read.tensor(x2), read.optional_operand(rcond));
        return result(solution, residuals, rank, values);
      },
      "x1"_a, "x2"_a, py::pos_only(), or_none("rcond"), Stub{"-> LstsqResult"},
      "The shortest X that brings x1 @ X nearest to x2, each column's squared residual, and the "
      "rank and singular values of x1. rcond is the rtol of `pinv`.");

  const auto with_tolerance = [&](const char* name, decltype(&linalg::pinv) function,
                                  const char* doc) {
    own.def(
        name,
        [name, function](TensorLike x, OperandLike rtol) {
          const Arguments read(name, {x, rtol});
          return function(read.tensor(x), read.optional_operand(rtol));
        },
        "x"_a, py::pos_only(), py::kw_only(), or_none("rtol"), doc);
  };
  with_tolerance(
      "pinv", linalg::pinv,
      "The pseudoinverse. Singular values up to rtol times the largest count as zero; by "
      "default rtol is eps times the longer side.");
  with_tolerance("matrix_rank", linalg::matrix_rank, "How many singular values `pinv` would keep.");
}

void bind_factorizations(py::module_& module, py::module_& own) {
  const auto of_one = [&](const char* name, decltype(&linalg::inv) function, const char* doc) {
    own.def(
        name, [name, function](TensorLike x) { return function(Arguments(name).tensor(x)); }, "x"_a,
        py::pos_only(), doc);
  };
  of_one("inv", linalg::inv, "The inverse. NaN if a pivot is zero.");
  of_one("det", linalg::det, "The determinant.");
  of_one("eigvalsh", linalg::eigvalsh, "The eigenvalues of `eigh`.");
  of_one("eigvals", linalg::eigvals, "The eigenvalues of `eig`.");
  of_one("svdvals", linalg::svdvals, "The singular values, descending.");

  own.def(
      "cholesky",
      [](TensorLike x, bool upper) {
        return linalg::cholesky(Arguments("cholesky").tensor(x), upper);
      },
      "x"_a, py::pos_only(), py::kw_only(), "upper"_a = false,
      "The lower factor of a Hermitian matrix, or the upper, from that triangle alone. NaN unless "
      "the matrix is positive definite.");

  const py::handle logarithm =
      add_result_type(module, "SlogdetResult", "sign logabsdet", "What `linalg.slogdet` returns.");
  own.def(
      "slogdet",
      [logarithm](TensorLike x) {
        const auto [sign, size] = linalg::slogdet(Arguments("slogdet").tensor(x));
        return logarithm(sign, size);
      },
      "x"_a, py::pos_only(), Stub{"-> SlogdetResult"},
      "The determinant's sign, and the logarithm of its magnitude.");

  const py::handle pairs = add_result_type(module, "EigResult", "eigenvalues eigenvectors",
                                           "What `linalg.eig` and `linalg.eigh` return.");
  const auto eigen = [&](const char* name, decltype(&linalg::eig) function, const char* doc) {
    own.def(
        name,
        [name, function, pairs](TensorLike x) {
          const auto [values, vectors] = function(Arguments(name).tensor(x));
          return pairs(values, vectors);
        },
        "x"_a, py::pos_only(), Stub{"-> EigResult"}, doc);
  };
  eigen("eigh", linalg::eigh,
        "The real eigenvalues of a Hermitian matrix, ascending, and a column for each. Only the "
        "lower triangle is read.");
  eigen("eig", linalg::eig,
        "The complex eigenvalues, in no order, and a column of length 1 for each.");

  const py::handle factors =
      add_result_type(module, "QRResult", "Q R", "What `linalg.qr` returns.");
  own.def(
      "qr",
      [factors](TensorLike x, Hint<"Literal['reduced', 'complete']"> mode) {
        const Arguments read("qr");
        const auto [q, r] =
            linalg::qr(read.tensor(x), read.choice("mode", mode, {"reduced", "complete"}) == 1);
        return factors(q, r);
      },
      "x"_a, py::pos_only(), "mode"_a = "reduced", Stub{"-> QRResult"},
      "Orthonormal columns Q and an upper triangle R, whose product is x. If complete, Q is "
      "square.");

  const py::handle triple =
      add_result_type(module, "SVDResult", "U S Vh", "What `linalg.svd` returns.");
  own.def(
      "svd",
      [triple](TensorLike x, bool full_matrices) {
        const auto [u, s, vh] = linalg::svd(Arguments("svd").tensor(x), full_matrices);
        return triple(u, s, vh);
      },
      "x"_a, py::pos_only(), "full_matrices"_a = true, Stub{"-> SVDResult"},
      "The singular value decomposition, with S descending. With full_matrices, U and Vh are "
      "square.");
}

void bind_norms(py::module_& own) {
  // The package's own takes `axis` second, where PyTorch's takes `ord`.
  own.def(
      "vector_norm",
      [](TensorLike x, AxesLike axis, bool keepdims, FloatLike order) {
        const Arguments read("vector_norm");
        return vector_norm(read.tensor(x), read.axes(axis), keepdims, read.real(order));
      },
      "x"_a, py::pos_only(), py::kw_only(), or_none("axis"), "keepdims"_a = false, "ord"_a = 2,
      "`quorem.vector_norm`, with `axis` by keyword.");
  own.def(
      "matrix_norm",
      [](TensorLike x, bool keepdims, OrderLike order) {
        const Arguments read("matrix_norm");
        return linalg::matrix_norm(read.tensor(x), keepdims,
                                   order.is_none() ? "fro" : order_of(read, order));
      },
      "x"_a, py::pos_only(), py::kw_only(), "keepdims"_a = false, "ord"_a = "fro",
      "The Frobenius or the nuclear norm, or the largest column sum (1), singular value (2) or row "
      "sum (inf). A negative ord gives the least.");
  own.def(
      "norm",
      [](TensorLike x, OrderLike order, AxesLike axes, bool keepdims) {
        const Arguments read("norm");
        return linalg::norm(read.tensor(x),
                            order.is_none() ? std::nullopt : std::optional(order_of(read, order)),
                            read.axes(axes), keepdims);
      },
      "x"_a, py::pos_only(), or_none("ord"), or_none("axis"), "keepdims"_a = false,
      "`vector_norm` over one axis, and `matrix_norm` over two. With no ord, the length of all the "
      "elements along the axes.");
}

/// The standard's forms of these differ from NumPy's, which are the package's own.
void bind_matrix_products(py::module_& own) {
  own.def(
      "outer",
      [](TensorLike x1, TensorLike x2) {
        const Arguments read("outer", {x1, x2});
        const Tensor first = read.tensor(x1);
        const Tensor second = read.tensor(x2);
        if (first.ndim() != 1 || second.ndim() != 1) {
          throw ShapeError(message("outer: takes vectors, not shapes ", first.shape(), " and ",
                                   second.shape(), "; quorem.outer flattens them"));
        }
        return outer(first, second);
      },
      "x1"_a, "x2"_a, py::pos_only(), "The outer product of two vectors.");
  own.def(
      "diagonal",
      [](TensorLike x, IntLike offset) {
        const Arguments read("diagonal");
        return diagonal(read.tensor(x), read.integer(offset), -2, -1);
      },
      "x"_a, py::pos_only(), py::kw_only(), "offset"_a = 0, ReturnsViews(),
      "The elements [i, i + offset] of the last two axes.");
  own.def(
      "trace",
      [](TensorLike x, IntLike offset, DTypeLike dtype) {
        const Arguments read("trace");
        const ops::OperationScope scope("trace");
        return sum(diagonal(read.tensor(x), read.integer(offset), -2, -1), -1, false,
                   read.optional_dtype(dtype));
      },
      "x"_a, py::pos_only(), py::kw_only(), "offset"_a = 0, or_none("dtype"),
      "The sum of `diagonal`.");
  own.def(
      "cross",
      [](TensorLike x1, TensorLike x2, IntLike axis) {
        const Arguments read("cross", {x1, x2});
        return linalg::cross(read.tensor(x1), read.tensor(x2), read.axis(axis));
      },
      "x1"_a, "x2"_a, py::pos_only(), py::kw_only(), "axis"_a = -1,
      "The cross product of vectors of three elements.");
  own.def(
      "matrix_power",
      [](TensorLike x, IntLike n) {
        const Arguments read("matrix_power");
        return linalg::matrix_power(read.tensor(x), read.integer(n));
      },
      "x"_a, "n"_a, py::pos_only(), "The product of n copies of x, or of -n of its inverse.");
}

}  // namespace

void bind_linalg(py::module_& module) {
  py::module_ own = module.def_submodule("_linalg");
  bind_solvers(module, own);
  bind_factorizations(module, own);
  bind_norms(own);
  bind_matrix_products(own);
  module.def("_prefer_lapack", [](const py::bytes& path) { lapack::prefer_library(path); });
}

}  // namespace quorem::python
