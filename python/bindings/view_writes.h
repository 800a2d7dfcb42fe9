#pragma once

#include <optional>

#include "python/bindings/bindings.h"

// Which Tensor objects are views of which, so that a write to one does not vanish. See
// core/runtime/graph/view_writes.h.

namespace quorem::python {

/// Among the options of a binding: what it returns is a view of its first argument, or a sequence
/// of them.
struct ReturnsViews {};

void link_views(py::handle result, py::handle base);

/// Gives Tensor's objects room for their links.
void prepare_for_views(PyHeapTypeObject& type);

/// An iterator over the views along the first axis of a Tensor, as it is now.
py::object rows_of(py::handle tensor);

/// Brackets any call that may assign to a Tensor object: made before it, and finished after.
class Assignment {
 public:
  /// Any other object is ignored.
  explicit Assignment(py::handle target);

  /// `is_used` says that the new value has been used already.
  void finish(bool is_used = false);
  /// As `finish`, for a statement whose target had `references` references. If the program will
  /// never use the view again, this undoes the assignment and throws.
  void finish_statement(Py_ssize_t references);

 private:
  py::handle target_;
  /// Nothing unless the target is a view.
  std::optional<Tensor> before_;
  bool was_read_ = false;
  bool was_untouched_ = true;
};

/// `value` is being assigned to a part of `target`, which uses it.
void mark_stored(py::handle value, py::handle target);

/// To be called before a read. Reports the writes to views that only dead variables hold.
void abandon_dead_views();

}  // namespace quorem::python

template <>
struct pybind11::detail::process_attribute<quorem::python::ReturnsViews>
    : process_attribute_default<quorem::python::ReturnsViews> {
  static void postcall(function_call& call, handle result) {
    if (result) quorem::python::link_views(result, call.args[0]);
  }
};
