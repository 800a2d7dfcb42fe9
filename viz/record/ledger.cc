#include "viz/record/ledger.h"

#include <algorithm>

namespace quorem::viz {
namespace {

/// Keeps a page within what a browser opens in a few seconds.
constexpr size_t kMostMegabytes = 64;

}  // namespace

record::LineNumber Ledger::number(const graph::SourceLine* line) {
  if (line == nullptr) return std::nullopt;
  const auto [entry, is_new] = numbers_.try_emplace(line, lines_.size());
  if (is_new) lines_.push_back(line);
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
