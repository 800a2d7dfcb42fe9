#include <cstddef>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "quorem/errors.h"
#include "viz/record/records.h"

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& out, const std::optional<Value>& value) {
    out = value ? json(*value) : json(nullptr);
  }
};

namespace quorem::viz::record {
namespace {

/// A JSON value, and its path for errors: `trace.plans[0].runs`.
struct Field {
  const nlohmann::json& json;
  std::string path;

  void require(bool holds, std::string_view fault = " has the wrong type") const {
    if (!holds) throw FormatError("is damaged: " + path + std::string(fault));
  }
  Field member(const std::string& name) const {
    require(json.is_object());
    if (!json.contains(name)) require(false, "." + name + " is missing");
    return {json[name], path + "." + name};
  }
  Field item(size_t number) const {
    return {json[number], path + "[" + std::to_string(number) + "]"};
  }
};

void read(const Field& field, std::string& text) {
  field.require(field.json.is_string());
  field.json.get_to(text);
}

template <class Number>
  requires std::is_arithmetic_v<Number>
void read(const Field& field, Number& number) {
  constexpr bool kIsWhole = std::is_integral_v<Number>;
  field.require(kIsWhole ? field.json.is_number_integer() : field.json.is_number());
  field.json.get_to(number);
  field.require(kIsWhole ? field.json == number : number >= 0, " is out of range");
}

template <class Value>
void read(const Field& field, std::optional<Value>& value) {
  if (!field.json.is_null()) read(field, value.emplace());
}

void read(const Field& field, Bindings::value_type& pair) {
  field.require(field.json.is_array() && field.json.size() == 2);
  read(field.item(0), pair.first);
  read(field.item(1), pair.second);
}

template <class Value>
void read(const Field& field, std::vector<Value>& list) {
  field.require(field.json.is_array());
  while (list.size() < field.json.size()) {
    const Field item = field.item(list.size());
    read(item, list.emplace_back());
  }
}

void check_reference(std::optional<int> number, const auto& among, const char* what) {
  if (!number || (*number >= 0 && *number < std::ssize(among))) return;
  throw FormatError("is damaged: it refers to " + std::string(what) + " " +
                    std::to_string(*number) + ", which it lacks");
}

void check_references(const Stage& stage, const TraceRecord& trace) {
  const std::vector<Line>& lines = trace.lines;
  check_reference(0, stage.nodes, "node");
  for (const GraphNode& node : stage.nodes) {
    check_reference(node.line, lines, "line");
    check_reference(node.origin, trace.origins, "origin");
  }
  for (const Share& share : stage.shares) check_reference(share.origin, trace.origins, "origin");
  for (const Load& load : stage.loads) {
    check_reference(0, load.views, "view");
    check_reference(0, load.steps, "step");
    for (const View& view : load.views) check_reference(view.line, lines, "line");
    for (const Step& step : load.steps) {
      check_reference(step.line, lines, "line");
      check_reference(step.loop_step, stage.loop_steps, "loop step");
    }
    for (const Division& left : load.divisions) check_reference(left.step, load.steps, "step");
  }
}

/// A path need not be UTF-8.
std::string dump(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

#define QUOREM_WRITE_FIELDS(Type, ...)                                         \
  void to_json(nlohmann::json& nlohmann_json_j, const Type& nlohmann_json_t) { \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))   \
  }
// The library's own readers do not say which field is at fault.
#define QUOREM_READ_FIELD(name) read(field.member(#name), record.name);
#define QUOREM_FIELDS(Type, ...)                                              \
  QUOREM_WRITE_FIELDS(Type, __VA_ARGS__)                                      \
  void read(const Field& field, std::add_lvalue_reference_t<Type> record) {   \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(QUOREM_READ_FIELD, __VA_ARGS__)) \
  }
// `added` lists, in brackets, the fields that older traces lack.
#define QUOREM_UNWRAP(...) __VA_ARGS__
#define QUOREM_READ_ADDED(name) \
  if (field.json.contains(#name)) QUOREM_READ_FIELD(name)
#define QUOREM_READ_ALL_ADDED(...) \
  NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(QUOREM_READ_ADDED, __VA_ARGS__))
#define QUOREM_GROWN_FIELDS(Type, added, ...)                                 \
  QUOREM_WRITE_FIELDS(Type, __VA_ARGS__, QUOREM_UNWRAP added)                 \
  void read(const Field& field, std::add_lvalue_reference_t<Type> record) {   \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(QUOREM_READ_FIELD, __VA_ARGS__)) \
    QUOREM_READ_ALL_ADDED added                                               \
  }

