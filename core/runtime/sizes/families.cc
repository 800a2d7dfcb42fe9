#include "core/runtime/sizes/families.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <variant>

#include "codegen/ir/stage/analysis.h"

namespace quorem::runtime {
namespace {

constexpr size_t kMostSizeFamilies = 4096;
constexpr size_t kMostFamilyBytes = size_t{64} << 20;
constexpr size_t kMostExamples = 8;
constexpr size_t kMostGenerals = 4;
/// A loop over more programs than this keeps its general plan, since theirs would crowd the cache.
constexpr size_t kMostRecentMembers = 32;
constexpr int kMostPatience = 32;
/// Computing this many elements takes two or three times as long as planning and emitting one step.
constexpr double kElementsWorthPlanning = 1 << 23;
/// Reading an element from memory takes as long as computing this many.
constexpr double kCostOfInput = 16;
/// After these, each guess waits for twice as many misses as the last: exponential backoff.
constexpr int kPromptGuesses = 6;
constexpr size_t kBytesOfStep = 256;

}  // namespace

FamilyMember::FamilyMember(const graph::Program& program, size_t family_hash)
    : family(family_hash), identity(graph::hash(program)) {
  double elements = 1;
  for (const graph::Step& step : program.steps) {
    if (std::holds_alternative<graph::Move>(step.primitive)) continue;
    const bool is_input = std::holds_alternative<graph::Input>(step.primitive);
    elements += (is_input ? kCostOfInput : 1) * codegen::largest_count(step.shape);
  }
  const double uses = kElementsWorthPlanning * static_cast<double>(program.steps.size()) / elements;
  patience = static_cast<int>(std::min<double>(std::ceil(uses), kMostPatience));
}

SizeFamilies::Family& SizeFamilies::family_of(const FamilyMember& member) {
  if (const auto found = families_.find(member.family); found != families_.end()) {
    return found->second;
  }
  if (families_.size() == kMostSizeFamilies || bytes_ > kMostFamilyBytes) *this = {};
  return families_[member.family] = {.first_identity = member.identity};
}

bool SizeFamilies::note_use(const FamilyMember& member) {
  Family& family = family_of(member);
  if (member.identity == family.first_identity) return true;
  std::vector<RecentMember>& recent = family.recent;
  auto found = std::ranges::find(recent, member.identity, &RecentMember::identity);
  if (found == recent.end()) {
    if (recent.size() == kMostRecentMembers) recent.erase(recent.begin());
    recent.push_back({.identity = member.identity});
  } else {
    std::rotate(found, found + 1, recent.end());
  }
  recent.back().uses = std::min(recent.back().uses + 1, kMostPatience);
  return recent.back().uses >= member.patience;
}

std::vector<SizeFamilies::General> SizeFamilies::generals(const FamilyMember& member) {
  return family_of(member).generals;
}

bool SizeFamilies::has_example(const FamilyMember& member) {
  return !family_of(member).examples.empty();
}

std::vector<Numbers> SizeFamilies::add_example(const FamilyMember& member, Numbers numbers) {
  Family& family = family_of(member);
  std::vector<Numbers>& examples = family.examples;
  std::erase_if(examples, [&](const Numbers& known) {
    return known.indices.size() != numbers.indices.size() ||  // Two skeletons have one hash.
           known.literals.size() != numbers.literals.size();
  });
  if (examples.size() == kMostExamples) {
    examples.erase(examples.begin());
  } else {
    bytes_ += sizeof(int64_t) * (numbers.indices.capacity() + numbers.literals.capacity());
  }
  examples.push_back(std::move(numbers));
  const int delay = std::clamp(family.guesses - kPromptGuesses, 0, 10);
  if (examples.size() < 2 || ++family.misses_since_guess < int64_t{1} << delay) return {};
  family.misses_since_guess = 0;
  ++family.guesses;
  return examples;
}

bool SizeFamilies::is_warranted(size_t variables, size_t examples) {
  return examples >= std::min((3 * variables) - 1, kMostExamples);
}

void SizeFamilies::add_general(const FamilyMember& member, General general) {
  std::vector<General>& generals = family_of(member).generals;
  if (generals.size() == kMostGenerals) {
    generals.erase(generals.begin());
  } else {
    bytes_ += 2 * kBytesOfStep * general->program().steps.size();
  }
  generals.push_back(std::move(general));
}

}  // namespace quorem::runtime
