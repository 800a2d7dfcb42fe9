#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/runtime/sizes/general_program.h"

namespace quorem::runtime {

/// A program, as one of the family of those with its skeleton.
struct FamilyMember {
  FamilyMember() = default;
  FamilyMember(const graph::Program& program, size_t family_hash);

  /// These two are hashes, and a collision costs only speed.
  size_t family = 0;
  size_t identity = 0;
  /// The uses after which the program deserves a plan of its own: the fewer, the more a run costs
  /// beside planning. It is no timing, so that a rerun of a process makes the same plans.
  int patience = 0;
};

/// Keeps a loop over batches of ever new lengths, or over `x[i]` or `x + i`, from planning for
/// each. It decides which programs get a plan of their own, and keeps general programs for the
/// rest. Not thread-safe.
class SizeFamilies {
 public:
  using General = std::shared_ptr<const GeneralProgram>;

  /// Counts a use. Returns whether the member deserves a plan of its own: if it is the first of its
  /// family, or has come often enough of late.
  bool note_use(const FamilyMember& member);
  /// The oldest, and so the most specific, comes first.
  std::vector<General> generals(const FamilyMember& member);
  /// Notes a member that no general program serves. Returns the examples to guess one from, or none
  /// if guesses have failed too often to try again yet.
  std::vector<Numbers> add_example(const FamilyMember& member, Numbers numbers);
  bool has_example(const FamilyMember& member);
  /// A few unrelated calls of one op differ in many sizes, and a plan that knows none of them can
  /// be ten times slower. So each further variable takes more examples.
  static bool is_warranted(size_t variables, size_t examples);
  void add_general(const FamilyMember& member, General general);

 private:
  struct RecentMember {
    size_t identity = 0;
    int uses = 0;
  };
  struct Family {
    size_t first_identity = 0;
    /// The most recently used comes last.
    std::vector<RecentMember> recent;
    std::vector<Numbers> examples;
    std::vector<General> generals;
    int guesses = 0;
    int64_t misses_since_guess = 0;
  };

  Family& family_of(const FamilyMember& member);

  std::unordered_map<size_t, Family> families_;
  /// Roughly what the families hold, which bounds their memory.
  size_t bytes_ = 0;
};

}  // namespace quorem::runtime
