#include <filesystem>
#include <string>
#include <type_traits>
#include <variant>

#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "quorem/checkpoint.h"

// `quorem._files` passes paths and names as bytes, since neither need be UTF-8.

namespace quorem::python {
namespace {

using Strings = std::vector<std::string>;
using StringPairs = std::vector<std::pair<std::string, std::string>>;

py::object to_text(const std::string& bytes) {
  PyObject* const text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape");
  if (text == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(text);
}

py::object to_object(const Metadata& metadata) {
  const auto convert = []<class Value>(const Value& value) -> py::object {
    if constexpr (std::is_same_v<Value, Metadata::List>) {
      py::list list(value.size());
      for (size_t k = 0; k < value.size(); ++k) list[k] = to_object(value[k]);
      return list;
    } else if constexpr (std::is_same_v<Value, std::string>) {
      return to_text(value);
    } else {
      return py::cast(value);
    }
  };
  return std::visit(convert, metadata.value);
}

Strings read_strings(const py::list& list) {
  Strings strings;
  for (const py::handle item : list) strings.push_back(item.cast<std::string>());
  return strings;
}

StringPairs read_pairs(const py::dict& dict) {
  StringPairs pairs;
  for (const auto& [key, value] : dict) {
    pairs.emplace_back(key.cast<std::string>(), value.cast<std::string>());
  }
  return pairs;
}

/// OSError picks the subclass that fits the number, such as FileNotFoundError.
void translate_filesystem_error(std::exception_ptr pointer) try {
  std::rethrow_exception(std::move(pointer));
} catch (const std::filesystem::filesystem_error& error) {
  const py::object path = decode_path(error.path1().native());
  py::set_error(PyExc_OSError, py::make_tuple(error.code().value(), error.code().message(), path));
}

py::dict expect(const Checkpoint& self, const py::dict& weights, const py::dict& sizes,
                const py::list& optional, const py::list& ignore) {
  WeightContract contract{read_pairs(weights), {}, read_strings(optional), read_strings(ignore)};
  for (const auto& [role, size] : sizes) {
    contract.sizes.emplace_back(py::str(role), Arguments("expect").size(size));
  }
  py::dict tensors;
  for (const auto& [name, tensor] : self.expect(contract)) tensors[to_text(name)] = tensor;
  return tensors;
}

}  // namespace

void bind_files(py::module_& module) {
  py::register_local_exception_translator(translate_filesystem_error);
  py::class_<Checkpoint>(module, "_Checkpoint", py::is_final())
      .def(py::init([](const std::string& path, const Device& device) {
        const WithoutGil release;
        return load(path, device);
      }))
      .def("format", &Checkpoint::format)
      .def("entries",
           [](const Checkpoint& self) {
             py::list entries;
             for (const auto& [name, dtype, shape, nbytes] : self.entries()) {
               entries.append(py::make_tuple(to_text(name), dtype, to_python(shape),
                                             nbytes ? py::cast(*nbytes) : py::none()));
             }
             return entries;
           })
      .def("metadata",
           [](const Checkpoint& self) {
             py::dict values;
             for (const std::string& key : self.metadata_keys()) {
               values[to_text(key)] = to_object(*self.metadata(key));
             }
             return values;
           })
      .def("tensor", &Checkpoint::operator[], py::call_guard<WithoutGil>())
      .def("expect", &expect, Stub{"-> dict[str, Tensor]"});
  module.def("_save",
             [](const std::string& path, const py::dict& tensors, const py::dict& metadata) {
               NamedTensors named;
               for (const auto& [name, tensor] : tensors) {
                 named.emplace_back(name.cast<std::string>(), tensor.cast<Tensor>());
               }
               const StringPairs strings = read_pairs(metadata);
               const WithoutGil release;
               save(path, named, strings);
             });
}

}  // namespace quorem::python
