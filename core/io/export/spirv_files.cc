#include <algorithm>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "codegen/emit/spirv/shader.h"
#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/overloaded.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/ir/tables.h"
#include "codegen/passes/hazards.h"
#include "core/io/export/formats.h"
#include "core/io/files/disk.h"
#include "core/ir/message.h"
#include "symbolic/expression/traversal.h"

namespace quorem::exporting {
namespace {

using Json = nlohmann::ordered_json;
using codegen::spirv::Feature;

/// To be incremented when a host that follows docs/export.md would misread a new description.
/// A description takes the lowest version that can hold it.
constexpr int kStraightVersion = 1;
constexpr int kControlFlowVersion = 2;

/// An integer, the name of a size, or `[operator, left, right]`.
Json expression(const Size& size) {
  switch (size.kind()) {
    case Size::Kind::Constant:
      return size.offset();
    case Size::Kind::Variable:
      return size.name();
    case Size::Kind::Sum:
      break;
    default:
      if (const auto plain = symbolic::lowered(size)) return expression(*plain);
      static const std::map<Size::Kind, const char*> kOperators = {{Size::Kind::Quotient, "//"},
                                                                   {Size::Kind::Product, "*"},
                                                                   {Size::Kind::Minimum, "min"},
                                                                   {Size::Kind::Maximum, "max"}};
      return Json::array({kOperators.at(size.kind()), expression(size.operands()[0]),
                          expression(size.operands()[1])});
  }
  Json sum;
  for (const auto& [coefficient, atom] : size.terms()) {
    Json term = expression(atom);
    if (coefficient != 1) term = Json::array({"*", coefficient, term});
    sum = sum.is_null() ? term : Json::array({"+", sum, term});
  }
  return size.offset() == 0 ? sum : Json::array({"+", sum, size.offset()});
}

/// Describes a scalar argument. Bits are a hex string, since JSON parsers may round 64-bit numbers.
Json describe_word(const Size& word) {
  if (!word.is_constant()) return {{"size", expression(word)}};
  return {{"bits", absl::StrCat(absl::Hex(word.offset()))}};
}

/// A line for each key, and for each item of a list.
std::string print_by_lines(const Json& description) {
  const auto compact = [](const Json& value) {
    return value.dump(-1, ' ', true, Json::error_handler_t::replace);
  };
  std::vector<std::string> entries;
  for (const auto& [key, value] : description.items()) {
    std::string text;
    if (value.is_array()) {
      for (const Json& item : value)
        text += message(text.empty() ? "[" : ",", "\n    ", compact(item));
    }
    entries.push_back(message("  \"", key, "\": ", text.empty() ? compact(value) : text + "\n  ]"));
  }
  return "{\n" + absl::StrJoin(entries, ",\n") + "\n}\n";
}

/// What the names of the files beside the description start with. It is the description's own, so
/// that two exports in one folder share no file.
std::string stem_of(const std::filesystem::path& path) try {
  std::ignore = Json(path.stem().native()).dump();
  return path.stem();
} catch (const Json::type_error&) {
  throw std::invalid_argument(message("export: the file name '",
                                      absl::CHexEscape(path.filename().native()),
                                      "' is not UTF-8, so JSON cannot hold it; choose another"));
}

class SpirvWriter {
 public:
  SpirvWriter(const std::filesystem::path& path, const Routine& routine, const std::string& name)
      : path_(path),
        stem_(stem_of(path)),
        routine_(routine),
        gpu_(routine.target.gpu),
        name_(name) {}

  void write() {
    files::ReplacementFile description(path_);
    Json steps = steps_of(routine_.commands);
    const bool is_straight = std::ranges::all_of(routine_.commands, [](const auto& command) {
      return std::holds_alternative<planning::command::Launch>(command.action);
    });
    const int version = is_straight ? kStraightVersion : kControlFlowVersion;
    for (const auto& [from, to, bytes] : routine_.copies) {
      steps.push_back({{"kind", "copy"},
                       {"barrier", true},
                       {"from", from},
                       {"to", to},
                       {"bytes", expression(bytes)}});
    }
    description.write(print_by_lines({{"format", "quorem-spirv"},
                                      {"version", version},
                                      {"name", name_},
                                      {"requires", requirements()},
                                      {"sizes", sizes()},
                                      {"buffers", buffers()},
                                      {"modules", modules_},
                                      {"steps", steps},
                                      {"checks", checks()}}));
    description.finish();
    for (files::ReplacementFile& file : files_) file.finish();
    for (files::ReplacementFile& file : files_) file.commit();
    description.commit();
  }

