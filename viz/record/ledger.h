#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/ir/origin.h"
#include "viz/record/proofs.h"
#include "viz/record/records.h"

namespace quorem::viz {

/// The state that all plans of a trace share: source lines, origins, proofs, the size budget, and
/// notes of what was truncated.
class Ledger {
 public:
  explicit Ledger(int64_t max_kernels) : max_kernels_(max_kernels) {}

  record::LineNumber number(const graph::SourceLine* line);
  record::OriginNumber number(const graph::Origin* origin);
  /// Each comes after its caller.
  const std::vector<const graph::SourceLine*>& lines() const { return lines_; }
  const std::vector<record::Origin>& origins() const { return origins_; }

  Proofs& proofs() { return proofs_; }

  /// Whether another stage fits. If none does, the trace is noted as cut.
  bool has_room();
  void charge(const record::Stage& stage);

  void note_cut(const std::string& sentence);
  void note_too_many_kernels();
  const record::Texts& cuts() const { return cuts_; }

 private:
  int64_t max_kernels_;
  int64_t kernels_ = 0;
  size_t bytes_ = 0;
  std::vector<const graph::SourceLine*> lines_;
  std::unordered_map<const graph::SourceLine*, int> numbers_;
  std::vector<record::Origin> origins_;
  std::unordered_map<const graph::Origin*, int> origin_numbers_;
  Proofs proofs_;
  record::Texts cuts_;
};

}  // namespace quorem::viz
