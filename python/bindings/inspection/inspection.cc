#include <string>

#include "backends/default_device.h"
#include "backends/device.h"
#include "codegen/passes/layout/panels.h"
#include "core/ir/message.h"
#include "core/runtime/realize.h"
#include "core/tensor/reads.h"
#include "python/bindings/arguments.h"
#include "python/bindings/inspection/symbolic.h"
#include "quorem/inspect.h"
#include "symbolic/bounds/divisors.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using symbolic::IndexMap;

py::object source_element(const IndexMap& map, const py::args& element, const py::kwargs& named) {
  const Arguments read("at");
  symbolic::Substitution sizes;
  for (const Shape* shape : {&map.source_shape(), &map.shape()}) {
    for (const Size& size : *shape) {
      for (const Size& dim : variables(size)) {
        const char* const name = dim.name().c_str();
        if (named.contains(name)) sizes.emplace_back(dim, read.integer(named[name]));
      }
    }
  }
  const std::optional<std::vector<int64_t>> found = map.at(read.integers(element), sizes);
  return found ? py::object(to_python(Shape(found->begin(), found->end()))) : py::none();
}

py::tuple source_coordinates(const IndexMap& map) {
  py::list all;
  for (const symbolic::Index& coordinate : map.source_coordinates()) all.append(coordinate);
  return py::tuple(all);
}

void bind_index_map(py::module_& module) {
  py::class_<IndexMap>(module, "IndexMap",
                       "Which element of a source each element of a view reads.")
      .def_property_readonly(
          "shape", [](const IndexMap& map) { return to_python(map.shape()); },
          Stub{"-> tuple[_Size, ...]"}, "The view's shape.")
      .def_property_readonly(
          "source_shape", [](const IndexMap& map) { return to_python(map.source_shape()); },
          Stub{"-> tuple[_Size, ...]"}, "The source's shape.")
      .def_property_readonly(
          "source_coordinates", &source_coordinates, Stub{"-> tuple[Index, ...]"},
          "The source's element, with an index for each of its axes, over the view's i0, i1, ...")
      .def_property_readonly(
          "index",
          [](const IndexMap& map) {
            const symbolic::Expression valid = symbolic::with_signed_divisors(map.valid());
            return formula_object(symbolic::Formula(symbolic::with_signed_divisors(map.index()),
                                                    std::get<symbolic::Predicate>(valid)));
          },
          Stub{"-> Index"}, "The source's row-major address, over the view's i0, i1, ...")
      .def_property_readonly("unsimplified_index", &IndexMap::unsimplified_index,
                             "The address as the movements give it, before any rule.")
      .def_property_readonly("valid", &IndexMap::valid, "False in padding.")
      .def("at", &source_element,
           Stub{"(self, *cell: int, **sizes: int) -> tuple[int, ...] | None"},
           "The source's coordinates for one element, or None in padding. Keywords give Dims "
           "values.")
      .def("__repr__",
           [](const IndexMap& map) {
             return message("IndexMap(", map.shape(), " from ", map.source_shape(),
                            ", source_coordinates=", std::string(py::repr(source_coordinates(map))),
                            ", index=", to_string(map.index(), map.valid()),
                            ", valid=", to_string(map.valid()), ")");
           })
      .attr("__module__") = "quorem";
  module.def(
      "index_map",
      [](Hint<"Tensor"> view, Hint<"Tensor"> source) {
        const Arguments read("index_map");
        return index_map(read.tensor(view), read.optional_tensor(source));
      },
      "view"_a, "source"_a = py::none(),
      "Which element of the source each element of the view reads. The source defaults to the "
      "nearest "
      "ancestor that is named, not a view, or was passed to `realize`. Runs and allocates "
      "nothing.");
}

void bind_plan(py::module_& module) {
  py::class_<Plan::Kernel>(module, "Kernel", "One launch of a plan.")
      .def_readonly("name", &Plan::Kernel::name, "What its function is called in the code.")
      .def_readonly("source", &Plan::Kernel::source,
                    "The device's code: C for the CPU, and a disassembly for Vulkan.")
      .def_property_readonly(
          "words",
          [](const Plan::Kernel& kernel) {
            py::typing::List<py::int_> words;
            for (const uint32_t word : kernel.words) words.append(word);
            return words;
          },
          "The SPIR-V module. Empty for the CPU.")
      .def("__repr__", [](const Plan::Kernel& kernel) { return "Kernel(" + kernel.name + ")"; })
      .attr("__module__") = "quorem";
  py::class_<Plan>(module, "Plan", "What realising some tensors would run.")
      .def_property_readonly(
          "kernels",
          [](const Plan& self) {
            py::typing::List<Plan::Kernel> kernels;
            for (const Plan::Kernel& kernel : self.kernels) {
              kernels.append(kernel);
            }
            return kernels;
          },
          "In the order in which they run.")
      .def_readonly("temporary_bytes", &Plan::temporary_bytes, "Allocated besides the results.")
      .def("__repr__",
           [](py::handle self) {
             return py::str("Plan(kernels={0.kernels}, temporary_bytes={0.temporary_bytes})")
                 .format(self);
           })
      .attr("__module__") = "quorem";
  module.def(
      "plan",
      [](const py::args& args, DeviceLike device) {
        const Arguments read("plan");
        const std::vector<Tensor> tensors = read.tensors(args);
        if (device.is_none()) return plan(tensors);
        // This name alone may stand for a device that is not there.
        const bool is_vulkan = py::isinstance<py::str>(device) && py::str("vulkan").equal(device);
        return plan(tensors, is_vulkan ? "vulkan" : read.device(device).name());
      },
      "device"_a = py::none(), Stub{"(*tensors: Tensor, device: _Device | None = None) -> Plan"},
      "What realising the tensors together would run, on their own device or another. Runs and "
      "compiles nothing, so planning for 'vulkan' needs no such device.");
}

/// For tests, benchmarks and debugging.
void bind_probes(py::module_& module) {
  module.def("_set_default_device", [](DeviceLike device) {
    backends::set_default_device(Arguments("_set_default_device").device(device).backend());
  });
  module.def("_interpret", &reads::interpret);
  module.def("_program", [](const py::args& args) {
    return to_string(
        runtime::snapshot(reads::nodes_of(Arguments("_program").tensors(args))).program);
  });
  module.def(
      "_statistics",
      [](DeviceLike device) {
        const auto counts = Arguments("_statistics").device(device).backend().statistics();
        return py::dict("live_bytes"_a = counts.live_bytes, "peak_bytes"_a = counts.peak_bytes,
                        "cached_bytes"_a = counts.cached_bytes,
                        "compilations"_a = counts.compilations, "functions"_a = counts.functions,
                        "compiler_runs"_a = counts.compiler_runs,
                        "kernel_launches"_a = counts.kernel_launches);
      },
      "device"_a = py::none(), Stub{"-> dict[str, int]"});
  module.def(
      "_panel_width",
      [](DeviceLike device) {
        const codegen::Target target = Arguments("_panel_width").device(device).backend().target();
        return target.is_gpu() ? 0 : codegen::panel_width(DType::Float32, target);
      },
      "device"_a);
  module.def(
      "_reset_peak_bytes",
      [](DeviceLike device) {
        Arguments("_reset_peak_bytes").device(device).backend().reset_peak_bytes();
      },
      "device"_a = py::none());
}

}  // namespace

void bind_inspection(py::module_& module) {
  bind_index_map(module);
  bind_plan(module);
  bind_probes(module);
}

}  // namespace quorem::python