 private:
  files::ReplacementFile& add_file(const std::string& name) {
    return files_.emplace_back(path_.parent_path() / name);
  }

  /// Kernels with identical SPIR-V share a module file.
  size_t module_of(const codegen::Kernel& kernel, const codegen::spirv::Shader& shader) {
    const auto [found, is_new] = numbers_.emplace(shader.words, modules_.size());
    if (!is_new) return found->second;
    const std::string file = message(stem_, ".", found->second, ".spv");
    files::ReplacementFile& written = add_file(file);
    written.write(
        {reinterpret_cast<const char*>(shader.words.data()), std::span(shader.words).size_bytes()});
    written.finish();
    modules_.push_back(
        {{"file", file}, {"full_subgroups", shader.features.contains(Feature::Subgroups)}});
    features_.insert(shader.features.begin(), shader.features.end());
    invocations_ = std::max(invocations_, codegen::largest(kernel.invocation) + 1);
    shared_bytes_ = std::max(shared_bytes_, codegen::effects_of(kernel).scratch_bytes);
    return found->second;
  }

  Json grid_of(const codegen::Kernel& kernel) {
    const Size tasks = symbolic::maximum(routine_.tasks(kernel), 0);
    const bool is_one_row = codegen::largest(tasks) <= gpu_.grid_width;
    const Size width = is_one_row ? tasks : symbolic::minimum(tasks, gpu_.grid_width);
    const Size height = is_one_row ? 1 : symbolic::ceil_divide(tasks, gpu_.grid_width);
    width_ = std::max(width_, codegen::largest(width));
    height_ = std::max(height_, codegen::largest(height));
    return Json::array({expression(width), expression(height), 1});
  }

  /// The kernels' constant tables are more constants, after the routine's buffers.
  int buffer_of_table(int number) {
    const auto table = static_cast<codegen::Table>(number);
    if (std::ranges::count(tables_, table) == 0) tables_.push_back(table);
    return static_cast<int>(std::ssize(routine_.buffers) +
                            (std::ranges::find(tables_, table) - tables_.begin()));
  }

  Json dispatch(const codegen::Kernel& kernel, bool waits) {
    const codegen::spirv::Shader shader = codegen::spirv::emit(kernel, routine_.target);
    const std::vector<Size>& words = routine_.arguments;
    Json table = Json::array();
    for (const auto& [kind, number] : shader.table) {
      using enum codegen::spirv::TableEntry::Kind;
      table.push_back(kind == Parameter
                          ? describe_word(words[kernel.first_slot + number])
                          : Json{{"address", kind == Address ? number : buffer_of_table(number)}});
    }
    // As in PushConstants.
    Json pushed = Json::array({Json{{"address", "table"}}, describe_word(0)});
    for (size_t k = 0; k < std::min(kernel.sizes.size(), codegen::spirv::kMostPushedSizes); ++k) {
      pushed.push_back(describe_word(words[k]));
    }
    return {{"kind", "dispatch"},
            {"barrier", waits},
            {"module", module_of(kernel, shader)},
            {"grid", grid_of(kernel)},
            {"push_constants", pushed},
            {"table", table}};
  }

  Json steps_of(const planning::Commands& commands) {
    namespace command = planning::command;
    Json steps = Json::array();
    const auto add = [&](const char* kind, const Json& fields) {
      steps.push_back({{"kind", kind}, {"barrier", true}});
      steps.back().update(fields);
    };
    for (const planning::Command& each : commands) {
      std::visit(
          Overloaded{[&](const command::Launch& launch) {
                       codegen::Hazards hazards;
                       for (int k = launch.first; k < launch.last; ++k) {
                         const bool follows = k == launch.first && !routine_.sections.empty();
                         steps.push_back(dispatch(routine_.kernels[k],
                                                  hazards.add(routine_.kernels[k]) || follows));
                       }
                     },
                     [](const command::Call&) {},  // No Routine has one.
                     [&](const command::Swap& swap) {
                       add("swap", {{"buffers", Json::array({swap.first, swap.second})}});
                     },
                     [&](const command::For& loop) {
                       add("for", {{"counter", routine_.arguments[loop.counter].name()},
                                   {"count", expression(loop.count)},
                                   {"reverse", loop.reverse},
                                   {"steps", steps_of(loop.body)}});
                     },
                     [&](const command::While& loop) {
                       add("while",
                           {{"condition", loop.carried.front()}, {"steps", steps_of(loop.body)}});
                     },
                     [&](const command::If& branch) {
                       add("if", {{"condition", branch.condition},
                                  {"then", steps_of(branch.taken)},
                                  {"else", steps_of(branch.otherwise)}});
                     }},
          each.action);
    }
    return steps;
  }

