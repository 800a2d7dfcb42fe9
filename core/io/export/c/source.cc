#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "codegen/emit/c/c_emitter.h"
#include "codegen/emit/c/c_writer.h"
#include "codegen/ir/overloaded.h"
#include "core/io/export/c/header.h"
#include "core/io/export/c/support.h"
#include "core/io/export/formats.h"
#include "core/io/files/disk.h"
#include "core/ir/message.h"

namespace quorem::exporting {
namespace {

using absl::Substitute;

/// The alignment of temporaries, constants and scratch.
constexpr int64_t kCacheLine = 64;
/// The limit on embedded constants. A linker's default code model reaches only 2 GiB, and a
/// compiler holds several copies of a string.
constexpr int64_t kMostEmbeddedBytes = int64_t{1} << 30;

Size whole_lines(const Size& bytes) {
  return kCacheLine * symbolic::ceil_divide(bytes, kCacheLine);
}

std::vector<std::string> numbered(std::string_view stem, size_t count) {
  std::vector<std::string> names(count);
  for (size_t k = 0; k < count; ++k) names[k] = message(stem, k);
  return names;
}

/// Appends a byte to a string literal, which compiles many times faster than a list of numbers.
void append_byte(std::string& text, unsigned char byte, bool precedes_digit) {
  // Two question marks may start a trigraph.
  if (absl::ascii_isprint(byte) && byte != '"' && byte != '\\' && byte != '?') {
    text += static_cast<char>(byte);
    return;
  }
  text += '\\';
  for (const int shift : {6, 3, 0}) {
    if (shift == 0 || precedes_digit || byte >> shift != 0) {
      text += static_cast<char>('0' + (byte >> shift & 7));
    }
  }
}

void write_literal(files::ReplacementFile& file, const std::string& bytes) {
  constexpr size_t kBytesInLine = 1024;
  constexpr size_t kLongestText = size_t{1} << 20;
  std::string text = "\"";
  for (size_t k = 0; k < bytes.size(); ++k) {
    if (k > 0 && k % kBytesInLine == 0) text += "\"\n\"";
    append_byte(text, bytes[k], absl::ascii_isdigit(bytes[k + 1]));
    if (text.size() >= kLongestText) {
      file.write(text);
      text.clear();
    }
  }
  file.write(text + "\";\n");
}

/// Writes all of the C file between its header and the values of its constants.
class SourceWriter {
 public:
  SourceWriter(const Routine& routine, const std::string& name)
      : routine_(routine),
        name_(name),
        dims_(numbered("size", routine.dims.size())),
        ports_(numbered("tensor", routine.ports.size())),
        prelude_(routine.target) {
    for (size_t k = 0; k < routine.buffers.size(); ++k) {
      offsets_.push_back(temporary_bytes_);
      if (k < ports_.size() || routine.buffers[k].values) continue;
      temporary_bytes_ = temporary_bytes_ + whole_lines(routine.buffers[k].bytes);
    }
  }

  std::string text() {
    const std::string kernels = define_kernels();
    const std::string functions = define_workspace_bytes() + define_run();
    return message(c_requirements(routine_.target),
                   c_with_flags(prelude_.text() + kernels, routine_.target),
                   c_helpers(name_, routine_.target, whole_lines(scratch_bytes_).offset()),
                   declare_constants(), functions);
  }

 private:
  /// Defines one function for each distinct kernel body. It takes its buffers in the order of the
  /// kernel's memories.
  std::string define_kernels() {
    std::string text = R"(
typedef void kernel(void* const* buffers, const uint64* words, void* scratch, int64 begin, int64 end);
)";
    std::vector<codegen::Kernel> distinct;
    for (const codegen::Kernel& kernel : routine_.kernels) {
      if (!functions_.emplace(kernel.body.get(), kernel.name).second) continue;
      distinct.push_back(kernel);
      int place = 0;
      for (codegen::Memory& memory : distinct.back().memories) {
        if (memory.space == codegen::Memory::Space::Argument) memory.slot = place++;
      }
      scratch_bytes_ = std::max(scratch_bytes_, codegen::scratch_bytes(kernel));
      // This declaration makes the definition static too. If it were inlined, strict aliasing would
      // let it be reordered with a kernel that sees the same temporary as another type.
      text += Substitute("__attribute__((noinline)) static kernel $0;\n", kernel.name);
    }
    return text + codegen::emit_functions(distinct, prelude_);
  }

