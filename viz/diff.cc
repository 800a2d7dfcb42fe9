#include "viz/diff.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

namespace quorem::viz {
namespace {

/// Whether the two apply one operator, and agree in some operand or have commutative ones.
bool are_alike(const ParsedExpression& left, const ParsedExpression& right) {
  if (left.operation != right.operation) return false;
  for (size_t place = 0; place < std::min(left.operands.size(), right.operands.size()); ++place) {
    if (left.operands[place].hash == right.operands[place].hash) return true;
  }
  return left.is_commutative();
}

struct TreeDiff {
  void compare(const ParsedExpression& before, const ParsedExpression& after) {
    if (before.hash == after.hash) return;
    if (before.is_commutative() || after.is_commutative()) {
      const std::string_view list = before.operation == "+" || after.operation == "+" ? "+" : "and";
      if (compare_terms(terms(before, list), terms(after, list))) return;
    } else if (are_alike(before, after)) {
      for (size_t place = 0; place < before.operands.size(); ++place) {
        compare(before.operands[place], after.operands[place]);
      }
      return;
    }
    removed.push_back(before.span);
    added.push_back(after.span);
  }

  /// The operands of a commutative operator, each with whether it is subtracted.
  using Terms = std::vector<std::pair<const ParsedExpression*, bool>>;

  /// An expression with another operator is a list of one term.
  static Terms terms(const ParsedExpression& list, std::string_view operation) {
    if (list.operation != operation) return {{&list, false}};
    Terms all;
    for (const ParsedExpression& term : list.operands) all.emplace_back(&term, term.is_subtracted);
    return all;
  }

  /// Pairs off equal terms, then similar ones. Marks nothing, and returns false, if none pair off.
  bool compare_terms(Terms before, Terms after) {
    const size_t count = before.size();
    for (const bool exactly : {true, false}) {
      Terms unpaired;
      for (const Terms::value_type& term : before) {
        const auto twin = std::ranges::find_if(after, [&](const Terms::value_type& other) {
          return term.second == other.second && (exactly ? term.first->hash == other.first->hash
                                                         : are_alike(*term.first, *other.first));
        });
        if (twin == after.end()) {
          unpaired.push_back(term);
        } else {
          compare(*term.first, *twin->first);
          after.erase(twin);
        }
      }
      before = std::move(unpaired);
    }
    if (before.size() == count) return false;
    for (const auto& term : before) removed.push_back(term.first->span);
    for (const auto& term : after) added.push_back(term.first->span);
    return true;
  }

  record::Marks removed;
  record::Marks added;
};

record::ListMarks mark_missing(const std::vector<const ParsedExpression*>& list,
                               const std::vector<const ParsedExpression*>& others) {
  record::ListMarks marks(list.size());
  for (size_t place = 0; place < list.size(); ++place) {
    if (std::ranges::count(others, list[place]) == 0) marks[place] = {list[place]->span};
  }
  return marks;
}

}  // namespace

record::Diff diff(const std::vector<const ParsedExpression*>& before,
                  const std::vector<const ParsedExpression*>& after) {
  if (before.size() != after.size()) {
    return {mark_missing(before, after), mark_missing(after, before)};
  }
  record::Diff marks;
  for (size_t place = 0; place < before.size(); ++place) {
    TreeDiff found;
    found.compare(*before[place], *after[place]);
    std::ranges::sort(marks.first.emplace_back(std::move(found.removed)));
    std::ranges::sort(marks.second.emplace_back(std::move(found.added)));
  }
  return marks;
}

record::Diff diff_texts(const record::Texts& before, const record::Texts& after) {
  ExpressionCache cache;
  return diff(cache.parse(before), cache.parse(after));
}

}  // namespace quorem::viz
