#include <optional>
#include <utility>
#include <vector>

#include "core/ir/message.h"
#include "core/ir/origin.h"
#include "python/bindings/arguments.h"
#include "quorem/optimizers.h"

namespace quorem::python {
namespace {

using py::handle;

nn::SGD sgd_of(const Arguments& read, handle self) {
  return {read.real(self.attr("lr")), read.real(self.attr("momentum")),
          read.real(self.attr("dampening")), read.real(self.attr("weight_decay")),
          py::bool_(self.attr("nesterov"))};
}

template <class Adam>
Adam adam_of(const Arguments& read, handle self) {
  const py::object betas = self.attr("betas");
  if (!is_sequence(betas) || py::len(betas) != 2) read.refuse(betas, "a pair of betas");
  return {read.real(self.attr("lr")),
          {read.real(betas[py::int_(0)]), read.real(betas[py::int_(1)])},
          read.real(self.attr("eps")),
          read.real(self.attr("weight_decay"))};
}

/// The step, and then a tuple for each moment.
py::list to_list(nn::OptimizerState state) {
  py::list parts;
  parts.append(state.step);
  for (std::vector<Tensor>& moment : state.moments) parts.append(to_python(std::move(moment)));
  return parts;
}

/// Over flat lists, for the classes in `quorem.nn._optimizers`.
template <class Optimizer>
void bind_optimizer(py::module_& module, const char* name, const char* suffix,
                    Optimizer (*convert)(const Arguments&, handle)) {
  module.def(message("_init_", suffix).c_str(), [name, convert](handle self, TensorsLike params) {
    const Arguments read(name, {params});
    return to_list(convert(read, self).init(read.tensors(params)));
  });
  module.def(
      message("_update_", suffix).c_str(),
      [name, convert](handle self, TensorsLike params, TensorsLike grads, TensorLike step,
                      handle moments, Hint<"_Operand | None"> lr) {
        const Arguments read(name, {params});
        nn::OptimizerState state{read.tensor(step)};
        for (const handle moment : moments) state.moments.push_back(read.tensors(moment));
        nn::OptimizerUpdate next = [&] {
          const graph::OriginScope scope(name);
          return convert(read, self)
              .update(read.tensors(params), read.tensors(grads), state, read.optional_operand(lr));
        }();
        return py::make_tuple(to_python(std::move(next.params)), to_list(std::move(next.state)));
      });
}

}  // namespace

void bind_optimizers(py::module_& module) {
  bind_optimizer(module, "SGD", "sgd", sgd_of);
  bind_optimizer(module, "AdamW", "adamw", adam_of<nn::AdamW>);
  bind_optimizer(module, "Adam", "adam", adam_of<nn::Adam>);
  module.def("_global_norm", [](TensorsLike tensors) {
    const graph::OriginScope scope("global_norm");
    return nn::global_norm(Arguments("global_norm", {tensors}).tensors(tensors));
  });
  module.def("_clip_by_global_norm", [](TensorsLike tensors, OperandLike max_norm) {
    const graph::OriginScope scope("clip_by_global_norm");
    const Arguments read("clip_by_global_norm", {tensors});
    return to_python(nn::clip_by_global_norm(read.tensors(tensors), read.operand(max_norm)));
  });
}

}  // namespace quorem::python
