#include "quorem/statistics.h"

#include <optional>
#include <utility>
#include <vector>

#include "core/ir/message.h"
#include "core/tensor/operation_scope.h"
#include "python/bindings/arguments.h"
#include "quorem/creation.h"
#include "quorem/manipulation.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;

/// `whole` is the q of the greatest element.
void define_quantile(py::module_& module, const char* name, bool skips_nan, double whole,
                     const char* doc) {
  module.def(
      name,
      [=](TensorLike x, TensorLike q, AxesLike axis, bool keepdims,
          Hint<"Literal['linear', 'lower', 'higher', 'nearest', 'midpoint']"> method) {
        const ops::OperationScope scope(name);
        const Arguments read(name);
        const auto share_of = [&](py::handle given) {
          const double value = read.real(given);
          if (value >= 0 && value <= whole) return value / whole;
          throw py::value_error(message(name, ": q is ", value, ", and must be from 0 to ", whole));
        };
        const auto how = static_cast<QuantileMethod>(
            read.choice("method", method, {"linear", "lower", "higher", "nearest", "midpoint"}));
        const auto find = [&](const auto& shares) {
          return skips_nan ? nanquantile(read.tensor(x), shares, read.axes(axis), keepdims, how)
                           : quantile(read.tensor(x), shares, read.axes(axis), keepdims, how);
        };
        const py::object given =
            py::hasattr(q, "tolist") ? q.attr("tolist")() : py::reinterpret_borrow<py::object>(q);
        if (!py::isinstance<py::sequence>(given)) return find(share_of(given));
        std::vector<double> shares;
        for (const py::handle share : given) shares.push_back(share_of(share));
        return find(shares);
      },
      "x"_a, py::pos_only(), "q"_a, or_none("axis"), py::kw_only(), "keepdims"_a = false,
      "method"_a = "linear", doc);
}

/// A row for each variable of `x`, and then of `y`.
Tensor variables_of(const Arguments& read, py::handle x, py::handle y, bool are_rows) {
  const auto rows = [&](py::handle given) {
    const Tensor tensor = read.tensor(given).unnamed();
    return tensor.ndim() == 2 && !are_rows ? matrix_transpose(tensor) : atleast_2d(tensor);
  };
  return y.is_none() ? rows(x) : concat({rows(x), rows(y)});
}

py::typing::Tuple<Tensor, Tensor> bound_histogram(TensorLike x, Hint<"int | _Tensor"> bins,
                                                  Hint<"Sequence[float]"> range, bool density,
                                                  TensorLike weights) {
  const Arguments read("histogram", {x, bins, weights});
  if (py::isinstance<py::str>(bins)) read.refuse(bins, "a number of bins, or their edges");
  std::optional<std::pair<double, double>> ends;
  if (!range.is_none()) {
    if (!py::isinstance<py::sequence>(range) || py::len(range) != 2) read.refuse(range, "a pair");
    ends.emplace(read.real(range[py::int_(0)]), read.real(range[py::int_(1)]));
  }
  const Tensor values = read.tensor(x);
  const bool is_count = read.try_scalar(bins) || read.tensor(bins).ndim() == 0;
  Histogram found =
      is_count ? histogram(values, read.integer(bins), ends, read.optional_tensor(weights), density)
               : histogram(values, read.tensor(bins), read.optional_tensor(weights), density);
  return py::make_tuple(std::move(found.hist), std::move(found.bin_edges));
}

}  // namespace

void bind_statistics(py::module_& module) {
  define_quantile(module, "quantile", false, 1,
                  "The value that lies q of the way through the sorted elements, by default on the "
                  "line between the two nearest. A list of q adds a first axis. NaN wins.");
  define_quantile(module, "percentile", false, 100, "`quantile`, with q from 0 to 100.");
  define_quantile(module, "nanquantile", true, 1, "`quantile` of the elements that are not NaN.");
  define_quantile(module, "nanpercentile", true, 100, "`nanquantile`, with q from 0 to 100.");
  module.def(
      "average",
      [](TensorLike x, AxesLike axis, TensorLike weights, bool keepdims) {
        const ops::OperationScope scope("average");
        const Arguments read("average", {x, weights});
        const Tensor values = read.tensor(x);
        return average(values, weights.is_none() ? ones_like(values) : read.tensor(weights),
                       read.axes(axis), keepdims);
      },
      "x"_a, py::pos_only(), or_none("axis"), or_none("weights"), py::kw_only(),
      "keepdims"_a = false,
      "The mean with `weights`, which have the shape of x or of the axes that are given.");
  module.def(
      "cov",
      [](TensorLike x, TensorLike y, bool rowvar, bool bias, FloatLike ddof, TensorLike fweights,
         TensorLike aweights) {
        const ops::OperationScope scope("cov");
        const Arguments read("cov", {x, y, fweights, aweights});
        return cov(variables_of(read, x, y, rowvar),
                   read.optional_real(ddof).value_or(bias ? 0 : 1), read.optional_tensor(fweights),
                   read.optional_tensor(aweights));
      },
      "x"_a, py::pos_only(), or_none("y"), "rowvar"_a = true, "bias"_a = false, or_none("ddof"),
      or_none("fweights"), or_none("aweights"),
      "The covariances of the rows of x and y, or without `rowvar` of their columns. Divides by "
      "the number of observations less `ddof`, which is 1 unless `bias`.");
  module.def(
      "corrcoef",
      [](TensorLike x, TensorLike y, bool rowvar) {
        const ops::OperationScope scope("corrcoef");
        return corrcoef(variables_of(Arguments("corrcoef", {x, y}), x, y, rowvar));
      },
      "x"_a, py::pos_only(), or_none("y"), "rowvar"_a = true,
      "Pearson's correlations of the variables that `cov` takes.");
  module.def("histogram", &bound_histogram, "x"_a, py::pos_only(), "bins"_a = 10, or_none("range"),
             "density"_a = false, or_none("weights"),
             "The count in each bin, and the bins' edges. `bins` is those edges, or a number of "
             "equal bins over `range`, by default that of the finite elements. A bin has its lower "
             "edge, and the last its upper one too.");
}

}  // namespace quorem::python
