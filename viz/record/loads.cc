#include "viz/record/loads.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <unordered_map>
#include <utility>
#include <variant>

#include "codegen/ir/stage/analysis.h"
#include "quorem/symbolic/index_map.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::viz {
namespace {

using record::texts;
using symbolic::Derivation;
using symbolic::Index;
using symbolic::Movement;
using symbolic::Position;
using symbolic::Predicate;
using symbolic::RangeStep;
using symbolic::Substitution;

std::string text_of(const symbolic::Expression& expression) {
  return std::visit([](const auto& value) { return to_string(value); }, expression);
}

std::vector<Index> parts_of(const Position& position) {
  std::vector<Index> parts = position.coordinates;
  parts.insert(parts.end(), position.valid.conditions().begin(), position.valid.conditions().end());
  return parts;
}

/// Each quotient under `index` that `found` lacks, inner ones first.
void collect_quotients(const Index& index, std::vector<Index>& found) {
  for (const auto& [coefficient, atom] : index.terms()) {
    if (atom.kind() == Index::Kind::Variable || std::ranges::count(found, atom) != 0) continue;
    for (const Index& operand : atom.operands()) collect_quotients(operand, found);
    if (atom.kind() == Index::Kind::Quotient) found.push_back(atom);
  }
}

std::vector<Index> quotients_of(std::span<const Index> indices) {
  std::vector<Index> found;
  for (const Index& index : indices) collect_quotients(index, found);
  return found;
}

record::Rewrite describe_rewrite(const symbolic::Rewrite& rewrite, Proofs& proofs) {
  record::Rewrite described{.before = text_of(rewrite.before),
                            .after = text_of(rewrite.after),
                            .facts = to_string(rewrite.facts),
                            .proof = proofs.status(rewrite)};
  for (const auto& [letter, value] : rewrite.bindings) {
    described.bindings.emplace_back(std::string(1, letter), to_string(value));
  }
  const auto finite = [](int64_t end) {
    constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
    return -kLargest < end && end < kLargest ? std::optional(end) : std::nullopt;
  };
  for (const auto& [subject, range] : rewrite.evidence) {
    described.bounds.push_back({to_string(subject), finite(range.lower), finite(range.upper)});
  }
  return described;
}

/// Gathers the derivations that are made while it exists.
class Derivations final : public symbolic::Listener {
 public:
  std::vector<Derivation> all;

 private:
  void on_derivation(const Derivation& derivation) override { all.push_back(derivation); }
  void on_range_step(const RangeStep& /*step*/) override {}
};

/// Writes a load's steps, and keeps track of the step that each of its quotients came from.
class Narrator {
 public:
  Narrator(record::Load& load, std::span<const Index> sizes, Proofs& proofs)
      : load_(load), proofs_(proofs), known_variables_(sizes.begin(), sizes.end()) {}

  const Position& position() const { return position_; }

  /// Appends a step. If it is a substitution, `change` maps the old position's parts to the new
  /// ones.
  void add(record::Step step, Position position, const Substitution& change = {},
           std::optional<int> blamed = {}) {
    position_ = std::move(position);
    const std::vector<Index> parts = parts_of(position_);
    blame(parts, change, blamed.value_or(static_cast<int>(load_.steps.size())));
    for (const Index& part : parts) {
      for (const Index& variable : variables(part)) note_variable(variable);
    }
    if (step.tensor.empty()) step.tensor = load_.steps.back().tensor;
    step.coordinates = texts(position_.coordinates);
    step.valid = to_string(position_.valid);
    const symbolic::Complexity work = complexity(parts);
    step.divisions = work.divisions;
    step.operators = work.operators;
    load_.steps.push_back(std::move(step));
  }

  /// Simplifies all the coordinates together, as fusion does after a movement.
  void simplify_position() {
    narrate([&] { simplify(position_); });
  }

  void simplify_address() {
    narrate([&] { simplify(position_.valid); });
    narrate([&] { simplify(position_.coordinates[0], position_.valid); });
  }

  void note_variable(const Index& variable) {
    if (std::ranges::count(known_variables_, variable) != 0) return;
    known_variables_.push_back(variable);
    load_.loops.emplace_back(variable.name(), to_string(codegen::extent(variable)));
  }

  void finish() {
    for (const Index& quotient : quotients_of(parts_of(position_))) {
      load_.divisions.push_back({to_string(quotient), origins_.at(quotient)});
    }
  }

