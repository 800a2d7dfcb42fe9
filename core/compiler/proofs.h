#pragma once

#include <optional>

#include "quorem/symbolic/prove.h"

namespace quorem::planning {

/// Turns program proofs on for its lifetime if QUOREM_VERIFY asks for them and the caller has no
/// verifier of its own. Checks that timed out are then listed on standard error.
class ProofsBySetting {
 public:
  ProofsBySetting();
  ~ProofsBySetting();

 private:
  std::optional<symbolic::Verifier> verifier_;
};

}  // namespace quorem::planning
