#include "quorem/printing.h"

#include <array>
#include <limits>
#include <utility>

#include "python/bindings/arguments.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using FlagLike = Hint<"bool">;

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

void change_printoptions(IntLike precision, FloatLike threshold, IntLike edgeitems,
                         FloatLike linewidth, FlagLike suppress, FlagLike sci_mode,
                         Hint<"Literal['default', 'short', 'full']"> profile) {
  const Arguments read("set_printoptions");
  PrintOptions options = get_printoptions();
  if (!profile.is_none()) {
    constexpr std::array kProfiles = {PrintOptions(), PrintOptions{.precision = 2, .edgeitems = 2},
                                      PrintOptions{.threshold = kUnlimited}};
    options = kProfiles.at(read.choice("profile", profile, {"default", "short", "full"}));
  }
  const auto change = [&](int64_t& option, py::handle given) {
    if (given.is_none()) return;
    const bool is_huge = read.real(given) >= static_cast<double>(kUnlimited);
    option =
        is_huge ? kUnlimited : read.integer(py::int_(py::reinterpret_borrow<py::object>(given)));
  };
  change(options.precision, precision);
  change(options.threshold, threshold);
  change(options.edgeitems, edgeitems);
  change(options.linewidth, linewidth);
  if (!suppress.is_none()) {
    options.notation = suppress.cast<bool>() ? Notation::SuppressSmall : Notation::Automatic;
  }
  if (!sci_mode.is_none()) {
    options.notation = sci_mode.cast<bool>() ? Notation::Scientific : Notation::Fixed;
  }
  set_printoptions(options);
}

py::dict describe_printoptions() {
  const PrintOptions options = get_printoptions();
  const bool is_forced =
      options.notation == Notation::Scientific || options.notation == Notation::Fixed;
  return py::dict("precision"_a = options.precision, "threshold"_a = options.threshold,
                  "edgeitems"_a = options.edgeitems, "linewidth"_a = options.linewidth,
                  "suppress"_a = options.notation == Notation::SuppressSmall,
                  "sci_mode"_a = is_forced ? py::cast(options.notation == Notation::Scientific)
                                           : py::object(py::none()));
}

}  // namespace

void bind_printing(py::module_& module) {
  module.def("set_printoptions", &change_printoptions, or_none("precision"), or_none("threshold"),
             or_none("edgeitems"), or_none("linewidth"), py::kw_only(), or_none("suppress"),
             or_none("sci_mode"), or_none("profile"),
             "Changes how the process prints tensors. `precision` is the most decimals. Over "
             "`threshold` elements, only `edgeitems` show at each end of an axis. `suppress` shows "
             "tiny values as zeros, and `sci_mode` forces or forbids scientific notation. A "
             "`profile` first sets them all.");
  module.def("get_printoptions", &describe_printoptions, Stub{"-> dict[str, Any]"},
             "The keywords of `set_printoptions` that give the present options.");
}

}  // namespace quorem::python
