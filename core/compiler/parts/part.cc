#include "core/compiler/parts/part.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/compiler/fusion/cost_analysis.h"

namespace quorem::planning {
namespace {

using fusion::is;
using graph::Program;
using graph::Step;

/// A stencil's slices start in a few places, and are best compiled in.
constexpr size_t kMostFixedStarts = 4;

/// The constants to pass as arguments: integers, and starts that vary among slices of one size.
std::vector<SpecializedConstant> find_varying_constants(const Program& program) {
  std::vector<SpecializedConstant> constants = find_specialized_constants(program);
  absl::flat_hash_map<std::tuple<size_t, int64_t>, std::vector<uint64_t>> starts;
  for (const SpecializedConstant& specialized : constants) {
    if (!specialized.axis) continue;
    std::vector<uint64_t>& seen = starts[{*specialized.axis, specialized.limit}];
    if (seen.size() <= kMostFixedStarts && std::ranges::count(seen, specialized.value) == 0) {
      seen.push_back(specialized.value);
    }
  }
  std::erase_if(constants, [&](const SpecializedConstant& specialized) {
    return specialized.axis &&
           starts[{*specialized.axis, specialized.limit}].size() <= kMostFixedStarts;
  });
  return constants;
}

}  // namespace

PartMaker::PartMaker(const Program& program, const Outline& outline)
    : program_(program),
      outline_(outline),
      constants_(find_varying_constants(program)),
      first_constants_(program.steps.size() + 1),
      copies_(program.steps.size(), -1) {
  for (const SpecializedConstant& specialized : constants_)
    ++first_constants_[specialized.step + 1];
  std::partial_sum(first_constants_.begin(), first_constants_.end(), first_constants_.begin());
}

Part PartMaker::make(Stretch stretch, bool is_in_chain) {
  stretch_ = stretch;
  part_ = {};
  draft_.steps.clear();
  draft_.outputs.clear();
  draft_.sizes = program_.sizes;
  for (int slot = 0; slot < std::ssize(program_.sizes); ++slot) part_.scalars.push_back({slot});
  for (int place = stretch.begin; place < stretch.end; ++place) {
    const int member = outline_.members[place];
    const int step = copy(member);
    if (outline_.last_uses[member] < stretch.end) continue;
    draft_.outputs.push_back(step);
    part_.outputs.push_back(member);
  }
  donate_inputs();

  std::vector<SpecializedConstant> constants;
  for (size_t step = 0; step < origins_.size(); ++step) {
    const int origin = origins_[step];
    copies_[origin] = -1;
    if (!is_in_chain || is<graph::Input>(draft_.steps[step])) continue;
    for (size_t specialized = first_constants_[origin]; specialized < first_constants_[origin + 1];
         ++specialized) {
      constants.emplace_back(constants_[specialized]).step = step;
    }
  }
  part_.steps = origins_;
  origins_.clear();
  parameterize(draft_, constants, part_.scalars.size(), [&](size_t slot, uint64_t value) {
    part_.scalars.insert(part_.scalars.begin() + static_cast<ptrdiff_t>(slot), {.value = value});
  });
  part_.program = intern();
  return std::move(part_);
}

// Members are copied in order, so this goes only as deep as the steps that are repeated.
int PartMaker::copy(int number) {
  if (copies_[number] >= 0) return copies_[number];
  const Step& original = program_.steps[number];
  const int place = outline_.places[number];
  Step step{.dtype = original.dtype, .shape = original.shape};
  if (is<graph::Input>(original) || (place >= 0 && place < stretch_.begin)) {
    step.primitive = graph::Input{.number = static_cast<int>(part_.inputs.size())};
    part_.inputs.push_back(number);
  } else {
    step.primitive = original.primitive;
    step.operands = original.operands;
    for (int& operand : step.operands) operand = copy(operand);
  }
  if (auto* parameter = std::get_if<graph::Parameter>(&step.primitive)) {
    part_.scalars.push_back({parameter->slot});
    parameter->slot = static_cast<int>(part_.scalars.size()) - 1;
  }
  copies_[number] = static_cast<int>(origins_.size());
  origins_.push_back(number);
  draft_.steps.push_back(std::move(step));
  return copies_[number];
}

// Donates only the inputs of assignments: any other donation would make equal parts differ.
void PartMaker::donate_inputs() {
  if (std::ranges::none_of(draft_.steps, [](const Step& step) {
        return is<graph::Update>(step) || is<graph::Scatter>(step);
      })) {
    return;
  }
  for (const int number : part_.inputs) {
    const auto* input = std::get_if<graph::Input>(&program_.steps[number].primitive);
    std::get<graph::Input>(draft_.steps[copies_[number]].primitive).donated =
        outline_.last_uses[number] < stretch_.end && (input == nullptr || input->donated);
  }
}

std::shared_ptr<const Program> PartMaker::intern() {
  const size_t key = hash(draft_);
  for (auto [found, end] = known_.equal_range(key); found != end; ++found) {
    if (*found->second == draft_) return found->second;
  }
  return known_.emplace(key, std::make_shared<const Program>(draft_))->second;
}

}  // namespace quorem::planning
