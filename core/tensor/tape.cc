#include "core/tensor/tape.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <utility>

#include "core/ir/message.h"
#include "core/tensor/operands.h"

namespace quorem::gradients {
namespace {

/// The tapes that are recording, oldest first. They and their contents need `lock_graphs`.
std::vector<std::shared_ptr<Tape>>& open_tapes() {
  static auto& tapes = *new std::vector<std::shared_ptr<Tape>>;
  return tapes;
}

/// Spares every op the lock while nothing is being differentiated.
std::atomic<int> open_count = 0;
thread_local int own_count = 0;

bool has_any(const Tape& tape, std::span<const Tensor> tensors) {
  return std::ranges::any_of(tensors, [&](const Tensor& x) { return tape.has(x); });
}

void record_entry(const Tape::Entry& entry, const Tape* skipped = nullptr) {
  const auto lock = graph::lock_graphs();
  for (const std::shared_ptr<Tape>& tape : open_tapes()) {
    if (tape.get() != skipped && has_any(*tape, entry.operands)) tape->add(entry);
  }
}

}  // namespace

bool Tape::inherits(const Tensor& x) const {
  return x.node()->epoch() < epoch &&
         std::ranges::any_of(enclosing, [&](const auto& tape) { return tape->has(x); });
}

void Tape::add(Entry entry) {
  for (const Tensor& result : entry.results) {
    if (is_inexact(result.dtype())) nodes.insert(result.node().get());
  }
  entries.push_back(std::move(entry));
}

TapeScope::TapeScope(std::span<const Tensor> values) : tape_(std::make_shared<Tape>()) {
  for (const Tensor& value : values) {
    tape_->arguments.push_back(hide_from(*tape_, value));
    tape_->nodes.insert(tape_->arguments.back().node().get());
  }
  const auto lock = graph::lock_graphs();
  open_tapes().push_back(tape_);
  ++open_count;
  ++own_count;
}

TapeScope::TapeScope(std::span<const Tensor> placeholders, uint64_t epoch)
    : tape_(std::make_shared<Tape>()) {
  for (const Tensor& placeholder : placeholders) tape_->nodes.insert(placeholder.node().get());
  tape_->epoch = epoch;
  const auto lock = graph::lock_graphs();
  tape_->enclosing.assign(open_tapes().begin(), open_tapes().end());
  open_tapes().push_back(tape_);
  ++open_count;
  ++own_count;
}

void TapeScope::adopt(std::span<const Tensor> results) const {
  const auto lock = graph::lock_graphs();
  const auto adopt_one = [&](const Tensor& x) {
    if (tape_->inherits(x) && tape_->nodes.insert(x.node().get()).second) {
      tape_->arguments.push_back(x.unnamed());
    }
  };
  for (const Tape::Entry& entry : tape_->entries) std::ranges::for_each(entry.operands, adopt_one);
  std::ranges::for_each(results, adopt_one);
}

TapeScope::~TapeScope() {
  std::vector<std::shared_ptr<const Tape>> enclosing;
  const auto lock = graph::lock_graphs();
  enclosing.swap(tape_->enclosing);
  std::erase(open_tapes(), tape_);
  --open_count;
  --own_count;
}

void record(const graph::NodePointer& node) {
  if (open_count == 0 || !is_inexact(node->dtype())) return;
  Tape::Entry entry{.rule = node->primitive(), .results = {Tensor(node)}};
  for (const graph::NodePointer& operand : node->operands()) entry.operands.emplace_back(operand);
  record_entry(entry);
}

void record(const Tensor& result, const Tensor& operand, const Pullback& pullback) {
  if (open_count != 0) record_entry({pullback, {operand.unnamed()}, {result.unnamed()}});
}

void record(const Tape::Entry& entry) {
  if (open_count != 0) record_entry(entry);
}

bool is_any_tape_open() { return open_count != 0; }

std::vector<std::shared_ptr<Tape>> recording_tapes() {
  const auto lock = graph::lock_graphs();
  return open_tapes();
}

bool is_recorded(const Tensor& x) { return innermost_tape({&x, 1}) != nullptr; }

bool is_differentiating(std::span<const Tensor> tensors) {
  return open_count != 0 && (own_count != 0 || innermost_tape(tensors) != nullptr);
}

void refuse_recorded(std::string_view operation, const Tensor& x) {
  if (!is_recorded(x)) return;
  throw std::logic_error(
      message(operation, ": grad is tracing this tensor, and what is made of its values would ",
              "have no gradient; read stop_gradient(x) if that is meant, or return it as aux"));
}

Tensor alias(const Tensor& x) {
  return Tensor(graph::alias(reads::as_operand(x.node())), x.roles());
}

Tensor stopped(const Tensor& x) {
  Tensor result = alias(x);
  result.node()->mark_stops_gradient();
  return result;
}

std::shared_ptr<Tape> innermost_tape(std::span<const Tensor> tensors) {
  if (open_count == 0) return nullptr;
  const auto lock = graph::lock_graphs();
  const auto found = std::find_if(open_tapes().rbegin(), open_tapes().rend(),
                                  [&](const auto& tape) { return has_any(*tape, tensors); });
  return found == open_tapes().rend() ? nullptr : *found;
}

Tensor hide_from(const Tape& tape, const Tensor& x) {
  Tensor hidden = alias(x);
  record_entry({hidden.node()->primitive(), {x.unnamed()}, {hidden.unnamed()}}, &tape);
  return hidden;
}

bool is_recorded_since(const Tape& tape, const Tensor& x) {
  const auto lock = graph::lock_graphs();
  return std::any_of(
      std::ranges::find_if(open_tapes(), [&](const auto& open) { return open.get() == &tape; }),
      open_tapes().end(), [&](const auto& newer) { return newer->has(x); });
}

}  // namespace quorem::gradients
