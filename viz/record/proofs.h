#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "quorem/symbolic/prove.h"

namespace quorem::viz {

/// Proves a trace's rewrites with Z3, each distinct one once, within a total time limit.
class Proofs {
 public:
  /// `proven`, `refuted`, or `unchecked` if Z3 is missing or time ran out.
  std::string status(const symbolic::Rewrite& rewrite);

 private:
  struct Claim {
    symbolic::Expression before;
    symbolic::Expression after;
    symbolic::Predicate facts;
    bool operator==(const Claim&) const = default;
  };

  symbolic::Verdict::Status prove(const Claim& claim);

  std::chrono::steady_clock::duration time_left_ = std::chrono::seconds(3);
  std::vector<std::pair<Claim, symbolic::Verdict::Status>> known_;
};

}  // namespace quorem::viz
