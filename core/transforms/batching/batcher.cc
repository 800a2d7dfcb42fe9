#include "core/transforms/batching/batcher.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "core/runtime/graph/view_writes.h"
#include "core/tensor/control.h"
#include "core/tensor/primitives.h"
#include "core/transforms/autodiff/cotangent.h"
#include "core/transforms/batching/control.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/reductions.h"

namespace quorem::batching {
namespace {

using gradients::Tape;
using graph::NodePointer;

/// None for a node that is realised, or that stands for another.
std::vector<NodePointer> operands_of(const graph::Node& node) {
  const auto lock = graph::lock_graphs();
  if (node.notes() != nullptr && node.notes()->original) return {};
  return node.operands();
}

bool is_alias(const graph::Node& node, const graph::Node& operand) {
  const auto* move = std::get_if<graph::Move>(&node.primitive());
  return move != nullptr && std::holds_alternative<symbolic::Reshape>(move->movement) &&
         node.shape() == operand.shape();
}

/// The cotangent of an operand, from that of each example.
Tensor cotangent_for(const Value& operand, const Value& cotangent, const Size& size) {
  const Tensor& x = operand.tensor;
  if (!is_inexact(x.dtype())) return zeros_like(x);
  Tensor each = with_batch(cotangent, size);
  each = (is_complex(x.dtype()) ? each : real(each)).astype(x.dtype());
  if (operand.is_batched) return each;
  return primitives::reshape(gradients::sum_along(each, {0}),
                             Shape(each.shape().begin() + 1, each.shape().end()));
}

}  // namespace

std::vector<TapeLink> link_open_tapes() {
  std::vector<TapeLink> links;
  for (std::shared_ptr<Tape>& tape : gradients::recording_tapes()) links.push_back({tape, tape});
  const auto lock = graph::lock_graphs();
  for (TapeLink& link : links) link.first_entry = link.source->entries.size();
  return links;
}

Tensor example_of(const Value& value, std::span<const TapeLink> links) {
  const Shape& shape = value.tensor.shape();
  Tensor example = control::placeholder(
      value.tensor.dtype(), Shape(shape.begin() + (value.is_batched ? 1 : 0), shape.end()),
      value.tensor.device());
  const auto lock = graph::lock_graphs();
  for (const TapeLink& link : links) {
    if (link.target->has(value.tensor)) link.target->add({graph::Input{}, {}, {example}});
  }
  return example;
}

Batcher::Batcher(Batch batch, uint64_t epoch, bool is_body, std::shared_ptr<const Batcher> outer)
    : batch_(std::move(batch)), epoch_(epoch), is_body_(is_body), outer_(std::move(outer)) {}

void Batcher::define(const Tensor& example, Value value) {
  known_.emplace(example.node().get(), Known{example.node(), {std::move(value)}});
}

std::vector<Value> Batcher::run(std::span<const Tensor> results, std::vector<TapeLink> links) {
  links_ = std::move(links);
  index_rules();
  // A depth-first walk. A node is on the stack twice: to enter it, and then to leave it.
  std::vector<std::pair<NodePointer, bool>> stack;
  for (auto result = results.rbegin(); result != results.rend(); ++result) {
    stack.emplace_back(result->node(), false);
  }
  const absl::Cleanup unlink = [this] { links_.clear(); };
  while (!stack.empty()) {
    const auto [node, is_leaving] = std::move(stack.back());
    stack.pop_back();
    if (node->epoch() < epoch_ || find(*node) != nullptr) continue;
    if (is_leaving) {
      visit(node);
      continue;
    }
    stack.emplace_back(node, true);
    for (NodePointer& needed : dependencies(node)) stack.emplace_back(std::move(needed), false);
  }
  std::vector<Value> values;
  values.reserve(results.size());
  for (const Tensor& result : results) values.push_back(value_of(result.node()));
  return values;
}

std::vector<Value> Batcher::run(std::vector<Tensor> results, std::vector<TapeLink> links,
                                effects::Effects emitted) {
  const auto count = std::ssize(results);
  results.insert(results.end(), emitted.operands.begin(), emitted.operands.end());
  std::vector<Value> values = run(results, std::move(links));
  std::vector<bool> is_mapped;
  for (const Value& value : std::span(values).subspan(count)) {
    emitted.operands[is_mapped.size()] = value.tensor;
    is_mapped.push_back(value.is_batched);
  }
  values.erase(values.begin() + count, values.end());
  effects::emit(effects::of_map(std::move(emitted), std::move(is_mapped), batch_.size));
  return values;
}

void Batcher::index_rules() {
  const auto lock = graph::lock_graphs();
  for (const TapeLink& link : links_) {
    for (const Tape::Entry& entry : std::span(link.source->entries).subspan(link.first_entry)) {
      if (std::holds_alternative<graph::Primitive>(entry.rule)) continue;
      const Rule rule{std::make_shared<const Tape::Entry>(entry), link.target};
      if (const auto* record = std::get_if<std::shared_ptr<const control::Record>>(&entry.rule)) {
        rules_[(*record)->node.get()].push_back(rule);
        continue;
      }
      for (const Tensor& result : entry.results) rules_[result.node().get()].push_back(rule);
    }
  }
}

std::vector<Batcher::Rule> Batcher::rules_of(const graph::Node& node) const {
  for (const Batcher* batcher = this; batcher != nullptr; batcher = batcher->outer_.get()) {
    const auto found = batcher->rules_.find(&node);
    if (found == batcher->rules_.end()) continue;
    std::vector<Rule> rules = found->second;
    std::erase_if(rules, [this](const Rule& rule) {
      return std::ranges::count(links_, rule.target.lock(), &TapeLink::target) == 0;
    });
    return rules;
  }
  return {};
}

const Batcher::Known* Batcher::find(const graph::Node& node) const {
  const auto found = known_.find(&node);
  if (found != known_.end()) return &found->second;
  return outer_ != nullptr ? outer_->find(node) : nullptr;
}

Value Batcher::value_of(const NodePointer& node) const {
  const Known* known = find(*node);
  return known != nullptr && !known->values.empty() ? known->values.front() : Value{Tensor(node)};
}

/// A custom rule's results are made together, and after all its operands.
std::vector<NodePointer> Batcher::dependencies(const NodePointer& node) const {
  std::vector<NodePointer> needed = operands_of(*node);
  if (needed.empty() || std::holds_alternative<graph::Control>(node->primitive())) return needed;
  for (const Rule& rule : rules_of(*node)) {
    for (const Tensor& operand : rule.entry->operands) needed.push_back(operand.node());
    for (const Tensor& result : rule.entry->results) {
      for (NodePointer& operand : operands_of(*result.node())) needed.push_back(std::move(operand));
    }
  }
  return needed;
}

void Batcher::visit(const NodePointer& node) {
  const std::vector<NodePointer> operands = operands_of(*node);
  Known known{.node = node};
  if (node->view_write() != nullptr) node->view_write()->mark_used();
  const auto has_changed = [this](const NodePointer& other) {
    const Known* found = find(*other);
    return found != nullptr && !found->values.empty();
  };
  if (operands.empty() || !(is_body_ || std::ranges::any_of(dependencies(node), has_changed))) {
    known_.emplace(node.get(), std::move(known));
    return;
  }

  std::vector<Value> values;
  values.reserve(operands.size());
  for (const NodePointer& operand : operands) values.push_back(value_of(operand));
  const std::vector<Rule> rules = rules_of(*node);
  const graph::OriginScope scope(node->origin());
  if (const auto* result = std::get_if<graph::Result>(&node->primitive())) {
    known.values = {find(*operands[0])->values[result->number]};
  } else if (const auto* loop = std::get_if<graph::Control>(&node->primitive())) {
    ControlUse use{.control = *loop, .values = std::move(values)};
    for (const NodePointer& operand : operands) use.operands.emplace_back(operand);
    for (const Rule& rule : rules) {
      use.record = std::get<std::shared_ptr<const control::Record>>(rule.entry->rule);
      use.tapes.push_back(rule.target.lock());
    }
    known.values = batch_control(use, batch_, node->device());
  } else if (!rules.empty()) {
    return remake_custom(rules);
  } else if (is_alias(*node, *operands[0])) {
    known.values = {remake_alias(node, values[0])};
  } else {
    known.values = {remake(*node, std::move(values))};
  }
  // An example that is not active may make a NaN, which nobody is given.
  if (graph::is_result(node->origin()) && !batch_.active)
    known.values[0].tensor.node()->mark_result();
  known_.emplace(node.get(), std::move(known));
}

Value Batcher::remake(const graph::Node& node, std::vector<Value> operands) const {
  if (batch_.active && graph::checked_axis(node.primitive())) {
    Tensor& indices = operands[1].tensor;
    indices = where(
        operands[1].is_batched ? along_batch(*batch_.active, indices.ndim()) : any(*batch_.active),
        indices, 0);
  }
  if (std::ranges::any_of(operands, &Value::is_batched)) {
    return {apply(node.primitive(), node.dtype(), node.shape(), operands, batch_.size), true};
  }
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (Value& operand : operands) tensors.push_back(std::move(operand.tensor));
  return {primitives::make(node.primitive(), node.dtype(), node.shape(), tensors)};
}

/// A gradient passes through an alias only on the tapes that recorded it as a primitive.
Value Batcher::remake_alias(const NodePointer& node, const Value& operand) const {
  const Tensor made = gradients::alias(operand.tensor);
  if (node->stops_gradient()) made.node()->mark_stops_gradient();
  const std::vector<Rule> rules = rules_of(*node);
  for (const TapeLink& link : links_) {
    const auto is_custom = [&](const Rule& rule) { return rule.target.lock() == link.target; };
    if (std::ranges::any_of(rules, is_custom)) continue;
    const Tensor example(node);
    const auto lock = graph::lock_graphs();
    if (link.source->has(example) && link.target->has(operand.tensor)) {
      link.target->add({made.node()->primitive(), {operand.tensor}, {made}});
    }
  }
  return {made, operand.is_batched};
}

/// The rules have the same results, which are aliases. All are batched if any operand is, since
/// each example then has its own cotangents.
void Batcher::remake_custom(const std::vector<Rule>& rules) {
  const std::vector<Tensor>& examples = rules.front().entry->results;
  const bool is_batched =
      std::ranges::any_of(dependencies(examples.front().node()),
                          [this](const NodePointer& node) { return value_of(node).is_batched; });
  std::vector<Tensor> results;
  for (const Tensor& example : examples) {
    const std::vector<NodePointer> aliased = operands_of(*example.node());
    Value operand = value_of(aliased.empty() ? example.node() : aliased.front());
    if (is_batched) operand = {with_batch(operand, batch_.size), true};
    const Value result = remake_alias(example.node(), operand);
    results.push_back(result.tensor);
    define(example, result);
  }
  for (const Rule& rule : rules) {
    std::vector<Value> operands;
    Tape::Entry entry{.results = results};
    for (const Tensor& operand : rule.entry->operands) {
      entry.operands.push_back(operands.emplace_back(value_of(operand.node())).tensor);
    }
    entry.rule = batched_pullback(*rule.entry, std::move(operands), is_batched);
    const std::shared_ptr<Tape> tape = rule.target.lock();
    const auto lock = graph::lock_graphs();
    tape->add(std::move(entry));
  }
}

/// The pullback is traced for one example too. What it captures of the forward pass is known here.
gradients::Pullback Batcher::batched_pullback(const Tape::Entry& entry, std::vector<Value> operands,
                                              bool is_batched) const {
  return [outer = shared_from_this(), pullback = std::get<gradients::Pullback>(entry.rule),
          examples = entry.results, operands = std::move(operands),
          is_batched](const std::vector<Tensor>& cotangents) {
    const graph::BodyScope scope;
    const auto batcher =
        std::make_shared<Batcher>(outer->batch_, outer->epoch_, outer->is_body_, outer);
    std::vector<TapeLink> links = link_open_tapes();
    std::vector<Tensor> given;
    for (size_t k = 0; k < cotangents.size(); ++k) {
      const Value cotangent{cotangents[k].unnamed(), is_batched};
      given.emplace_back(example_of(cotangent, links).node(), examples[k].roles());
      batcher->define(given.back(), cotangent);
    }
    effects::Effects emitted;
    std::vector<Tensor> found = effects::collect(emitted, [&] { return pullback(given); });
    if (found.size() != operands.size()) return found;  // The backward pass says so.
    const std::vector<Value> values = batcher->run(found, std::move(links), std::move(emitted));
    for (size_t k = 0; k < found.size(); ++k) {
      if (!is_batched && values[k].is_batched) {
        throw std::logic_error(
            "vmap: a custom_vjp's rule captures a mapped tensor; pass that tensor as an argument");
      }
      found[k] =
          is_batched ? cotangent_for(operands[k], values[k], outer->batch_.size) : values[k].tensor;
    }
    return found;
  };
}

}  // namespace quorem::batching