  Json requirements() const {
    Json features = Json::array({"bufferDeviceAddress"});
    for (const Feature feature : features_) features.push_back(to_string(feature));
    Json properties = Json::object();
    const bool has_subgroups = features_.contains(Feature::Subgroups);
    if (has_subgroups) properties["subgroupSize"] = gpu_.subgroup;
    for (const auto& [is_demanded, control] :
         {std::pair{gpu_.keeps_special_values, "shaderSignedZeroInfNanPreserveFloat"},
          {gpu_.keeps_subnormals, "shaderDenormPreserveFloat"},
          {gpu_.rounds_to_even, "shaderRoundingModeRTEFloat"}}) {
      if (!is_demanded) continue;
      properties[message(control, 32)] = true;
      if (features_.contains(Feature::Float64)) properties[message(control, 64)] = true;
      if (features_.contains(Feature::Float16)) properties[message(control, 16)] = true;
    }
    if (features_.contains(Feature::Float16)) properties["shaderDenormPreserveFloat16"] = true;
    return {{"vulkan", has_subgroups || features_.contains(Feature::Dots) ? "1.3" : "1.2"},
            {"features", features},
            {"properties", properties},
            {"limits",
             {{"maxComputeWorkGroupCount", {width_, height_, 1}},
              {"maxComputeWorkGroupSize", {invocations_, 1, 1}},
              {"maxComputeWorkGroupInvocations", invocations_},
              {"maxComputeSharedMemorySize", shared_bytes_}}}};
  }

  Json sizes() const {
    Json list = Json::array();
    for (const Size& dim : routine_.dims) {
      list.push_back(
          {{"name", dim.name()}, {"lower", dim.lower().offset()}, {"upper", dim.upper().offset()}});
    }
    return list;
  }

  Json describe_port(size_t number) const {
    static constexpr const char* kKinds[] = {"input", "donated", "updated", "output"};
    const Port& port = routine_.ports[number];
    Json shape = Json::array();
    for (const Size& size : port.shape) shape.push_back(expression(size));
    return {{"kind", kKinds[static_cast<int>(port.role)]},
            {"name", routine_.identifiers[number]},
            {"place", port.name},
            {"dtype", port.format ? to_string(*port.format) : to_string(port.dtype)},
            {"shape", shape}};
  }

  /// Writes the constants too.
  Json buffers() {
    const std::string file = stem_ + ".constants";
    files::ReplacementFile* constants = nullptr;
    int64_t offset = 0;
    Json list = Json::array();
    const auto add_constant = [&](std::string_view bytes) {
      if (constants == nullptr) constants = &add_file(file);
      constants->write(bytes);
      return Json{{"kind", "constant"},
                  {"file", file},
                  {"offset", std::exchange(offset, offset + std::ssize(bytes))},
                  {"bytes", bytes.size()}};
    };
    for (const Routine::Buffer& buffer : routine_.buffers) {
      Json entry = {{"kind", "temporary"}};
      if (list.size() < routine_.ports.size()) entry = describe_port(list.size());
      if (buffer.values) entry = add_constant(buffer.read());
      entry["bytes"] = expression(buffer.bytes);
      list.push_back(std::move(entry));
    }
    for (const codegen::Table table : tables_) {
      const std::span<const uint32_t> words = words_of(table);
      list.push_back(
          add_constant({reinterpret_cast<const char*>(words.data()), words.size_bytes()}));
    }
    return list;
  }

  Json checks() const {
    Json list = Json::array();
    for (const planning::GatherCheck& check : routine_.checks) {
      list.push_back({{"buffer", check.slot},
                      {"indices", expression(check.count)},
                      {"size", expression(check.size)}});
    }
    return list;
  }

  const std::filesystem::path& path_;
  std::string stem_;
  const Routine& routine_;
  const codegen::Gpu& gpu_;
  const std::string& name_;
  std::deque<files::ReplacementFile> files_;
  std::map<std::vector<uint32_t>, size_t> numbers_;
  std::vector<codegen::Table> tables_;
  Json modules_ = Json::array();
  // What the steps so far ask of a device.
  std::set<Feature> features_;
  int64_t invocations_ = 1;
  int64_t shared_bytes_ = 0;
  int64_t width_ = 1;
  int64_t height_ = 1;
};

}  // namespace

void write_spirv(const std::filesystem::path& path, const Routine& routine,
                 const std::string& name) {
  SpirvWriter(path, routine, name).write();
}

}  // namespace quorem::exporting
