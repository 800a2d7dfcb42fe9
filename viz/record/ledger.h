#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/ir/source_line.h"
#include "viz/record/proofs.h"
#include "viz/record/records.h"

namespace quorem::viz {

/// The state that all plans of a trace share: source lines, proofs, the size budget, and notes of
/// what was truncated.
class Ledger {
 public:
  explicit Ledger(int64_t max_kernels) : max_kernels_(max_kernels) {}

  record::LineNumber number(const graph::SourceLine* line);
  const std::vector<const graph::SourceLine*>& lines() const { return lines_; }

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
  Proofs proofs_;
  record::Texts cuts_;
};

}  // namespace quorem::viz
