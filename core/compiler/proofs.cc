#include "core/compiler/proofs.h"

#include <cstdio>

#include "backends/settings.h"

namespace quorem::planning {

ProofsBySetting::ProofsBySetting() {
  if (symbolic::Verifier::current() == nullptr && settings::verify()) verifier_.emplace();
}

ProofsBySetting::~ProofsBySetting() {
  if (!verifier_) return;
  for (const std::string& claim : verifier_->unchecked()) {
    std::fprintf(stderr, "quorem: unchecked, as the proof timed out: %s\n", claim.c_str());
  }
}

}  // namespace quorem::planning
