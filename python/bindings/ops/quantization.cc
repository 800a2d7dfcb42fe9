#include "quorem/quantization.h"

#include <optional>
#include <string>

#include "codegen/ir/block_layout.h"
#include "python/bindings/arguments.h"
#include "quorem/errors.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;

BlockFormat read_format(const char* operation, py::handle name) {
  const std::string text = Arguments(operation).text(name, "a format's name");
  if (const auto format = find_block_format(text)) return *format;
  throw DTypeError(std::string(operation) + ": " + std::string(py::repr(name)) +
                   " is not a block format of Quorem's; they are " + codegen::list_formats("and"));
}

}  // namespace

void bind_quantization(py::module_& module) {
  py::reinterpret_borrow<py::class_<Tensor>>(module.attr("Tensor"))
      .def_property_readonly(
          "format",
          [](const Tensor& x) -> py::object {
            const std::optional<BlockFormat> format = x.format();
            if (!format) return py::none();
            return py::str(to_string(*format));
          },
          Stub{"-> str | None"},
          "The block format that a quantised tensor is stored in, such as 'Q4_K', or else None.");
  module.def(
      "quantize",
      [](TensorLike x, StrLike format) {
        return quantize(Arguments("quantize").tensor(x), read_format("quantize", format));
      },
      "x"_a, py::pos_only(), "format"_a,
      ("`x` rounded to " + codegen::list_writable_formats("or") +
       ", in blocks of 32 along its last axis.\n\n"
       "For quantised weights `w`, `quantize(x, 'Q8_0') @ w.T` multiplies integers, and is up to "
       "twice as fast as `x @ w.T`.")
          .c_str());
  module.def(
      "from_blocks",
      [](TensorLike blocks, StrLike format) {
        return from_blocks(Arguments("from_blocks").tensor(blocks),
                           read_format("from_blocks", format));
      },
      "blocks"_a, py::pos_only(), "format"_a,
      "The float32 tensor that uint8 `blocks` encode along their last axis. It stays packed.");
  module.def(
      "to_blocks", [](Hint<"Tensor"> x) { return to_blocks(Arguments("to_blocks").tensor(x)); },
      "x"_a, py::pos_only(), "The bytes of a quantised tensor, as `from_blocks` takes them.");
}

}  // namespace quorem::python