 private:
  void narrate(const auto& work) {
    std::vector<Derivation> derivations;
    {
      Derivations heard;
      work();
      derivations = std::move(heard.all);
    }
    std::vector<symbolic::Expression> starts(position_.coordinates.begin(),
                                             position_.coordinates.end());
    starts.emplace_back(position_.valid);
    std::vector<bool> told(starts.size());
    for (const Derivation& derivation : derivations) {
      for (size_t part = 0; part < starts.size(); ++part) {
        if (told[part] || starts[part] != derivation.start) continue;
        for (const symbolic::Rewrite& rewrite : derivation.steps) add_rewrite(rewrite, part);
        told[part] = true;
        break;
      }
    }
  }

  /// `part` is a coordinate, or one past them for the validity.
  void add_rewrite(const symbolic::Rewrite& rewrite, size_t part) {
    Position next = position_;
    if (part < next.coordinates.size()) {
      next.coordinates[part] = std::get<Index>(replay(rewrite, next.coordinates[part]));
    } else {
      next.valid = std::get<Predicate>(replay(rewrite, next.valid));
    }
    Substitution change;
    std::vector<Index> rewritten;
    if (const auto* before = std::get_if<Index>(&rewrite.before)) {
      if (before->kind() != Index::Kind::Sum) change = {{*before, std::get<Index>(rewrite.after)}};
      rewritten = quotients_of({before, 1});
    } else {
      rewritten = quotients_of(std::get<Predicate>(rewrite.before).conditions());
    }
    std::optional<int> blamed;
    if (!rewritten.empty() && origins_.contains(rewritten.back())) {
      blamed = origins_.at(rewritten.back());
    }
    add({.kind = "rewrite",
         .name = std::string(rewrite.rule),
         .rewrite = describe_rewrite(rewrite, proofs_)},
        std::move(next), change, blamed);
  }

  /// A quotient that an old one turned into keeps its origin. Any other new one is due to `step`.
  void blame(std::span<const Index> parts, const Substitution& change, int step) {
    std::unordered_map<Index, int> inherited = origins_;
    for (const Index& old : change.empty() ? std::vector<Index>() : quotients_) {
      const Index image = substitute(old, change);
      for (const symbolic::Term& term : image.terms()) {
        inherited.try_emplace(term.atom, origins_.at(old));
      }
    }
    quotients_ = quotients_of(parts);
    origins_.clear();
    for (const Index& quotient : quotients_) {
      origins_[quotient] = inherited.try_emplace(quotient, step).first->second;
    }
  }

