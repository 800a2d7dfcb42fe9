#include "core/runtime/generalize.h"

#include <algorithm>

#include "core/compiler/parts/specialization.h"

namespace quorem::runtime {
namespace {

using graph::Program;
using planning::SpecializedConstant;

/// The first two programs of a family keep their constants: they are as likely the two halves of a
/// tensor as the start of a loop.
constexpr int kExactMembers = 2;
constexpr size_t kMostFamilies = 4096;
constexpr size_t kMostConstants = size_t{1} << 20;
/// The most slice starts to turn into sizes, since every kernel lists every size. A program with
/// more is a long chain, whose parts are generalised already.
constexpr int64_t kMostStarts = 1024;

}  // namespace

std::optional<Program> Generalizer::generalize(const Program& program,
                                               std::vector<uint64_t>& parameters) {
  const std::vector<SpecializedConstant> constants = planning::find_specialized_constants(program);
  if (constants.empty()) return std::nullopt;
  if (families_.size() == kMostFamilies || constants_ > kMostConstants) *this = {};
  Family& family = families_[planning::hash_without(program, constants)];
  if (family.first_values.size() != constants.size()) {
    family = {.has_changed = std::vector<bool>(constants.size())};
    constants_ += constants.size();
    for (const SpecializedConstant& specialized : constants)
      family.first_values.push_back(specialized.value);
  }

  std::vector<SpecializedConstant> changed;
  for (size_t k = 0; k < constants.size(); ++k) {
    if (constants[k].value != family.first_values[k]) family.has_changed[k] = true;
    if (family.has_changed[k]) changed.push_back(constants[k]);
  }
  family.members = std::min(family.members, kExactMembers) + 1;
  const auto is_start = [](const SpecializedConstant& specialized) {
    return specialized.axis.has_value();
  };
  if (family.members <= kExactMembers || changed.empty() ||
      std::ranges::count_if(changed, is_start) > kMostStarts) {
    return std::nullopt;
  }
  Program general = program;
  planning::parameterize(general, changed, parameters.size(), [&](size_t slot, uint64_t value) {
    parameters.insert(parameters.begin() + static_cast<ptrdiff_t>(slot), value);
  });
  return general;
}

}  // namespace quorem::runtime
