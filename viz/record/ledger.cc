#include "viz/record/ledger.h"

#include <algorithm>

namespace quorem::viz {
namespace {

/// Keeps a page within what a browser opens in a few seconds.
constexpr size_t kMostMegabytes = 64;

}  // namespace

record::LineNumber Ledger::number(const graph::SourceLine* line) {
  if (line == nullptr) return std::nullopt;
  if (!numbers_.contains(line)) number(line->caller);
  const auto [entry, is_new] = numbers_.try_emplace(line, lines_.size());
  if (is_new) lines_.push_back(line);
  return entry->second;
}

record::OriginNumber Ledger::number(const graph::Origin* origin) {
  if (origin == nullptr) return std::nullopt;
  // An op's result and the values inside it are one origin here.
  const auto [entry, is_new] = origin_numbers_.try_emplace(as_result(origin), origins_.size());
  if (is_new) {
    const char* const derivative = origin->pass == graph::Pass::Backward ? "backward" : "tangent";
    origins_.push_back({.line = number(origin->line),
                        .operation = origin->operation != nullptr ? origin->operation : "",
                        .scope = origin->scope != nullptr ? *origin->scope : "",
                        .pass = origin->pass == graph::Pass::Primal ? "" : derivative});
  }
  return entry->second;
}

bool Ledger::has_room() {
  if (kernels_ >= max_kernels_) {
    note_too_many_kernels();
    return false;
  }
  if (bytes_ >= kMostMegabytes * 1000000) {
    note_cut("The trace was cut at " + std::to_string(kMostMegabytes) +
             " MB; trace a smaller part of the program to see the rest.");
    return false;
  }
  return true;
}

void Ledger::charge(const record::Stage& stage) {
  kernels_ += std::max<int64_t>(std::ssize(stage.kernels), 1);
  bytes_ += to_json(stage).size();
}

void Ledger::note_cut(const std::string& sentence) {
  if (std::ranges::count(cuts_, sentence) == 0) cuts_.push_back(sentence);
}

void Ledger::note_too_many_kernels() {
  note_cut("The trace was cut at " + std::to_string(max_kernels_) +
           " kernels; raise max_kernels to see the rest.");
}

}  // namespace quorem::viz
