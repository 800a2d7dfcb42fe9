#include "core/io/export/c/header.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "core/ir/message.h"

namespace quorem::exporting {
namespace {

constexpr const char* kHeader =
    R"(// Exported by Quorem for $1. Build it with GCC 12 or Clang 14, or a later one:
//   cc -O2 -c FILE.c    and with -fopenmp, it uses threads
#ifndef $0_QUOREM_EXPORT
#define $0_QUOREM_EXPORT

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The same in every export.
#define QUOREM_OK 0
#define QUOREM_UNSUPPORTED_CPU 1
#define QUOREM_BAD_SIZE 2
#define QUOREM_BAD_POINTER 3
#define QUOREM_NO_MEMORY 4
#define QUOREM_BAD_INDEX 5

// Returns QUOREM_OK or an error. Tensors are row-major, and aligned to their elements.
$2//
// A null `workspace` is allocated for the call. Calls may run at once, each in its own workspace.
$3;

// The workspace that a call needs, at any alignment. It is 0 for a size out of bounds.
$4;

// What a result of $0_run means, in words.
const char* $0_status_text(int status);

#ifdef __cplusplus
}
#endif

#endif
)";

std::string element_type(const Port& port) {
  if (port.format) return "uint8_t";
  if (port.dtype == DType::Bool) return "bool";
  if (is_integer(port.dtype)) return message(port.dtype, "_t");
  if (itemsize(port.dtype) == 2) return "uint16_t";
  return real_dtype(port.dtype) == DType::Float32 ? "float" : "double";
}

std::string describe_port(const Port& port) {
  const char* parts = is_complex(port.dtype) ? " as pairs of real and imaginary parts" : "";
  const std::string type = port.format ? message(to_string(*port.format), " ", port.shape, " in ",
                                                 port.bytes(), " bytes")
                                       : message(port.dtype, " ", port.shape, parts);
  switch (port.role) {
    case Port::Role::Input:
      return "input    " + type;
    case Port::Role::Donated:
      return "input    " + type + ", whose memory may be given for an output too";
    case Port::Role::Updated:
      return "updated  " + type;
    case Port::Role::Output:
      break;
  }
  return "output   " + type;
}

/// A comment for each tensor whose identifier is not its name, as when keys `W` and `w` collide.
std::string describe_places(const Routine& routine) {
  std::string text;
  for (size_t k = 0; k < routine.ports.size(); ++k) {
    const std::string& place = routine.ports[k].name;
    if (absl::StrReplaceAll(place, {{".", "_"}}) == routine.identifiers[k]) continue;
    text += message("// ", routine.identifiers[k], " is \"", absl::CHexEscape(place), "\".\n");
  }
  return text;
}

std::string describe_arguments(const Routine& routine) {
  size_t width = 0;
  for (const Size& dim : routine.dims) width = std::max(width, dim.name().size());
  for (const std::string& name : routine.identifiers) width = std::max(width, name.size());
  std::string text;
  const auto add = [&](const std::string& name, const std::string& description) {
    text += message("//   ", name, std::string(width + 2 - name.size(), ' '), description, "\n");
  };
  for (const Size& dim : routine.dims) {
    add(dim.name(), message("size     from ", dim.lower(), " to ", dim.upper()));
  }
  for (size_t k = 0; k < routine.ports.size(); ++k) {
    add(routine.identifiers[k], describe_port(routine.ports[k]));
  }
  return text + describe_places(routine);
}

std::vector<std::string> size_parameters(const std::vector<std::string>& dims) {
  std::vector<std::string> parameters = dims;
  for (std::string& parameter : parameters) parameter.insert(0, "int64_t ");
  return parameters;
}

std::string function_head(const std::string& start, const std::vector<std::string>& parameters) {
  constexpr size_t kLongestLine = 98;
  const std::string line =
      message(start, "(", parameters.empty() ? "void" : absl::StrJoin(parameters, ", "), ")");
  return line.size() <= kLongestLine || parameters.empty()
             ? line
             : message(start, "(\n    ", absl::StrJoin(parameters, ",\n    "), ")");
}

}  // namespace

std::string c_run_head(const Routine& routine, const std::string& name,
                       const std::vector<std::string>& dims,
                       const std::vector<std::string>& ports) {
  std::vector<std::string> parameters = size_parameters(dims);
  for (size_t k = 0; k < ports.size(); ++k) {
    const Port& port = routine.ports[k];
    const bool is_written = port.role == Port::Role::Updated || port.role == Port::Role::Output;
    parameters.push_back(message(is_written ? "" : "const ", element_type(port), "* ", ports[k]));
  }
  parameters.insert(parameters.end(), {"void* workspace", "size_t workspace_bytes"});
  return function_head("int " + name + "_run", parameters);
}

std::string c_workspace_head(const std::string& name, const std::vector<std::string>& dims) {
  return function_head("size_t " + name + "_workspace_bytes", size_parameters(dims));
}

std::string c_header(const Routine& routine, const std::string& name) {
  std::vector<std::string> dims;
  dims.reserve(routine.dims.size());
  for (const Size& dim : routine.dims) dims.push_back(dim.name());
  return absl::Substitute(
      kHeader, name, message(to_string(routine.target.instructions)), describe_arguments(routine),
      c_run_head(routine, name, dims, routine.identifiers), c_workspace_head(name, dims));
}

}  // namespace quorem::exporting
