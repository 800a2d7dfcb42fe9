#include "python/bindings/view_writes.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/runtime/graph/view_writes.h"
#include "core/tensor/primitives.h"
#include "python/bindings/arguments.h"
#include "python/bindings/control_flow.h"

namespace quorem::python {
namespace {

/// The objects that a view came from, which it does not keep alive.
struct Bases {
  std::weak_ptr<PyObject*> parent;
  /// The furthest that was alive when the view was made.
  std::weak_ptr<PyObject*> root;
};

/// The state of a Tensor object that is a view, or has views.
struct Links {
  std::shared_ptr<PyObject*> self;
  Bases bases;
  std::shared_ptr<graph::ViewWrite> write;
  /// How many of its views were assigned to, and not stored back as `x[i] += v` does.
  int changed_views = 0;
  bool counts_as_changed = false;
};

Links*& links_of(PyObject* tensor) {
  return *reinterpret_cast<Links**>(reinterpret_cast<py::detail::instance*>(tensor) + 1);
}

Links& make_links(py::handle tensor) {
  Links*& links = links_of(tensor.ptr());
  if (links == nullptr) links = new Links;
  return *links;
}

/// Views that were assigned to since the last read. Guarded by the GIL.
absl::flat_hash_set<PyObject*>& lately_assigned() {
  static auto& views = *new absl::flat_hash_set<PyObject*>;
  return views;
}

void deallocate(PyObject* tensor) {
  if (const std::unique_ptr<Links> links(std::exchange(links_of(tensor), nullptr));
      links != nullptr && links->write != nullptr) {
    lately_assigned().erase(tensor);
    links->write->abandon();
  }
  py::detail::pybind11_object_dealloc(tensor);
}

Bases bases_for_views_of(py::handle tensor) {
  Links& links = make_links(tensor);
  if (links.self == nullptr) links.self = std::make_shared<PyObject*>(tensor.ptr());
  return {links.self, links.bases.root.expired() ? links.bases.parent : links.bases.root};
}

std::vector<graph::NodePointer> targets_of(py::handle view) {
  std::vector<graph::NodePointer> targets;
  if (const Links* links = links_of(view.ptr())) {
    for (const auto& base : {links->bases.parent.lock(), links->bases.root.lock()}) {
      if (base != nullptr) targets.push_back(as_tensor(*base)->node());
    }
  }
  return targets;
}

/// Whether only movements lead from a target to `node`. Indexing by a tensor copies, as in NumPy.
bool is_view_of_any(const graph::Node& node, const std::vector<graph::NodePointer>& targets) {
  const auto lock = graph::lock_graphs();
  for (const graph::Node* each = &node;; each = each->operands().front().get()) {
    if (std::ranges::count(targets, each, &graph::NodePointer::get) != 0) return true;
    if (each->is_realized() || !std::holds_alternative<graph::Move>(each->primitive()))
      return false;
  }
}

/// Whether `node` was made for the view that held `before`, so that it can carry the write's mark.
/// A tape shares an Update, but an identity after each would stop store-to-load forwarding.
bool is_own_node(const graph::NodePointer& node, const graph::NodePointer& before) {
  const auto lock = graph::lock_graphs();
  if (node->is_realized()) return false;
  return node.use_count() == 1 ||
         (std::holds_alternative<graph::Update>(node->primitive()) &&
          node->operands().front() == before && node->view_write() == nullptr);
}

bool is_object(const std::weak_ptr<PyObject*>& base, py::handle object) {
  const std::shared_ptr<PyObject*> alive = base.lock();
  return alive != nullptr && *alive == object.ptr();
}

void count_as_changed(Links& view, bool is_changed) {
  if (std::exchange(view.counts_as_changed, is_changed) == is_changed) return;
  for (const auto& base : {view.bases.parent.lock(), view.bases.root.lock()}) {
    if (base != nullptr) links_of(*base)->changed_views += is_changed ? 1 : -1;
  }
}

bool shares_an_array(const graph::Node& node) {
  return node.is_volatile() && (!node.is_realized() || node.buffer()->is_borrowed());
}

bool is_dead(py::handle view, Py_ssize_t references, const char* question) {
  // From Python 3.14 on, references on the interpreter's stack may not be counted.
  if (PY_VERSION_HEX >= 0x030e0000 || references < 1) return false;
  const auto address = reinterpret_cast<uintptr_t>(view.ptr());
  return py::module_::import("quorem._liveness").attr(question)(address, references).cast<bool>();
}

// Slots, since a method's own arguments would hide how many references the caller holds.
template <auto kSlot, class... Others>
struct InPlace {
  static inline PyObject* (*plain)(PyObject*, Others...) = nullptr;

  static PyObject* call(PyObject* self, Others... others) try {
    const Py_ssize_t references = Py_REFCNT(self);
    Assignment assignment(self);
    auto result = py::reinterpret_steal<py::object>(plain(self, others...));
    if (result) assignment.finish_statement(references);
    return result.release().ptr();
  } catch (...) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }

  static void install(PyNumberMethods& methods) { plain = std::exchange(methods.*kSlot, &call); }
};

template <auto... kSlots>
void watch_operators(PyNumberMethods& methods) {
  (InPlace<kSlots, PyObject*>::install(methods), ...);
}

struct Rows {
  Tensor tensor;
  Bases bases;
  int64_t count;
  int64_t next = 0;
};

}  // namespace

void link_views(py::handle result, py::handle base) {
  if (as_tensor(base) == nullptr || result.is(base)) return;
  if (as_tensor(result) != nullptr) {
    make_links(result).bases = bases_for_views_of(base);
  } else if (is_sequence(result)) {
    for (const py::handle part : result) link_views(part, base);
  }
}

