#include "quorem/viz.h"

#include <pybind11/stl.h>

#include <string_view>

#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"
#include "viz/diff.h"
#include "viz/html.h"
#include "viz/profile.h"
#include "viz/record/records.h"

namespace quorem::python {

void bind_viz(py::module_& module) {
  using Unlocked = py::call_guard<WithoutGil>;
  py::class_<viz::Trace>(module, "_Recorder")
      .def(py::init<int64_t>())
      .def("stop", &viz::Trace::stop)
      .def("json", &viz::Trace::json, Unlocked())
      .attr("DEFAULT_MAX_KERNELS") = viz::Trace::kDefaultMaxKernels;
  module.def("_page_for", &viz::page_for);
  module.def("_check_trace", [](std::string_view json) { viz::record::parse_trace(json); });
  module.def("_profile_of", [](std::string_view json) {
    return to_json(viz::profile_of(viz::record::parse_trace(json)));
  });
  module.def("_diff_expressions", &viz::diff_texts);
}

}  // namespace quorem::python
