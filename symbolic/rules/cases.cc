// A tableau prover. It refutes a set of conditions by splitting them until none is piecewise, and
// leaves each such case to the bounds, the rules and enumeration.

#include "symbolic/rules/cases.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "quorem/symbolic/simplify.h"
#include "symbolic/bounds/enumeration.h"
#include "symbolic/expression/logic.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/rules/memo.h"
#include "symbolic/rules/rewriter.h"

namespace quorem::symbolic {
namespace {

constexpr int kMostCases = 256;
constexpr size_t kMostConditions = 128;
constexpr int64_t kLargestInCases = 1000;
constexpr int64_t kMostPointsInACase = 4096;

using Conditions = std::vector<Index>;

/// Where `when` holds, an atom is `value`.
struct Case {
  Conditions when;
  Index value;
};

/// `number` tells this split from the others of one proof.
std::vector<Case> cases_of(const Index& atom, BoundsContext& domain, int number) {
  const auto& [first, second, condition] = IndexNode::of(atom)->operands;
  if (atom.kind() == Kind::Select) return {{{condition}, first}, {{opposite(condition)}, second}};
  if (atom.kind() == Kind::SignedQuotient) {
    // That a quotient by zero is zero goes unused, so that a test of the divisor is never dropped.
    const Interval range = plain_range(atom);
    const Index unknown =
        Index::variable("quotient " + std::to_string(number), range.lower, range.upper);
    return {{{second - 1}, floor_divide(first, second)},
            {{opposite(second)}, floor_divide(-first, -second)},
            {{second, -second}, unknown}};
  }
  const Index lead = atom.kind() == Kind::Maximum ? first - second : second - first;
  // A tie needs no case of its own.
  if (domain.never_negative(-lead)) return {{{}, second}};
  return {{{lead}, first}, {{opposite(lead)}, second}};
}

/// The atom of `condition` to split on: its outermost select, whose branches may have been
/// simplified under its condition, or else an innermost piecewise atom.
Index piecewise_atom(const Index& condition) {
  const std::vector<const IndexNode*> atoms = atoms_of({&condition, 1});
  const auto select =
      std::ranges::find(atoms.rbegin(), atoms.rend(), Kind::Select, &IndexNode::kind);
  if (select != atoms.rend()) return (*select)->share();
  const auto is_piecewise = [](const IndexNode* atom) {
    return (kinds_of(atom->kind) & kPiecewise) != 0;
  };
  return (*std::ranges::find_if(atoms, is_piecewise))->share();
}

/// `index` in a case where `atom` is `value`. Nothing if a positive divisor is then zero, so that
/// the case cannot arise.
std::optional<Index> in_case(const Index& index, const Index& atom, const Index& value) {
  try {
    return substitute(index, {{atom, value}});
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

class Tableau {
 public:
  /// Whether the conditions never all hold. Those of `plain` are not piecewise.
  bool refutes(Conditions pending, Conditions plain) {
    if (--cases_left_ < 0) return false;
    const size_t known = plain.size();
    Conditions open;
    while (!pending.empty()) {
      const Index condition = std::move(pending.back());
      pending.pop_back();
      if (condition.is_constant()) {
        if (condition.offset() < 0) return true;
      } else if (!contains(condition, kPiecewise)) {
        if (std::ranges::count(plain, condition) == 0) plain.push_back(condition);
      } else if (const auto both = split(Junction::All, condition);
                 both && !has_select(condition)) {
        pending.insert(pending.end(), {both->first, both->second});
      } else if (std::ranges::count(open, condition) == 0) {
        open.push_back(condition);
      }
      if (pending.size() + plain.size() + open.size() > kMostConditions) return false;
    }
    BoundsContext domain(plain);
    const auto fails = [&](const Index& condition) { return domain.range(condition).upper < 0; };
    if (domain.is_empty() || std::ranges::any_of(std::span(plain).subspan(known), fails) ||
        std::ranges::any_of(open, fails)) {
      return true;
    }
    std::erase_if(open, [&](const Index& condition) { return domain.never_negative(condition); });
    if (open.empty()) return refutes_plain(plain);
    return refutes_each_case(std::move(open), plain, domain);
  }

 private:
  static bool has_select(const Index& index) { return contains(index, kinds_of(Kind::Select)); }

  static bool refutes_plain(const Conditions& plain) {
    return normalize(Predicate(plain), *Memo::rewriter({}), nullptr).is_false() ||
           (!std::ranges::all_of(plain, is_affine) &&
            is_refuted_by_enumeration(plain, kMostPointsInACase));
  }

  bool refutes_each_case(Conditions open, const Conditions& plain, BoundsContext& domain) {
    const auto smallest = std::ranges::min_element(open, {}, written_size);
    if (auto either = split(Junction::Any, *smallest); either && !has_select(*smallest)) {
      auto& [first, second] = *either;
      if (written_size(second) < written_size(first)) std::swap(first, second);
      *smallest = first;
      if (!refutes(open, plain)) return false;
      *smallest = second;
      if (!contains(first, kPiecewise)) open.push_back(opposite(first));
      return refutes(std::move(open), plain);
    }
    const Index atom = piecewise_atom(*smallest);
    return std::ranges::all_of(
        cases_of(atom, domain, kMostCases - cases_left_), [&](const Case& one) {
          Conditions next = one.when;
          for (const Index& condition : open) {
            const std::optional<Index> changed = in_case(condition, atom, one.value);
            if (!changed) return true;
            next.push_back(*changed);
          }
          return refutes(std::move(next), plain);
        });
  }

  int cases_left_ = kMostCases;
};

}  // namespace

bool never_negative(const Index& index, std::span<const Index> facts) {
  if (index.is_constant()) return index.offset() >= 0;
  if (BoundsContext().never_negative(index)) return true;
  if (written_size(index) > kLargestInCases) return false;
  try {
    Conditions conditions = related_conditions(opposite(index), facts);
    return Tableau().refutes(conditions, {}) ||
           is_refuted_by_enumeration(conditions, kMostPointsInACase);
  } catch (const std::overflow_error&) {
    return false;
  }
}

bool always_equal(const Index& left, const Index& right) {
  if (left == right) return true;
  const Index difference = simplify(left - right);
  return difference == 0 || (never_negative(difference) && never_negative(-difference));
}

}  // namespace quorem::symbolic
