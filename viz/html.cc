#include "viz/html.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "viz/diff.h"
#include "viz/expression.h"
#include "viz/profile.h"
#include "viz/record/records.h"

namespace quorem::viz {
namespace {

record::Tree tree_of(const ParsedExpression& expression) {
  record::Tree tree{expression.operation, expression.span.first};
  for (const ParsedExpression& operand : expression.operands) {
    tree.operands.push_back(tree_of(operand));
  }
  return expression.is_subtracted ? record::Tree{"-", tree.start, {tree}} : tree;
}

bool mentions(const ParsedExpression& expression, const std::string& name) {
  return expression.operation == name ||
         std::ranges::any_of(expression.operands, [&](const auto& x) { return mentions(x, name); });
}

/// The reader may compare any two steps, so this diffs every pair.
std::vector<record::StepNotes> annotate(const record::Load& load, ExpressionCache& cache) {
  std::vector<record::StepNotes> notes(load.steps.size());
  const auto extend = [&](int step, int against, record::ListMarks marks, record::Marks valid) {
    marks.push_back(std::move(valid));
    auto& runs = notes[step].marks;
    if (runs.empty() || runs.back().second != marks) runs.emplace_back(against, std::move(marks));
  };
  std::vector<std::vector<const ParsedExpression*>> coordinates;
  std::vector<std::vector<const ParsedExpression*>> valid;
  for (int step = 0; step < std::ssize(load.steps); ++step) {
    coordinates.push_back(cache.parse(load.steps[step].coordinates));
    valid.push_back({&cache.parse(load.steps[step].valid)});
    for (int earlier = 0; earlier <= step; ++earlier) {
      record::Diff moved = diff(coordinates[earlier], coordinates[step]);
      record::Diff masked = diff(valid[earlier], valid[step]);
      extend(earlier, step, std::move(moved.first), std::move(masked.first[0]));
      extend(step, earlier, std::move(moved.second), std::move(masked.second[0]));
    }
    for (const auto& loop : load.loops) {
      const auto has_loop = [&](const ParsedExpression* x) { return mentions(*x, loop.first); };
      if (std::ranges::any_of(coordinates[step], has_loop) || has_loop(valid[step][0])) {
        notes[step].loops.push_back(loop.first);
      }
    }
  }
  return notes;
}

record::NestDiff annotate(const record::LoopStep& step) {
  const auto diff_accesses = [&](std::string record::Access::* field) {
    record::Texts before;
    record::Texts after;
    for (const record::Access& access : step.before.accesses) before.push_back(access.*field);
    for (const record::Access& access : step.after.accesses) after.push_back(access.*field);
    return diff_texts(before, after);
  };
  return {diff_texts({step.before.guard}, {step.after.guard}),
          diff_accesses(&record::Access::address), diff_accesses(&record::Access::valid)};
}

record::Notes annotate(const record::TraceRecord& trace) {
  record::Notes notes{.profile = profile_of(trace)};
  ExpressionCache cache;
  std::set<std::string> evaluated;
  for (const record::Plan& plan : trace.plans) {
    for (const record::Stage& stage : plan.stages) {
      record::StageNotes noted;
      for (const record::LoopStep& step : stage.loop_steps) {
        noted.loop_steps.push_back(annotate(step));
      }
      for (const record::Load& load : stage.loads) {
        noted.loads.push_back(annotate(load, cache));
        for (const record::View& view : load.views) {
          evaluated.insert(view.shape.begin(), view.shape.end());
          evaluated.insert(view.coordinates.begin(), view.coordinates.end());
          evaluated.insert({view.address, view.valid});
        }
      }
      notes.stages.push_back(to_json(noted));
    }
  }
  for (const std::string& text : evaluated) {
    notes.trees.emplace_back(text, tree_of(cache.parse(text)));
  }
  return notes;
}

}  // namespace

std::string page_for(std::string_view json) {
  const std::string notes = to_json(annotate(record::parse_trace(json)));
  std::string page(kPageStart);
  for (const char letter : "[" + std::string(json) + "," + notes + "]") {
    // JSON has `<` only inside strings, and without it no text can end the script element.
    if (letter == '<') {
      page += "\\u003c";
    } else {
      page += letter;
    }
  }
  return page.append(kPageEnd);
}

}  // namespace quorem::viz