  std::string declare_constants() const {
    std::string text;
    for (size_t k = 0; k < routine_.buffers.size(); ++k) {
      if (!routine_.buffers[k].values) continue;
      text += Substitute("\nstatic const char constant$0[$1 + 1] __attribute__((aligned($2)));", k,
                         routine_.buffers[k].bytes.offset(), kCacheLine);
    }
    return text.empty() ? text : text + "\n";
  }

  void check_dims(codegen::Writer& writer, const std::string& failure) const {
    for (size_t k = 0; k < dims_.size(); ++k) {
      const Size& dim = routine_.dims[k];
      writer.line(Substitute("if ($0 < $1 || $0 > $2) return $3;", dims_[k], dim.lower().offset(),
                             dim.upper().offset(), failure));
      writer.name(dim, dims_[k]);
    }
  }

  std::string define_workspace_bytes() {
    codegen::Writer writer(prelude_);
    check_dims(writer, "0");
    writer.line(
        Substitute("return needed_bytes($0, most_threads());", writer.print(temporary_bytes_)));
    return message("\n", c_workspace_head(name_, dims_), " {\n", writer.text(), "}\n");
  }

  static void define_array(codegen::Writer& writer, const char* declaration,
                           const std::vector<std::string>& lines) {
    writer.line(message(declaration, "[] = {"));
    for (const std::string& line : lines) writer.line("  " + line);
    writer.line("};");
  }

  void check_tensors(codegen::Writer& writer) const {
    static constexpr const char* kRoles[] = {"INPUT", "DONATED", "UPDATED", "OUTPUT"};
    std::vector<std::string> lines;
    for (size_t k = 0; k < ports_.size(); ++k) {
      const Port& port = routine_.ports[k];
      lines.push_back(Substitute("{$0, $1, $2, $3},  // $4", ports_[k],
                                 writer.print(routine_.buffers[k].bytes),
                                 port.format ? 1 : itemsize(port.dtype),
                                 kRoles[static_cast<int>(port.role)], routine_.identifiers[k]));
    }
    define_array(writer, "const struct tensor tensors", lines);
    writer.line(
        Substitute("if (!are_usable(tensors, $0)) return QUOREM_BAD_POINTER;", ports_.size()));
  }

  void define_words(codegen::Writer& writer) const {
    std::vector<std::string> lines;
    lines.reserve(routine_.arguments.size());
    for (const Size& word : routine_.arguments) {
      const bool is_counter = std::ranges::count(routine_.counter_variables, word) != 0;
      lines.push_back(word.is_constant() || is_counter
                          ? absl::StrCat("0x", absl::Hex(word.offset()), ",")
                          : writer.print(word) + ",");
    }
    if (lines.empty()) return writer.line("const uint64* const words = NULL;");
    define_array(writer, "uint64 words", lines);
  }

  std::string address(codegen::Writer& writer, size_t buffer) const {
    if (buffer < ports_.size()) return "(void*)" + ports_[buffer];
    if (routine_.buffers[buffer].values) return message("(void*)constant", buffer);
    return "call.memory + " + writer.print(offsets_[buffer]);
  }

  /// Writes a call of `launch`. Buffers are passed as varargs, since an array for each of thousands
  /// of launches is very slow to compile.
  void launch(codegen::Writer& writer, const codegen::Kernel& kernel) const {
    std::vector<int> buffers;
    for (const codegen::Memory& memory : kernel.memories) {
      if (memory.space == codegen::Memory::Space::Argument) buffers.push_back(memory.slot);
    }
    if (buffers.empty()) return;
    writer.line(Substitute("launch(&call, $0, $1, $2, $3, $4);", functions_.at(kernel.body.get()),
                           kernel.first_slot, writer.print(routine_.tasks(kernel)), buffers.size(),
                           absl::StrJoin(buffers, ", ")));
  }

