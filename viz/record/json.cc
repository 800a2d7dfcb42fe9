#include <nlohmann/json.hpp>

#include "viz/record/records.h"

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& out, const std::optional<Value>& value) {
    out = value ? json(*value) : json(nullptr);
  }
};

// The library's own macro would also make the readers, which double this file's time to compile.
#define QUOREM_WRITE_FIELDS(Type, ...)                                         \
  void to_json(nlohmann::json& nlohmann_json_j, const Type& nlohmann_json_t) { \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))   \
  }

namespace quorem::viz::record {

QUOREM_WRITE_FIELDS(Line, file, line, code)
QUOREM_WRITE_FIELDS(Rule, name, before, after, guard, purpose)
QUOREM_WRITE_FIELDS(GraphNode, name, operation, operands, dtype, shape, roles, line, storage,
                    reason)
QUOREM_WRITE_FIELDS(View, operation, line, shape, address, valid)
QUOREM_WRITE_FIELDS(Bound, expression, lower, upper)
QUOREM_WRITE_FIELDS(Rewrite, before, after, bindings, bounds, facts, proof)
QUOREM_WRITE_FIELDS(Step, kind, name, line, tensor, coordinates, valid, divisions, operators,
                    rewrite, loop_step)
QUOREM_WRITE_FIELDS(Division, expression, step)
QUOREM_WRITE_FIELDS(Load, source, views, loops, steps, divisions)
QUOREM_WRITE_FIELDS(Access, address, valid)
QUOREM_WRITE_FIELDS(Nest, loops, guard, accesses)
QUOREM_WRITE_FIELDS(LoopStep, name, before, after, substitution)
QUOREM_WRITE_FIELDS(Kernel, name, source, seconds)
QUOREM_WRITE_FIELDS(Stage, kernels, bytes, flops, nodes, loads, loop_steps)
QUOREM_WRITE_FIELDS(Size, name, lower, upper, value)
QUOREM_WRITE_FIELDS(Plan, device, runs, sizes, stages)
QUOREM_WRITE_FIELDS(TraceRecord, format, version, cuts, rules, lines, plans)

namespace {

/// A path need not be UTF-8.
std::string dump(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string to_json(const Stage& stage) { return dump(stage); }

std::string to_json(const TraceRecord& trace) { return dump(trace); }

}  // namespace quorem::viz::record
