#include "viz/record/proofs.h"

#include <algorithm>
#include <array>

#include "symbolic/bounds/divisors.h"

namespace quorem::viz {

using Status = symbolic::Verdict::Status;

Status Proofs::prove(const Claim& claim) {
  const auto known = std::ranges::find_if(known_, [&](const auto& x) { return x.first == claim; });
  if (known != known_.end()) return known->second;
  if (time_left_.count() <= 0) return Status::Unknown;
  const auto start = std::chrono::steady_clock::now();
  try {
    constexpr symbolic::Timeout kLongestProof{500};
    // A size that divides is zero only in an empty loop, where nothing is computed.
    const symbolic::Predicate facts =
        claim.facts & symbolic::positive_divisors(std::array<symbolic::Expression, 3>{
                          claim.before, claim.after, claim.facts});
    known_.emplace_back(claim, prove_equal(claim.before, claim.after, facts, kLongestProof).status);
  } catch (const symbolic::ProverError&) {
    time_left_ = {};
    return Status::Unknown;
  }
  time_left_ -= std::chrono::steady_clock::now() - start;
  return known_.back().second;
}

std::string Proofs::status(const symbolic::Rewrite& rewrite) {
  const Status status = prove({rewrite.before, rewrite.after, rewrite.facts});
  return status == Status::Proven ? "proven" : status == Status::Refuted ? "refuted" : "unchecked";
}

}  // namespace quorem::viz
