#include "quorem/export.h"

#include <stdexcept>

#include "absl/strings/escaping.h"
#include "core/io/export/formats.h"
#include "core/io/export/names.h"
#include "core/ir/message.h"

namespace quorem {
namespace exporting {
namespace {

using codegen::InstructionSet;
using codegen::Target;

[[noreturn]] void refuse_target(const std::string& target, std::string_view choices) {
  throw std::invalid_argument(
      message("export: '", absl::CHexEscape(target), "' is not a target for ", choices));
}

Target c_target(const std::string& name) {
  if (name.empty() || name == "cpu") {
    Target target = backends::cpu_device().target();
    // AArch64 has no portable way to ask a processor for its dot products.
    if (target.instructions == InstructionSet::Neon) target.dots_bytes = false;
    return target;
  }
  using enum InstructionSet;
  for (const InstructionSet instructions : {Sse2, Avx2, Avx512, Neon}) {
    if (name != to_string(instructions)) continue;
    Target target = Target::of(instructions);
    // The machine is unknown, so the work is cut up for a usual one.
    target.threads = 4;
    return target;
  }
  refuse_target(name,
                "C, which takes cpu, sse2, avx2, avx512 or neon; for Vulkan, export to .json");
}

Target spirv_target(const std::string& name) {
  if (name.starts_with("vulkan")) {
    // The modules may rely only on what a description can require of another device.
    Target target = backends::find_device(name).target();
    codegen::Gpu& gpu = target.gpu;
    gpu.divides_exactly = gpu.is_inexact = false;
    gpu.converts_float16 = gpu.converts_float16 && gpu.keeps_float16_subnormals;
    gpu.float16_matrices = gpu.bfloat16_matrices = {};
    gpu.loop_steps = codegen::Gpu().loop_steps;
    return target;
  }
  if (!name.empty()) {
    refuse_target(name, "SPIR-V, which takes a Vulkan device or none; for a CPU, export to .c");
  }
  Target target = Target::of(InstructionSet::Spirv);
  target.gpu.folds_unsoundly = true;  // The driver is unknown.
  return target;
}

}  // namespace

void write(const std::filesystem::path& path, const ExportedGraph& exported,
           const std::string& name, const std::string& target) {
  const bool is_c = path.extension() == ".c";
  if (!is_c && path.extension() != ".json") {
    throw std::invalid_argument(
        message("export: the ending of '", absl::CHexEscape(path.filename().native()),
                "' names no format; end it in .c for C, or in .json for SPIR-V"));
  }
  const std::string checked_name = export_name(name, path);
  const Routine routine = make_routine(exported, is_c ? c_target(target) : spirv_target(target));
  (is_c ? write_c : write_spirv)(path, routine, checked_name);
}

}  // namespace exporting

void detail::export_function(const std::filesystem::path& path, const Traces::Function& function,
                             const ArgumentShapes& shapes, std::span<const Tensor> examples,
                             const ExportOptions& options) {
  const auto trace = [&](std::span<const Tensor> placeholders) {
    return exporting::Results{.tensors = function(placeholders), .names = options.outputs};
  };
  exporting::write(path, exporting::record(trace, {examples, options.inputs, shapes}), options.name,
                   options.target);
}

void export_(const std::filesystem::path& path, const Plan& plan, const std::vector<Tensor>& inputs,
             const ExportOptions& options) {
  exporting::write(path, exporting::record(plan, inputs, options.inputs, options.outputs),
                   options.name, options.target);
}

}  // namespace quorem
