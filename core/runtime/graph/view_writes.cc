#include "core/runtime/graph/view_writes.h"

#include <optional>
#include <stdexcept>
#include <string>

#include "core/ir/message.h"

namespace quorem::graph {
namespace {

/// How many LostWrites are raised. While none is, a read need not walk its graph to find one.
std::atomic<int> raised_flags = 0;

}  // namespace

void LostWrite::raise(const SourceLine* line) {
  line_ = line;
  if (!is_raised_.exchange(true)) ++raised_flags;
}

bool LostWrite::take() {
  if (!is_raised_.exchange(false)) return false;
  --raised_flags;
  return true;
}

ViewWrite::~ViewWrite() {
  if (!is_used_ && !is_read_) report();
}

void ViewWrite::assigned(std::span<const NodePointer> targets, const SourceLine* line,
                         bool was_read) {
  line_ = line;
  is_read_ = false;
  if (was_read) was_ever_read_ = true;
  targets_.clear();
  const auto lock = lock_graphs();
  for (const NodePointer& target : targets) {
    std::shared_ptr<LostWrite>& flag = storage(target)->edit_notes().lost_write;
    if (flag == nullptr) flag = std::make_shared<LostWrite>();
    targets_.push_back(flag);
  }
}

void ViewWrite::abandon() {
  if (is_untouched()) report();
}

void ViewWrite::report() {
  for (const std::shared_ptr<LostWrite>& target : targets_) target->raise(line_);
  targets_.clear();
}

bool has_lost_writes() { return raised_flags.load(std::memory_order_relaxed) != 0; }

void refuse_lost_writes(std::span<const NodePointer> nodes) {
  if (!has_lost_writes()) return;
  std::optional<const SourceLine*> found;
  const auto lock = lock_graphs();
  for (const NodePointer* node : post_order(nodes)) {
    const Node::Notes* notes = (*node)->notes();
    if (notes != nullptr && notes->lost_write != nullptr && notes->lost_write->take()) {
      found = notes->lost_write->line();
    }
  }
  if (found) refuse_lost_write(*found);
}

void refuse_lost_write(const SourceLine* line) {
  const std::string place = line != nullptr ? message(" at ", line->file, ":", line->line) : "";
  throw std::invalid_argument(
      message("the assignment to a view", place, " is lost: tensors are values, so it changes the ",
              "view alone, and nothing uses the changed view; assign to the tensor itself, as in ",
              "x[i] += v"));
}

}  // namespace quorem::graph
