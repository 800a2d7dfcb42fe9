#include "core/ir/provenance.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

namespace quorem::graph {
namespace {

/// How many vanished steps are compared with a new one.
constexpr size_t kMostCandidates = 32;

/// Calls `visit` with each program, in the order in which their steps are numbered.
void for_each_program(const Program& program, const auto& visit) {
  visit(program);
  for (const Step& step : program.steps) {
    const auto* control = std::get_if<Control>(&step.primitive);
    if (control == nullptr) continue;
    for (const auto& body : control->bodies) for_each_program(*body, visit);
  }
}

void number_from(Program& program, int& next) {
  for (Step& step : program.steps) step.provenance = {.number = next++};
  for (Step& step : program.steps) {
    auto* control = std::get_if<Control>(&step.primitive);
    if (control == nullptr) continue;
    for (auto& body : control->bodies) {
      Program numbered = *body;
      number_from(numbered, next);
      body = std::make_shared<const Program>(std::move(numbered));
    }
  }
}

bool does_the_same(const Primitive& one, const Primitive& other) {
  return std::holds_alternative<Elementwise>(one) ? one == other : one.index() == other.index();
}

}  // namespace

std::vector<const Origin*> origins_of(const Program& program) {
  std::vector<const Origin*> origins;
  origins.reserve(program.steps.size());
  for_each_program(program, [&](const Program& each) {
    for (const Step& step : each.steps) origins.push_back(step.provenance.origin);
  });
  return origins;
}

Program with_numbered_origins(Program program) {
  int next = 0;
  number_from(program, next);
  return program;
}

const Origin* origin_of(const Provenance& provenance, Origins origins) {
  const bool is_listed = provenance.number >= 0 && provenance.number < std::ssize(origins);
  return is_listed ? origins[provenance.number] : provenance.origin;
}

void recover_provenance(const Program& original, Program& rewritten) {
  // By number: each original step, and the number of the first step of its program.
  std::vector<std::pair<const Step*, int>> before;
  for_each_program(original, [&](const Program& each) {
    const auto first = static_cast<int>(before.size());
    for (const Step& step : each.steps) before.emplace_back(&step, first);
  });
  std::vector<bool> survives(before.size());
  for (const Step& step : rewritten.steps) {
    if (step.provenance.number >= 0) survives[step.provenance.number] = true;
  }
  const auto replaced_by = [&](const Step& step, int start) {
    std::vector<int> candidates = {start};
    for (size_t k = 0; k < std::min(candidates.size(), kMostCandidates); ++k) {
      const auto [candidate, first] = before[candidates[k]];
      if (does_the_same(step.primitive, candidate->primitive)) return candidates[k];
      for (const int operand : candidate->operands) {
        if (!survives[first + operand]) candidates.push_back(first + operand);
      }
    }
    return start;
  };

  std::vector<int> starts(rewritten.steps.size(), -1);
  for (size_t k = 0; k < std::min(original.outputs.size(), rewritten.outputs.size()); ++k) {
    starts[rewritten.outputs[k]] = original.outputs[k];
  }
  for (size_t number = rewritten.steps.size(); number-- > 0;) {
    Step& step = rewritten.steps[number];
    const bool is_new = step.provenance.number < 0;
    if (is_new && starts[number] < 0) continue;
    if (is_new) step.provenance.number = replaced_by(step, starts[number]);
    const auto [old, first] = before[step.provenance.number];
    for (size_t k = 0; k < step.operands.size(); ++k) {
      const bool has_gone = k < old->operands.size() && !survives[first + old->operands[k]];
      const int own = is_new ? starts[number] : step.provenance.number;
      starts[step.operands[k]] = has_gone && !is_new ? first + old->operands[k] : own;
    }
  }
}

}  // namespace quorem::graph
