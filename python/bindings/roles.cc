#include <array>
#include <string>

#include "core/ir/message.h"
#include "core/tensor/roles/roles.h"
#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "python/bindings/view_writes.h"
#include "quorem/contract.h"
#include "quorem/equations.h"

namespace quorem::python {
namespace {

using pybind11::literals::operator""_a;
using py::handle;

NamedSizes read_sizes(const char* operation, const py::dict& keywords) {
  NamedSizes sizes;
  for (const auto& [name, size] : keywords)
    sizes.emplace_back(py::str(name), Arguments(operation).size(size));
  return sizes;
}

py::dict to_dict(const NamedSizes& sizes) {
  py::dict values;
  for (const auto& [name, size] : sizes) values[py::str(name)] = to_python(size);
  return values;
}

py::typing::Tuple<py::str, py::ellipsis> to_tuple(const std::vector<std::string>& names) {
  py::typing::Tuple<py::str, py::ellipsis> strings(names.size());
  for (size_t k = 0; k < names.size(); ++k) strings[k] = py::str(names[k]);
  return strings;
}

/// The one positional argument. It is unnamed, since pybind11 would refuse a role of the same name
/// as a keyword.
std::string only_text(const char* operation, const py::args& args) {
  if (args.size() != 1)
    throw py::type_error(message(operation, ": takes one string, and then keywords"));
  return Arguments(operation).text(args[0]);
}

Tensor rename(const Tensor& x, const py::args& args, const py::kwargs& keywords) {
  if (!args.empty() || keywords.empty())
    return x.rename(only_text("rename", args), read_sizes("rename", keywords));
  std::string before;
  std::string after;
  for (const auto& [name, replacement] : keywords) {
    before += std::string(py::str(name)) + " ";
    after += " " + Arguments("rename").text(replacement);
    if (py::len(replacement.attr("split")()) != 1) {
      throw RoleError(message("rename: give one new name for ", std::string(py::str(name))));
    }
  }
  return x.rename(before + "->" + after);
}

void bind_methods(py::module_& module) {
  py::class_<Tensor> type(module.attr("Tensor"));
  using Method = Tensor (*)(const Tensor&, const std::string&, const NamedSizes&);
  const Stub of_pattern{"(self, pattern: str, /, **sizes: _Size) -> Tensor"};
  const auto with_pattern = [&](const char* name, Method method, const char* doc) {
    type.def(
        name,
        [name, method](const Tensor& x, const py::args& args, const py::kwargs& sizes) {
          return method(x, only_text(name, args), read_sizes(name, sizes));
        },
        ReturnsViews(), of_pattern, doc);
  };
  with_pattern(
      "named",
      [](const Tensor& x, const auto& text, const auto& sizes) { return x.named(text, sizes); },
      "Adds roles to the axes: `x.named('b t (h d)', h=8)`. A conflict raises RoleError.");
  with_pattern(
      "expect",
      [](const Tensor& x, const auto& text, const auto& sizes) { return x.expect(text, sizes); },
      "Raises RoleError unless the tensor has these roles already, and returns it.");
  with_pattern(
      "rearrange",
      [](const Tensor& x, const auto& text, const auto& sizes) { return x.rearrange(text, sizes); },
      "The view with its roles in this order: `x.rearrange('b h t d')`. `before -> after` names "
      "them first.");
  type.def("rename", &rename, ReturnsViews(), of_pattern, Stub{"(self, /, **names: str) -> Tensor"},
           "Replaces roles: all by a pattern, or some by `old='new'`.")
      .def("unnamed", &Tensor::unnamed, ReturnsViews(), "The same values with no roles.")
      .def(
          "axis",
          [](const Tensor& x, StrLike role) { return x.axis(Arguments("axis").text(role)); },
          "role"_a, py::pos_only(), "The position of the axis that is this role.")
      .def_property_readonly(
          "names", [](const Tensor& x) { return to_tuple(x.names()); },
          "The roles of each axis: 'b', '(h d)' or '_'.");
}

void bind_explanation(py::module_& module) {
  using Step = Explanation::Step;
  py::class_<Explanation> type(module, "Explanation", py::is_final(),
                               "How a view reads its source.");
  type.attr("__module__") = "quorem";
  py::class_<Step>(type, "Step", py::is_final(),
                   "One movement, with the shape and roles that it gave.")
      .def_readonly("movement", &Step::movement, "The op and its arguments, as text.")
      .def_property_readonly(
          "shape", [](const Step& step) { return to_python(step.shape); }, "The shape after it.")
      .def_property_readonly(
          "names", [](const Step& step) { return to_tuple(step.names); },
          "The roles of each axis after it.")
      .def_property_readonly(
          "file",
          [](const Step& step) {
            return step.file.empty() ? py::none() : py::object(decode_path(step.file));
          },
          Stub{"-> str | None"}, "The file that made it, if that is known.")
      .def_property_readonly(
          "line",
          [](const Step& step) { return step.file.empty() ? py::none() : py::cast(step.line); },
          Stub{"-> int | None"}, "The line in that file.")
      .def("__repr__", [](const Step& step) { return "Step(" + step.movement + ")"; })
      .attr("__module__") = "quorem";
  type.def_readonly("equation", &Explanation::equation,
                    "`let` makes the view of this, given the source as x.")
      .def_readonly("element", &Explanation::element,
                    "The source's coordinates and its address for the view's element i0, i1, ...")
      .def_property_readonly(
          "source", [](const Explanation& self) { return self.source; },
          "The tensor that the view reads.")
      .def_property_readonly(
          "steps",
          [](const Explanation& self) {
            py::typing::List<Step> steps;
            for (const Step& step : self.steps) steps.append(step);
            return steps;
          },
          "The movements from the source to the view, in order.")
      .def("__repr__", [](const Explanation& self) { return decode_path(to_string(self)); });
  module.def(
      "explain",
      [](TensorLike view, TensorLike source) {
        const Arguments read("explain");
        return explain(read.tensor(view), read.optional_tensor(source));
      },
      "view"_a, "source"_a = py::none(),
      "The coordinate equation of a view, and the steps that made it. The source defaults to the "
      "nearest ancestor that is named, not a view, or was passed to `realize`. Runs nothing.");
}

void bind_comparison(py::module_& module) {
  static constexpr std::array kMethods = {"shapes", "normal forms", "enumeration", "prover"};
  py::class_<MapComparison>(module, "MapComparison", py::is_final(),
                            "Whether two views read the same elements.")
      .def("__bool__", &MapComparison::operator bool)
      .def_property_readonly(
          "same",
          [](const MapComparison& self) { return self.same ? py::cast(*self.same) : py::none(); },
          Stub{"-> bool | None"}, "None if it is undecided.")
      .def_property_readonly(
          "method",
          [](const MapComparison& self) { return kMethods[static_cast<size_t>(self.method)]; },
          Stub{"-> Literal['shapes', 'normal forms', 'enumeration', 'prover']"},
          "The last that was tried.")
      .def_property_readonly(
          "witness",
          [](const MapComparison& self) -> py::object {
            if (!self.witness) return py::none();
            return to_python(Shape(self.witness->begin(), self.witness->end()));
          },
          Stub{"-> tuple[int, ...] | None"}, "An element at which views of one shape differ.")
      .def_property_readonly(
          "sizes", [](const MapComparison& self) { return to_dict(self.sizes); },
          Stub{"-> dict[str, int]"}, "The value of each Dim at the witness.")
      .def(
          "__repr__",
          [](handle self) {
            return py::str("MapComparison(same={0.same}, witness={0.witness}, method={0.method!r})")
                .format(self);
          })
      .attr("__module__") = "quorem";
  module.def(
      "same_map",
      [](TensorLike a, TensorLike b, FloatLike timeout) {
        const Arguments read("same_map");
        const Tensor first = read.tensor(a);
        const Tensor second = read.tensor(b);
        const double limit = read.real(timeout);
        const WithoutGil release;
        return same_map(first, second, limit);
      },
      "a"_a, "b"_a, py::pos_only(), py::kw_only(), "timeout"_a = 10,
      "Whether two views of one source read the same element everywhere. Tries normal forms, then "
      "enumeration, then Z3 for up to `timeout` seconds. Undecided, it raises when used as a "
      "bool.");
}

void bind_contract(py::module_& module) {
  py::class_<Contract>(module, "_Contract", py::is_final())
      .def(py::init([](StrLike text, const py::dict& sizes, const std::string& name) {
        return Contract(Arguments("contract").text(text), read_sizes("contract", sizes), name);
      }))
      .def("check_arguments",
           [](const Contract& self, TensorsLike arguments) {
             std::vector<Tensor> tensors = Arguments("contract").tensors(arguments);
             const NamedSizes sizes = self.check_arguments(tensors);
             return py::make_tuple(to_python(std::move(tensors)), to_dict(sizes));
           })
      .def("check_results", [](const Contract& self, TensorsLike results, const py::dict& sizes) {
        std::vector<Tensor> tensors = Arguments("contract").tensors(results);
        self.check_results(tensors, read_sizes("contract", sizes));
        return to_python(std::move(tensors));
      });
}

}  // namespace

void bind_roles(py::module_& module) {
  bind_methods(module);
  bind_explanation(module);
  bind_comparison(module);
  bind_contract(module);
  module.def("_roles", [](const Tensor& x) { return to_string(roles::Roles{roles::axes_of(x)}); });
  module.def(
      "let",
      [](const py::args& args, const py::kwargs& keywords) {
        std::vector<std::pair<std::string, Operand>> arguments;
        for (const auto& [name, value] : keywords)
          arguments.emplace_back(py::str(name), Arguments("let").operand(value));
        return let(only_text("let", args), arguments);
      },
      Stub{"(text: str, /, **tensors_and_sizes: _Operand) -> Tensor"},
      "The tensor that a coordinate equation defines: `let('c[i, j] = sum[k](a[i, k] * b[k, j])', "
      "a=a, b=b)`. Keywords give its tensors, sizes, and the ranges that cannot be inferred. "
      "Statements separated by `;` may form a recurrence, as in `f[0] = 1; f[n in 1..N] = n * "
      "f[n-1]`, "
      "and the result is the tensor of the last.");
}

}  // namespace quorem::python