QUOREM_GROWN_FIELDS(Line, (function, caller), file, line, code)
QUOREM_FIELDS(Origin, line, operation, scope, pass)
QUOREM_FIELDS(Rule, name, before, after, guard, purpose)
QUOREM_GROWN_FIELDS(GraphNode, (origin), name, operation, operands, dtype, shape, roles, line,
                    storage, reason)
QUOREM_GROWN_FIELDS(View, (coordinates), operation, line, shape, address, valid)
QUOREM_FIELDS(Bound, expression, lower, upper)
QUOREM_FIELDS(Rewrite, before, after, bindings, bounds, facts, proof)
QUOREM_FIELDS(Step, kind, name, line, tensor, coordinates, valid, divisions, operators, rewrite,
              loop_step)
QUOREM_FIELDS(Division, expression, step)
QUOREM_FIELDS(Load, source, views, loops, steps, divisions)
QUOREM_FIELDS(Access, address, valid)
QUOREM_FIELDS(Nest, loops, guard, accesses)
QUOREM_FIELDS(LoopStep, name, before, after, substitution)
QUOREM_GROWN_FIELDS(Kernel, (launches, total_seconds), name, source, seconds)
QUOREM_FIELDS(Share, origin, seconds)
QUOREM_GROWN_FIELDS(Stage, (shares), kernels, bytes, flops, nodes, loads, loop_steps)
QUOREM_FIELDS(Size, name, lower, upper, value)
QUOREM_GROWN_FIELDS(Plan, (place), device, runs, sizes, stages)
QUOREM_FIELDS(Limits, device, bytes_per_second, flops_per_second)
QUOREM_GROWN_FIELDS(TraceRecord, (origins, limits, seconds), format, version, cuts, rules, lines,
                    plans)

QUOREM_WRITE_FIELDS(Tree, operation, start, operands)
QUOREM_WRITE_FIELDS(StepNotes, loops, marks)
QUOREM_WRITE_FIELDS(NestDiff, guard, addresses, valid)
QUOREM_WRITE_FIELDS(StageNotes, loads, loop_steps)
QUOREM_WRITE_FIELDS(Ranked, stage, seconds, launches, origin, limit, share_of_limit)
QUOREM_WRITE_FIELDS(Total, name, line, depth, seconds, backward_seconds, stage)
QUOREM_WRITE_FIELDS(Profile, seconds, kernels, lines, callers, scopes, operations)
QUOREM_WRITE_FIELDS(Notes, trees, stages, profile)

std::string to_json(const Stage& stage) { return dump(stage); }

std::string to_json(const TraceRecord& trace) { return dump(trace); }

std::string to_json(const StageNotes& notes) { return dump(notes); }

std::string to_json(const Notes& notes) { return dump(notes); }

std::string to_json(const Profile& profile) { return dump(profile); }

TraceRecord parse_trace(std::string_view json) {
  nlohmann::json document = nlohmann::json::parse(json, nullptr, false);
  if (document.is_discarded()) throw FormatError("is cut short, or is not JSON");
  TraceRecord trace;
  if (!document.is_object() || document["format"] != trace.format) {
    throw FormatError(R"(is not a Quorem trace: it lacks "format": "quorem-trace")");
  }
  if (const nlohmann::json& version = document["version"]; version != kVersion) {
    throw FormatError(
        "is a trace of version " + dump(version) + ", and this Quorem reads " +
        std::to_string(kVersion) +
        (version.is_number_integer() && version > kVersion ? "; upgrade Quorem" : ""));
  }
  read({document, "trace"}, trace);
  for (const Plan& plan : trace.plans) {
    for (const Stage& stage : plan.stages) check_references(stage, trace);
  }
  for (const Line& line : trace.lines) check_reference(line.caller, trace.lines, "line");
  for (const Origin& origin : trace.origins) check_reference(origin.line, trace.lines, "line");
  return trace;
}

}  // namespace quorem::viz::record