  record::Load& load_;
  Proofs& proofs_;
  Position position_;
  std::vector<Index> known_variables_;
  std::vector<Index> quotients_;
  std::unordered_map<Index, int> origins_;
};

Position pulled_back(const Movement& movement, const graph::Shape& input, const Position& outer) {
  Position position = pull_back(movement, input, {outer.coordinates, {}});
  position.valid = position.valid & outer.valid;
  return position;
}

/// The movement by which `from` reads `to`, if it is one. A concatenation pads each of its pieces.
std::optional<Movement> movement_between(const graph::Program& program, const Hop& from,
                                         const Hop& to) {
  const graph::Step& step = program.steps[from.number];
  if (const auto* move = std::get_if<graph::Move>(&step.primitive)) {
    return from.use->operands[0] == to.use ? std::optional(move->movement) : std::nullopt;
  }
  const auto* concat = std::get_if<graph::Concat>(&step.primitive);
  if (concat == nullptr) return std::nullopt;
  std::optional<Movement> found;
  Index start;
  for (const int piece : step.operands) {
    const graph::Shape& shape = program.steps[piece].shape;
    symbolic::Pad pad{.widths{shape.size(), {0, 0}}};
    pad.widths[concat->axis] = {start, step.shape[concat->axis] - start - shape[concat->axis]};
    start = start + shape[concat->axis];
    if (piece != to.number) continue;
    // One tensor may be several of the pieces.
    if (!found || simplify(pulled_back(pad, shape, from.use->position)) == to.use->position) {
      found = pad;
    }
  }
  return found;
}

std::string operation_of(const graph::Program& program, const Hop& hop) {
  return to_string(program.steps[hop.number].primitive);
}

/// The views from the source outwards, up to the first reduction or gather, whose result has other
/// coordinates.
std::vector<record::View> describe_views(const graph::Program& program, const Route& route) {
  std::vector<record::View> views;
  std::vector<Movement> movements;
  const auto add = [&](const Hop& hop) {
    const symbolic::IndexMap map(program.steps[route.hops.back().number].shape, movements);
    views.push_back({operation_of(program, hop), hop.line, texts(map.shape()),
                     to_string(map.index(), map.valid()), to_string(map.valid()),
                     texts(map.source_coordinates())});
  };
  add(route.hops.back());
  for (size_t place = route.hops.size() - 1; place-- > 0;) {
    const Hop& hop = route.hops[place];
    const graph::Primitive& primitive = program.steps[hop.number].primitive;
    if (const auto movement = movement_between(program, hop, route.hops[place + 1])) {
      movements.push_back(*movement);
      add(hop);
    } else if (!std::holds_alternative<graph::Elementwise>(primitive)) {
      break;
    }
  }
  return views;
}

void narrate_hop(Narrator& narrator, const graph::Program& program, const Hop& from,
                 const Hop& to) {
  record::Step step{.kind = "movement",
                    .name = operation_of(program, from),
                    .line = from.line,
                    .tensor = name_of(to.number)};
  if (const auto movement = movement_between(program, from, to)) {
    narrator.add(step, pulled_back(*movement, program.steps[to.number].shape, narrator.position()));
    narrator.simplify_position();
  }
  if (narrator.position() == to.use->position) return;
  step.kind = "operation";
  narrator.add(step, to.use->position);
}

void narrate_substitution(Narrator& narrator, record::Step step, const Substitution& change) {
  const Position& old = narrator.position();
  Position next{{substitute(old.coordinates[0], change)}, substitute(old.valid, change)};
  if (next == old) return;
  for (const auto& [variable, value] : change) {
    narrator.note_variable(variable);
    for (const Index& made : variables(value)) narrator.note_variable(made);
  }
  narrator.add(std::move(step), std::move(next), change);
  narrator.simplify_address();
}

/// Whether a loop transformation applies to this load. Packing may transform one operand alone.
bool reaches(const RangeStep& step, const Position& load) {
  return std::ranges::any_of(step.before.accesses, [&](const symbolic::Access& access) {
    return simplify(access.address - load.coordinates[0], load.valid) == 0;
  });
}

record::Nest describe_nest(const symbolic::LoopNest& nest) {
  record::Nest described{.guard = to_string(nest.guard)};
  for (const Index& loop : nest.loops) {
    described.loops.emplace_back(loop.name(), to_string(codegen::extent(loop)));
  }
  for (const auto& [address, valid] : nest.accesses) {
    described.accesses.push_back({to_string(address, valid), to_string(valid)});
  }
  return described;
}

}  // namespace

std::string name_of(int step) { return "%" + std::to_string(step); }

record::Load describe_load(const graph::Program& program, const Route& route,
                           std::span<const RangeStep> loop_steps, Proofs& proofs) {
  const Hop& root = route.hops.front();
  const Hop& source = route.hops.back();
  record::Load load{.source = name_of(source.number), .views = describe_views(program, route)};
  Narrator narrator(load, program.sizes, proofs);
  narrator.add(
      {.kind = "start", .name = "start", .line = root.line, .tensor = name_of(root.number)},
      root.use->position);
  for (size_t place = 1; place < route.hops.size(); ++place) {
    narrate_hop(narrator, program, route.hops[place - 1], route.hops[place]);
  }

  const Position element = narrator.position();
  if (element.coordinates.size() != 1) {
    narrator.add(
        {.kind = "address", .name = "flatten", .line = source.line, .tensor = load.source},
        {{flatten(element.coordinates, program.steps[source.number].shape)}, element.valid});
  }
  narrator.simplify_address();
  narrate_substitution(narrator, {.kind = "loops", .name = "share-loops"}, route.shared_loops);
  for (size_t number = 0; number < loop_steps.size(); ++number) {
    const RangeStep& step = loop_steps[number];
    if (!reaches(step, narrator.position())) continue;
    narrate_substitution(
        narrator,
        {.kind = "loops", .name = std::string(step.name), .loop_step = static_cast<int>(number)},
        step.substitution);
  }
  narrator.finish();
  return load;
}

record::LoopStep describe_loop_step(const RangeStep& step) {
  record::LoopStep described{std::string(step.name), describe_nest(step.before),
                             describe_nest(step.after)};
  for (const auto& [variable, value] : step.substitution) {
    described.substitution.emplace_back(variable.name(), to_string(value));
  }
  return described;
}

}  // namespace quorem::viz
