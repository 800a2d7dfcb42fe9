#include "quorem/symbolic/trace.h"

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

void Listeners::tell(const Derivation& derivation) {
  broadcast(&Listener::on_derivation, derivation);
}

void Listeners::tell(const RangeStep& step) { broadcast(&Listener::on_range_step, step); }

Listeners::Absence::Absence() : hidden_(std::exchange(innermost, nullptr)) {}

Listeners::Absence::~Absence() { innermost = hidden_; }

Expression replay(const Rewrite& step, const Expression& expression) {
  if (!step.within && step.before == expression) return step.after;
  const auto replace_atom = [&](const Index& index) {
    const auto& before = std::get<Index>(step.before);
    const auto& after = std::get<Index>(step.after);
    return index == before ? after : substitute(index, {{before, after}});
  };
  if (const auto* index = std::get_if<Index>(&expression)) return replace_atom(*index);
  const Index& old = step.within ? *step.within : std::get<Predicate>(step.before).conditions()[0];
  std::vector<Index> others;
  bool found = false;
  for (const Index& condition : std::get<Predicate>(expression).conditions()) {
    condition == old ? void(found = true) : others.push_back(condition);
  }
  if (!found) return expression;
  return Predicate(std::move(others)) &
         (step.within ? Predicate({replace_atom(old)}) : std::get<Predicate>(step.after));
}

}  // namespace quorem::symbolic