  /// `depth` counts the enclosing counted loops.
  void write_commands(codegen::Writer& writer, const planning::Commands& commands,
                      int depth) const {
    namespace command = planning::command;
    const auto write_block = [&](const std::string& head, const planning::Commands& body) {
      writer.open_block(head);
      write_commands(writer, body, depth);
      writer.close();
    };
    const auto flag = [](int buffer) { return Substitute("*(const char*)buffers[$0]", buffer); };
    for (const planning::Command& each : commands) {
      std::visit(
          Overloaded{
              [&](const command::Launch& kernels) {
                for (int k = kernels.first; k < kernels.last; ++k)
                  launch(writer, routine_.kernels[k]);
              },
              [](const command::Call&) {},  // No Routine has one.
              [&](const command::Swap& swap) {
                writer.line(Substitute(
                    "{ void* held = buffers[$0]; buffers[$0] = buffers[$1]; buffers[$1] = held; }",
                    swap.first, swap.second));
              },
              [&](const command::For& loop) {
                writer.open_block(Substitute(loop.reverse
                                                 ? "for (int64 step$0 = $1; step$0-- > 0;)"
                                                 : "for (int64 step$0 = 0; step$0 < $1; ++step$0)",
                                             depth, writer.print(loop.count)));
                writer.line(Substitute("words[$0] = step$1;", loop.counter, depth));
                write_commands(writer, loop.body, depth + 1);
                writer.close();
              },
              [&](const command::While& loop) {
                write_block(message("while (", flag(loop.carried.front()), ")"), loop.body);
              },
              [&](const command::If& branch) {
                write_block(message("if (", flag(branch.condition), ")"), branch.taken);
                write_block("else", branch.otherwise);
              }},
          each.action);
    }
  }

  std::string define_run() {
    codegen::Writer writer(prelude_);
    writer.line("if (!is_supported()) return QUOREM_UNSUPPORTED_CPU;");
    check_dims(writer, "QUOREM_BAD_SIZE");
    check_tensors(writer);
    writer.line("struct call call;");
    writer.line(
        Substitute("if (!begin(&call, workspace, workspace_bytes, $0)) return QUOREM_NO_MEMORY;",
                   writer.print(temporary_bytes_)));
    define_words(writer);
    std::vector<std::string> addresses(routine_.buffers.size());
    for (size_t k = 0; k < addresses.size(); ++k) addresses[k] = address(writer, k) + ",";
    define_array(writer, "void* buffers", addresses);
    writer.line("call.words = words;");
    writer.line("call.buffers = buffers;");

    for (size_t k = 0; k < routine_.counter_variables.size(); ++k) {
      writer.name(routine_.counter_variables[k], message("step", k));
    }
    write_commands(writer, routine_.commands, 0);
    for (const auto& [from, to, bytes] : routine_.copies) {
      writer.line(Substitute("copy(buffers[$0], buffers[$1], $2);", to, from, writer.print(bytes)));
    }
    writer.line("int status = QUOREM_OK;");
    for (const planning::GatherCheck& check : routine_.checks) {
      const std::string count = writer.print(check.count);
      writer.line(Substitute("if (is_outside(buffers[$0], $1, $2)) status = QUOREM_BAD_INDEX;",
                             check.slot, count, writer.print(check.size)));
    }
    writer.line("free(call.allocated);");
    writer.line("return status;");
    return message("\n", c_run_head(routine_, name_, dims_, ports_), " {\n", writer.text(), "}\n");
  }

  const Routine& routine_;
  const std::string& name_;
  /// The parameters are numbered here, since users' names could be those of the kernels' macros.
  std::vector<std::string> dims_;
  std::vector<std::string> ports_;
  codegen::Prelude prelude_;
  std::unordered_map<const codegen::Block*, std::string> functions_;
  /// For each buffer that is a temporary, where it starts in the workspace.
  std::vector<Size> offsets_;
  Size temporary_bytes_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

void write_c(const std::filesystem::path& path, const Routine& routine, const std::string& name) {
  int64_t embedded = 0;
  for (const Routine::Buffer& buffer : routine.buffers) {
    if (buffer.values) embedded += buffer.bytes.offset();
  }
  if (embedded > kMostEmbeddedBytes) {
    throw std::invalid_argument(message("export: a C file embeds at most 1 GiB of tensors, not ",
                                        embedded, " bytes; pass the weights as arguments"));
  }

  // The source repeats its header, since the name of a file may not be fit for an #include.
  const std::string declarations = c_header(routine, name);
  files::ReplacementFile source(path);
  source.write(declarations + SourceWriter(routine, name).text());
  for (size_t k = 0; k < routine.buffers.size(); ++k) {
    if (!routine.buffers[k].values) continue;
    source.write(Substitute("\nstatic const char constant$0[$1 + 1] =\n", k,
                            routine.buffers[k].bytes.offset()));
    write_literal(source, routine.buffers[k].read());
  }
  files::ReplacementFile header(std::filesystem::path(path).replace_extension(".h"));
  header.write(declarations);
  header.finish();
  source.commit();
  header.commit();
}

}  // namespace quorem::exporting
