#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "python/bindings/bindings.h"
#include "quorem/tensor.h"

namespace quorem::python {

/// While this thread traces with Dims that the user did not declare, a flag that is set once a Size
/// is seen not to be an int. Each Size of that trace owns it, which counts them. Otherwise null.
std::shared_ptr<bool> size_watch();

/// `quorem.Size`. Constant sizes are plain ints in Python.
struct SymbolicSize {
  Size value;
  std::shared_ptr<bool> watch = size_watch();
};

/// `quorem.FloatSize`, which holds an ops::Formula.
struct SymbolicFloat {
  Scalar value;
};

py::object to_python(const Size& size);
py::typing::Tuple<py::int_, py::ellipsis> to_python(const Shape& shape);
py::typing::Tuple<Tensor, py::ellipsis> to_python(std::vector<Tensor> tensors);
/// A path need not be UTF-8.
py::str decode_path(const std::string& text);

/// Null if it is not a Tensor.
Tensor* as_tensor(py::handle object);
bool is_sequence(py::handle object);

/// A new object for `x` itself, which goes on following its memory if `x` does.
py::object sharing(Tensor x);

/// For a read. Runs the kernels without the GIL.
Tensor realized(const Tensor& tensor);

/// A function of `quorem._interchange.arrays`, which is all that knows NumPy.
py::object interchange(const char* name);

/// Defines Size, Dim and FloatSize.
void bind_sizes(py::module_& module);

/// An argument that defaults to None.
inline py::arg_v or_none(const char* name) { return py::arg(name) = py::none(); }

/// Makes a function of the module a method of Tensor too.
void add_method(py::module_& module, const char* name);

/// Reads the arguments of one op. Bindings take any object, as a `Hint`, and convert it here, so
/// that an error names the op and the argument at fault, where pybind11's would print every tensor.
class Arguments {
 public:
  explicit Arguments(std::string_view operation) : operation_(operation) {}
  /// Arrays and lists become tensors on `device`, or on that of the first tensor among `operands`.
  /// If any of those is float64, Python's floats are too, so that they are not rounded on the way.
  Arguments(std::string_view operation, const Device& device)
      : operation_(operation), device_(device) {}
  Arguments(std::string_view operation, std::initializer_list<py::handle> operands);

  /// Arrays, lists and numbers are converted as by `asarray`.
  Tensor tensor(py::handle object) const;
  std::optional<Tensor> optional_tensor(py::handle object) const;
  std::vector<Tensor> tensors(py::handle sequence) const;
  Scalar scalar(py::handle object) const;
  std::optional<Scalar> try_scalar(py::handle object) const;
  Operand operand(py::handle object) const;
  std::optional<Operand> optional_operand(py::handle object) const;
  /// Nothing for a type that no tensor can be made of.
  std::optional<Operand> try_operand(py::handle object) const;

  int64_t integer(py::handle object) const;
  std::optional<int64_t> optional_integer(py::handle object) const;
  /// One integer or a sequence of them.
  std::vector<int64_t> integers(py::handle object) const;
  double real(py::handle object) const;
  std::optional<double> optional_real(py::handle object) const;
  Size size(py::handle object) const;
  /// One size or a sequence of them.
  Shape shape(py::handle object) const;
  std::optional<Shape> optional_shape(py::handle object) const;
  SizePairs pairs(py::handle sequence) const;
  /// NumPy's: one width, one pair, or a pair for each axis.
  SizePairs widths(py::handle object, int ndim) const;

  int axis(py::handle object) const;
  std::optional<int> optional_axis(py::handle object) const;
  /// A position, or the name of one of the roles of `x`.
  int axis_of(const Tensor& x, py::handle object) const;
  std::optional<int> optional_axis_of(const Tensor& x, py::handle object) const;
  std::vector<int> axis_list(py::handle object) const;
  Axes axes(py::handle object) const;
  std::vector<Subscript> subscripts(py::handle key) const;

  DType dtype(py::handle object) const;
  std::optional<DType> optional_dtype(py::handle object) const;
  /// None is the default device.
  Device device(py::handle object) const;
  std::optional<Device> optional_device(py::handle object) const;

  std::string text(py::handle object, std::string_view wanted = "a string") const;
  /// The position among `choices` of the string that was given for `option`.
  size_t choice(std::string_view option, py::handle object,
                std::initializer_list<std::string_view> choices) const;

  [[noreturn]] void refuse(py::handle object, std::string_view wanted) const;

 private:
  Subscript subscript(py::handle object) const;

  std::string_view operation_;
  std::optional<Device> device_;
  bool has_float64_ = false;
};

}  // namespace quorem::python