void prepare_for_views(PyHeapTypeObject& type) {
  type.ht_type.tp_basicsize += sizeof(void*);
  type.ht_type.tp_dealloc = &deallocate;
}

py::object rows_of(py::handle tensor) {
  const auto count = static_cast<int64_t>(py::len(tensor));
  return py::cast(Rows{as_result(*as_tensor(tensor)), bases_for_views_of(tensor), count});
}

Assignment::Assignment(py::handle target) : target_(target) {
  note_assignment_in_body(target);
  const Tensor* tensor = as_tensor(target);
  if (tensor == nullptr || (targets_of(target).empty() && !shares_an_array(*tensor->node())))
    return;
  const std::shared_ptr<graph::ViewWrite>& write = make_links(target).write;
  if (write != nullptr && write->is_used()) return;
  before_ = *tensor;
  was_read_ = write != nullptr && write->is_read();
  was_untouched_ = write == nullptr || write->is_untouched();
}

void Assignment::finish(bool is_used) {
  Tensor* view = before_ ? as_tensor(target_) : nullptr;
  if (view == nullptr || view->node() == before_->node()) return;
  std::shared_ptr<graph::ViewWrite>& write = make_links(target_).write;
  if (write == nullptr) {
    write = std::make_shared<graph::ViewWrite>();
    // NumPy's element is a scalar, and no view.
    const bool is_view = view->ndim() > 0 && is_view_of_any(*before_->node(), targets_of(target_));
    count_as_changed(make_links(target_), is_view);
  }
  if (is_used || view->format()) return write->mark_used();
  if (!is_own_node(view->node(), before_->node())) *view = primitives::identity(*view);
  view->node()->set_view_write(write);
  write->assigned(targets_of(target_), graph::current_line(), was_read_);
  lately_assigned().insert(target_.ptr());
}

void Assignment::finish_statement(Py_ssize_t references) {
  if (!before_ || as_tensor(target_)->node() == before_->node()) return;
  // One reference is the statement's own.
  if (was_untouched_ && is_dead(target_, references - 1, "is_dead_after_assignment")) {
    *as_tensor(target_) = *before_;
    mark_stored(target_, {});
    graph::refuse_lost_write(graph::current_line());
  }
  finish();
}

void mark_stored(py::handle value, py::handle target) {
  Links* links = as_tensor(value) != nullptr ? links_of(value.ptr()) : nullptr;
  if (links == nullptr || links->write == nullptr) return;
  links->write->mark_used();
  if (target && (is_object(links->bases.parent, target) || is_object(links->bases.root, target))) {
    count_as_changed(*links, false);
  }
}

void abandon_dead_views() {
  while (!lately_assigned().empty()) {
    const auto view = py::reinterpret_borrow<py::object>(*lately_assigned().begin());
    lately_assigned().erase(view.ptr());
    graph::ViewWrite& write = *links_of(view.ptr())->write;
    if (write.is_untouched() && is_dead(view, view.ref_count() - 1, "is_dead")) write.abandon();
  }
}

void bind_view_writes(py::module_& module) {
  using Methods = PyNumberMethods;
  Methods& methods = *reinterpret_cast<PyTypeObject*>(py::type::of<Tensor>().ptr())->tp_as_number;
  watch_operators<&Methods::nb_inplace_add, &Methods::nb_inplace_subtract,
                  &Methods::nb_inplace_multiply, &Methods::nb_inplace_true_divide,
                  &Methods::nb_inplace_floor_divide, &Methods::nb_inplace_remainder,
                  &Methods::nb_inplace_matrix_multiply, &Methods::nb_inplace_and,
                  &Methods::nb_inplace_or, &Methods::nb_inplace_xor, &Methods::nb_inplace_lshift,
                  &Methods::nb_inplace_rshift>(methods);
  InPlace<&Methods::nb_inplace_power, PyObject*, PyObject*>::install(methods);

  py::class_<Rows>(module, "_Rows")
      .def("__iter__", [](py::object self) { return self; })
      .def("__length_hint__", [](const Rows& rows) { return rows.count - rows.next; })
      .def("__next__", [](Rows& rows) {
        if (rows.next == rows.count) throw py::stop_iteration();
        py::object row = py::cast(rows.tensor[rows.next++]);
        make_links(row).bases = rows.bases;
        return row;
      });
  module.def("_has_changed_views", [](py::handle tensor) {
    const Links* links = as_tensor(tensor) != nullptr ? links_of(tensor.ptr()) : nullptr;
    return links != nullptr && links->changed_views > 0;
  });
  module.def("_shared_bytes", [](const Tensor& x) -> py::tuple {
    const graph::Node* node = x.node().get();
    if (!node->is_volatile()) return py::make_tuple(0, 0);
    auto lock = graph::lock_graphs();
    while (!node->is_realized()) node = node->operands().front().get();
    const auto start = reinterpret_cast<uintptr_t>(node->buffer()->host_data());
    const uintptr_t stop = start + node->buffer()->size();
    lock.unlock();
    return py::make_tuple(start, stop);
  });
  module.def(
      "_as_view_of",
      [](py::handle base, py::object view) {
        link_views(view, base);
        return view;
      },
      Stub{"-> Tensor"});
  module.def("_refuse_lost_writes", [](py::handle tensors) {
    if (!graph::has_lost_writes()) return;
    for (const Tensor& x : Arguments("grad").tensors(tensors))
      graph::refuse_lost_writes({&x.node(), 1});
  });
}

}  // namespace quorem::python
