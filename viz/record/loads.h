#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/compiler/fusion/uses.h"
#include "quorem/symbolic/trace.h"
#include "viz/record/proofs.h"
#include "viz/record/records.h"

namespace quorem::viz {

/// One step of the program on the way from a definition to a load.
struct Hop {
  int number = -1;
  const fusion::Use* use = nullptr;
  record::LineNumber line;
};

/// How a definition comes to read one element of an array.
struct Route {
  /// The last is the load.
  std::vector<Hop> hops;
  /// The definition's loops that became those of the stage that it joined.
  symbolic::Substitution shared_loops;
};

/// `%3`.
std::string name_of(int step);

/// `loop_steps` are all those of the stage; the load follows the ones that reach it.
record::Load describe_load(const graph::Program& program, const Route& route,
                           std::span<const symbolic::RangeStep> loop_steps, Proofs& proofs);

record::LoopStep describe_loop_step(const symbolic::RangeStep& step);

}  // namespace quorem::viz
