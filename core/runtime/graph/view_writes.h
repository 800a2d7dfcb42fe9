#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "core/runtime/graph/node.h"

// Tensors are values, so an assignment to a view changes the view alone. If nothing then uses the
// changed view, the write was meant for the tensor that it came from, its target, and is lost. The
// next read of the target reports that.

namespace quorem::graph {

/// The flag that is raised on a target when a write that was meant for it is lost.
class LostWrite {
 public:
  LostWrite() = default;
  LostWrite(const LostWrite&) = delete;
  LostWrite& operator=(const LostWrite&) = delete;
  ~LostWrite() { take(); }

  void raise(const SourceLine* line);
  /// Whether it was raised. Lowers it.
  bool take();
  const SourceLine* line() const { return line_; }

 private:
  std::atomic<bool> is_raised_ = false;
  std::atomic<const SourceLine*> line_ = nullptr;
};

/// The assignments to one view. The view and the nodes of its new values own it, so its destructor
/// runs when nothing can use those values any more.
class ViewWrite {
 public:
  ViewWrite() = default;
  ViewWrite(const ViewWrite&) = delete;
  ViewWrite& operator=(const ViewWrite&) = delete;
  ~ViewWrite();

  /// The view was assigned to at `line`. `was_read` is what `is_read` gave before that assignment
  /// itself read the view.
  void assigned(std::span<const NodePointer> targets, const SourceLine* line, bool was_read);
  /// An op took the view's value.
  void mark_read() { is_read_ = true; }
  /// One of its values was computed, traced or stored in another tensor.
  void mark_used() { is_used_ = true; }

  bool is_read() const { return is_read_; }
  bool is_used() const { return is_used_; }
  /// Whether nothing but its own assignments has taken any of its values.
  bool is_untouched() const { return !is_used_ && !is_read_ && !was_ever_read_; }
  /// The view will not be used again, so if it is untouched the write is lost already.
  void abandon();

 private:
  void report();

  std::vector<std::shared_ptr<LostWrite>> targets_;
  const SourceLine* line_ = nullptr;
  std::atomic<bool> is_read_ = false;
  std::atomic<bool> was_ever_read_ = false;
  std::atomic<bool> is_used_ = false;
};

/// Whether any target has its flag raised.
bool has_lost_writes();

/// Throws std::invalid_argument, once, if one of `nodes` is computed from a target that lost a
/// write.
void refuse_lost_writes(std::span<const NodePointer> nodes);

/// Throws that error, for an assignment at `line`.
[[noreturn]] void refuse_lost_write(const SourceLine* line);

}  // namespace quorem::graph
