#include "quorem/export.h"

#include <pybind11/stl.h>

#include <string>
#include <vector>

#include "core/io/export/formats.h"
#include "core/transforms/jit/trace.h"
#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"

// `quorem._export` names the tensors. It passes text as bytes, which need not be UTF-8.

namespace quorem::python {
namespace {

void export_plan(const std::string& path, const Plan& plan, py::handle inputs,
                 const std::vector<std::string>& names, const std::string& name,
                 const std::string& target) {
  const std::vector<Tensor> tensors = Arguments("export").tensors(inputs);
  const WithoutGil release;
  export_(path, plan, tensors, {name, target, names});
}

/// `function` gives the fields of exporting::Results, and `jitted` the options of `jit`.
void export_function(const std::string& path, py::handle function,
                     const runtime::TraceCache& jitted, py::handle examples,
                     const std::vector<std::string>& names, const std::string& name,
                     const std::string& target) {
  const Arguments read("export");
  const auto trace = [&](std::span<const Tensor> placeholders) {
    const py::tuple results =
        function(to_python(std::vector(placeholders.begin(), placeholders.end())));
    return exporting::Results{read.tensors(results[0]), results[1].cast<std::vector<size_t>>(),
                              results[2].cast<std::vector<std::string>>()};
  };
  const std::vector<Tensor> arguments = read.tensors(examples);
  const exporting::ExportedGraph exported =
      exporting::record(trace, {arguments, names, jitted.shapes(), jitted.donated()});
  const WithoutGil release;
  exporting::write(path, exported, name, target);
}

}  // namespace

void bind_export(py::module_& module) {
  module.def("_export_plan", &export_plan);
  module.def("_export_function", &export_function);
}

}  // namespace quorem::python
