#pragma once

#include <deque>
#include <vector>

#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"
#include "core/ir/program.h"

namespace quorem::fusion {

using symbolic::Index;
using symbolic::Position;
using symbolic::Predicate;

/// Why a step's value is kept in an array instead of being computed where it is used.
enum class Reason : uint8_t {
  Inlined,
  Input,
  Output,
  Requested,   // By contiguous().
  Assembled,   // Written piece by piece.
  Ordered,     // A scan or a sort, whose elements cannot be computed one by one.
  Reduction,   // Its user cannot take in a reduction without repeating it.
  Recomputed,  // Computing it at each use would cost more than the traffic.
  TooComplex,  // Bounds the growth of kernels and of index expressions.
};

/// One element of a step, as some definition needs it.
struct Use {
  /// The use's place in a sum of products. GEMM packs each factor, so a factor is computed far less
  /// often than it is read.
  enum class Role : uint8_t { Plain, Term, Factor };

  int pending_definition = -1;
  Position position;
  /// How many times the definition would compute the step, if it were inlined.
  double evaluations = 0;
  Role role = Role::Plain;
  /// Inside a reduction or a gather.
  bool nested = false;

  // Set once the step is computed here, and not loaded.
  bool expanded = false;
  /// Null for an operand that is never read.
  std::vector<Use*> operands;
  /// Operand `k` is taken where condition `k` is the first to hold.
  std::vector<Predicate> conditions;
  /// The loops of a reduction, or the position that a gather reads. For a scan, a sort or a
  /// scatter, the loop that it goes along, and then the position that a scatter writes.
  std::vector<Index> variables;

  codegen::Expression expression = nullptr;
};

/// A definition whose value is not yet built.
struct PendingDefinition {
  int step = -1;
  codegen::Definition definition;
  Use* root = nullptr;
  int size = 0;
  bool has_reduction = false;
};

/// Where each step of a program is computed.
struct Placement {
  /// For each step.
  std::vector<Reason> reasons;
  std::vector<std::vector<Use*>> uses;
  /// Those of later steps come first. The pieces of one step are in the order that they run.
  std::vector<PendingDefinition> pending_definitions;
  std::deque<Use> storage;
};

/// Whether a step that has several uses is computed again at each.
enum class Recomputing : uint8_t { IfCheaper, Always };

/// Walks from the outputs to the inputs, carrying coordinates through each view, and decides for
/// each step, with all its uses known, whether to inline it.
Placement place(const graph::Program& program, codegen::ExpressionPool& pool,
                const codegen::Target& target, Recomputing recomputing = Recomputing::IfCheaper);

bool has_elements(const graph::Step& step);

}  // namespace quorem::fusion
