#include "quorem/symbolic/trace.h"

#include "symbolic/expression/traversal.h"
#include "symbolic/rules/listeners.h"

namespace quorem::symbolic {
namespace {

thread_local Listener* innermost = nullptr;

}  // namespace

Listener::Listener() : outer_(std::exchange(innermost, this)) {}

Listener::~Listener() { Listeners::leave(this); }

void Listeners::leave(const Listener* listener) {
  for (Listener** link = &innermost; *link != nullptr; link = &(*link)->outer_) {
    if (*link == listener) {
      *link = listener->outer_;
      return;
    }
  }
}

bool Listeners::present() { return innermost != nullptr; }

template <typename Record>
void Listeners::broadcast(void (Listener::*hear)(const Record&), const Record& record) {
  Listener* listener = innermost;
  const Absence absence;
  for (; listener != nullptr; listener = listener->outer_) (listener->*hear)(record);
}

void Listeners::tell(Derivation derivation) {
  // A step changes nothing if its condition is hidden behind a stronger one.
  Expression current = derivation.start;
  std::erase_if(derivation.steps, [&](const Rewrite& step) {
    return std::exchange(current, step.result) == step.result;
  });
  if (derivation.steps.empty() || current == derivation.start) return;
  broadcast(&Listener::on_derivation, derivation);
}

void Listeners::tell(const RangeStep& step) { broadcast(&Listener::on_range_step, step); }

Listeners::Absence::Absence() : hidden_(std::exchange(innermost, nullptr)) {}

Listeners::Absence::~Absence() { innermost = hidden_; }

Expression replay(const Rewrite& step, const Expression& expression) {
  const auto replace = [&](const Index& index) {
    return replaced(index, std::get<Index>(step.before), std::get<Index>(step.after));
  };
  if (!step.within && std::holds_alternative<Index>(step.before)) {
    return map_indices(expression, replace);
  }
  const Predicate old = step.within ? Predicate({*step.within}) : std::get<Predicate>(step.before);
  if ((step.others & old) != std::get<Predicate>(expression)) return expression;
  return step.others &
         (step.within ? Predicate({replace(*step.within)}) : std::get<Predicate>(step.after));
}

}  // namespace quorem::symbolic
