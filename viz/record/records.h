#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "quorem/symbolic/index.h"

// The trace's schema: the records as they are saved, field for field. docs/visualizer.md describes
// each one. Expressions are text in Python's syntax. After a change, list the field in json.cc and
// run scripts/write_trace_types.py, which derives the page's types from this file.

namespace quorem::viz::record {

/// Raised when a reader of the old format would misread the new one.
inline constexpr int kVersion = 1;

using Texts = std::vector<std::string>;
/// Names, each with an expression.
using Bindings = std::vector<std::pair<std::string, std::string>>;
/// A number in TraceRecord::lines.
using LineNumber = std::optional<int>;
/// A number in TraceRecord::origins.
using OriginNumber = std::optional<int>;

struct Line {
  std::string file;
  int line = 0;
  std::string code;
  std::string function;
  /// An earlier line.
  LineNumber caller;
};

/// An op that the user called, or one of its derivatives.
struct Origin {
  LineNumber line;
  std::string operation;
  std::string scope;
  /// Empty, `backward` or `tangent`.
  std::string pass;
};

struct Rule {
  std::string name;
  std::string before;
  std::string after;
  std::string guard;
  std::string purpose;
};

struct GraphNode {
  std::string name;
  std::string operation;
  Texts operands;
  std::string dtype;
  Texts shape;
  std::string roles;
  LineNumber line;
  std::string storage;
  std::string reason;
  OriginNumber origin;
};

/// The source after some movements, over its own coordinates i0, i1, ...
struct View {
  std::string operation;
  LineNumber line;
  Texts shape;
  std::string address;
  std::string valid;
  /// One for each axis of the source. Older traces have none.
  Texts coordinates;
};

struct Bound {
  std::string expression;
  std::optional<int64_t> lower;
  std::optional<int64_t> upper;
};

struct Rewrite {
  std::string before;
  std::string after;
  Bindings bindings;
  std::vector<Bound> bounds;
  std::string facts;
  std::string proof;
};

/// One change to the element that a load reads, and what that element is afterwards.
struct Step {
  std::string kind;
  std::string name;
  LineNumber line;
  std::string tensor;
  Texts coordinates;
  std::string valid;
  int64_t divisions = 0;
  int64_t operators = 0;
  std::optional<Rewrite> rewrite;
  std::optional<int> loop_step;
};

/// A quotient that no step removed, and the step that brought it in.
struct Division {
  std::string expression;
  int step = 0;
};

struct Load {
  std::string source;
  std::vector<View> views;
  /// Each loop variable of the steps, with its extent.
  Bindings loops;
  std::vector<Step> steps;
  std::vector<Division> divisions;
};

struct Access {
  std::string address;
  std::string valid;
};

struct Nest {
  Bindings loops;
  std::string guard;
  std::vector<Access> accesses;
};

struct LoopStep {
  std::string name;
  Nest before;
  Nest after;
  Bindings substitution;
};

struct Kernel {
  std::string name;
  std::string source;
  std::optional<double> seconds;
  int64_t launches = 0;
  double total_seconds = 0;
};

/// The part of a stage's total time that is due to one origin.
struct Share {
  OriginNumber origin;
  double seconds = 0;
};

struct Stage {
  std::vector<Kernel> kernels;
  double bytes = 0;
  double flops = 0;
  std::vector<GraphNode> nodes;
  std::vector<Load> loads;
  std::vector<LoopStep> loop_steps;
  std::vector<Share> shares;
};

struct Size {
  std::string name;
  int64_t lower = 0;
  int64_t upper = 0;
  int64_t value = 0;
};

struct Plan {
  std::string device;
  int64_t runs = 0;
  std::vector<Size> sizes;
  std::vector<Stage> stages;
  /// For the body of a loop or a branch, when it runs: `each step of a while loop`.
  std::string place;
};

struct Limits {
  std::string device;
  double bytes_per_second = 0;
  double flops_per_second = 0;
};

struct TraceRecord {
  std::string format = "quorem-trace";
  int version = kVersion;
  /// A sentence for each kind of thing that was left out.
  Texts cuts;
  std::vector<Rule> rules;
  std::vector<Line> lines;
  std::vector<Plan> plans;
  std::vector<Origin> origins;
  std::vector<Limits> limits;
  /// The time of all kernels, with those that were left out.
  double seconds = 0;
};

// The page's annotations, which html.cc derives from a trace. They are never saved as JSON.

/// Subexpressions that differ, each as its start and end in characters.
using Marks = std::vector<std::pair<int, int>>;
/// Marks for each of a list of expressions.
using ListMarks = std::vector<Marks>;
/// The marks before a change, and after it.
using Diff = std::pair<ListMarks, ListMarks>;

struct Tree {
  /// A leaf's text, `+`, `-` (which negates), `and`, `min`, `max`, a symbol such as `//` or `:=`,
  /// or the symbols of a chain of comparisons: `<= <`.
  std::string operation;
  /// In characters.
  int start = 0;
  std::vector<Tree> operands;
};

struct StepNotes {
  /// The names of the load's loops that the step mentions.
  Texts loops;
  /// The marks on its coordinates and then its validity, against every step of the load. They are
  /// run-length encoded: each holds from the step that it names until the next.
  std::vector<std::pair<int, ListMarks>> marks;
};

struct NestDiff {
  Diff guard;
  Diff addresses;
  Diff valid;
};

struct StageNotes {
  std::vector<std::vector<StepNotes>> loads;
  std::vector<NestDiff> loop_steps;
};

/// A stage's row in a profile.
struct Ranked {
  /// Its number among those of all plans.
  int stage = 0;
  double seconds = 0;
  int64_t launches = 0;
  /// The one with the largest share.
  Origin origin;
  /// `bandwidth` or `arithmetic`, whichever its work needs more time for. Empty if not known.
  std::string limit;
  double share_of_limit = 0;
};

/// The time of a line, a scope or an op, with all that is below it in its tree.
struct Total {
  /// Empty for the time that has none.
  std::string name;
  LineNumber line;
  int depth = 0;
  double seconds = 0;
  double backward_seconds = 0;
  /// The stage that has the most of it.
  int stage = 0;
};

/// Each list has the slowest first, and a tree is in depth-first order.
struct Profile {
  double seconds = 0;
  std::vector<Ranked> kernels;
  std::vector<Total> lines;
  std::vector<Total> callers;
  std::vector<Total> scopes;
  std::vector<Total> operations;
};

struct Notes {
  /// The tree of each expression in a view.
  std::vector<std::pair<std::string, Tree>> trees;
  /// The StageNotes of all plans, in order, each as JSON that the page decodes when it needs it.
  Texts stages;
  Profile profile;
};

inline Texts texts(std::span<const symbolic::Index> indices) {
  Texts all;
  for (const symbolic::Index& index : indices) all.push_back(to_string(index));
  return all;
}

std::string to_json(const Stage& stage);
std::string to_json(const TraceRecord& trace);
std::string to_json(const StageNotes& notes);
std::string to_json(const Notes& notes);
std::string to_json(const Profile& profile);

/// Ignores fields that it does not know. Throws FormatError, with a message that reads on from the
/// name of the file: "is damaged: ...".
TraceRecord parse_trace(std::string_view json);

}  // namespace quorem::viz::record
