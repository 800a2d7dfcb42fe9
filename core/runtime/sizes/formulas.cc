#include "core/runtime/sizes/formulas.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <string>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "core/ir/sizes.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/polynomial.h"

namespace quorem::runtime {
namespace {

using graph::Index;
using graph::Shape;
using graph::Step;

/// With more variables than this, the examples are hardly one program at several lengths.
constexpr size_t kMostVariables = 4;
constexpr size_t kMostExpressions = 128;
constexpr int kMostRestarts = 4;
constexpr int64_t kLargestDivisor = 8;
/// Schedules are tuned for a variable's upper bound, so it is only this far beyond what was seen.
constexpr int64_t kRoomToGrow = 4;
constexpr int64_t kLeastUpperBound = 512;
/// A slice's start costs nothing by its range, and ends up bounded by the axis.
constexpr int64_t kLastStart = int64_t{1} << 30;

/// The values of one index, in each example. Indices with equal columns get one expression.
using Column = absl::InlinedVector<int64_t, 8>;

enum class Usage : uint8_t { InputSize, Size, Start, Offset };

template <class Kind>
const Kind* move_as(const Step& step) {
  const auto* move = std::get_if<graph::Move>(&step.primitive);
  return move != nullptr ? std::get_if<Kind>(&move->movement) : nullptr;
}

/// One pass over the steps, which gives each index an expression.
class Guesser {
 public:
  Guesser(graph::Program skeleton, std::span<const Numbers> examples)
      : program_(std::move(skeleton)), examples_(examples), values_(examples.size()) {}

  /// The indices at `seeds` are expressed first, and so become the variables. If a step's shape
  /// contradicts its operands', returns false and prepends their indices to `seeds`: with the
  /// smaller sizes as variables, `n` split in two becomes `2*m`, where `n // 2` could not be
  /// proven.
  bool run(std::vector<size_t>& seeds) {
    for (const size_t position : seeds) express(position, Usage::InputSize, {});
    std::vector<size_t> inputs;
    for (Step& step : program_.steps) {
      const StepNumbers numbers = numbers_in(step);
      const size_t first = places_.size();
      places_.insert(places_.end(), numbers.all.begin(), numbers.all.end());
      spans_.push_back({first, first + numbers.offsets, places_.size()});
      if (std::holds_alternative<graph::Input>(step.primitive)) add_sizes(spans_.back(), inputs);
    }
    sort_by_value(inputs);
    for (const size_t position : inputs) express(position, Usage::InputSize, {});

    for (size_t number = 0; number < program_.steps.size() && !is_too_varied(); ++number) {
      if (fill(number)) continue;
      std::vector<size_t> involved;
      add_sizes(spans_[number], involved);
      for (const int operand : program_.steps[number].operands)
        add_sizes(spans_[operand], involved);
      sort_by_value(involved);
      seeds.insert(seeds.begin(), involved.begin(), involved.end());
      return false;
    }
    return true;
  }

  std::optional<Formulas> formulas() const {
    if (is_too_varied()) return std::nullopt;
    Formulas formulas;
    for (const Entry& entry : entries_) formulas.expressions.push_back(entry.expression);
    for (size_t position = 0; position < places_.size(); ++position) {
      const auto found = by_column_.find(column(position));
      formulas.expression_of.push_back(found != by_column_.end() ? found->second : -1);
    }
    for (size_t k = 0; k < variables_.size(); ++k) {
      if (formulas.expressions[formulas.expression_of[sources_[k]]] != variables_[k]) continue;
      formulas.variables.push_back(variables_[k]);
      formulas.sources.push_back(sources_[k]);
    }
    if (formulas.variables.size() > kMostVariables) return std::nullopt;
    return formulas;
  }

 private:
  struct Entry {
    Column column;
    Index expression;
  };
  /// The positions of a step's indices.
  struct Span {
    size_t offsets;
    size_t sizes;
    size_t end;
  };

  bool is_too_varied() const { return entries_.size() >= kMostExpressions; }

  Column column(size_t position) const {
    Column values;
    for (const Numbers& example : examples_) values.push_back(example.indices[position]);
    return values;
  }

  static void add_sizes(const Span& span, std::vector<size_t>& positions) {
    for (size_t position = span.sizes; position < span.end; ++position) {
      positions.push_back(position);
    }
  }

  void sort_by_value(std::vector<size_t>& positions) const {
    std::ranges::stable_sort(
        positions, {}, [this](size_t position) { return examples_.back().indices[position]; });
  }

  /// Gives a step its indices. Returns false if its shape does not follow from its operands'.
  bool fill(size_t number) {
    Step& step = program_.steps[number];
    const Span& span = spans_[number];
    const bool slices = move_as<symbolic::Shrink>(step) != nullptr ||
                        std::holds_alternative<graph::Update>(step.primitive);
    for (size_t position = span.offsets; position < span.sizes; ++position) {
      *places_[position] = express(position, slices ? Usage::Start : Usage::Offset, {});
    }
    // A new size may follow from the step's other sizes, so the known ones come first.
    std::vector<size_t> unknown;
    for (size_t position = span.end; position-- > span.sizes;) {
      if (const std::optional<Index> expression = known(column(position))) {
        *places_[position] = *expression;
      } else {
        *places_[position] = 1;
        unknown.push_back(position);
      }
    }
    for (const size_t position : unknown) {
      const auto axis = static_cast<size_t>(places_[position] - step.shape.data());
      *places_[position] = express(position, Usage::Size, likely_size(step, axis));
    }

    if (move_as<symbolic::Reshape>(step) != nullptr) {
      return unify(symbolic::element_count(input_of(step)), symbolic::element_count(step.shape));
    }
    for (size_t axis = 0; axis < step.shape.size(); ++axis) {
      const std::optional<Index> size = implied_size(step, axis);
      if (size && !unify(*size, step.shape[axis])) return false;
    }
    return true;
  }

  const Shape& input_of(const Step& step) const { return program_.steps[step.operands[0]].shape; }

  /// The size that a step computes for an axis, unless it only passes one on or is told it.
  std::optional<Index> implied_size(const Step& step, size_t axis) const {
    if (const auto* pad = move_as<symbolic::Pad>(step)) {
      return pad->widths[axis].first + input_of(step)[axis] + pad->widths[axis].second;
    }
    if (const auto* window = move_as<symbolic::Window>(step);
        window != nullptr && std::cmp_equal(window->axis, axis)) {
      const Index slack = input_of(step)[axis] - 1 - window->dilation * (step.shape.back() - 1);
      return symbolic::simplify(floor_divide(slack, window->step) + 1);
    }
    const auto* concat = std::get_if<graph::Concat>(&step.primitive);
    if (concat == nullptr || !std::cmp_equal(concat->axis, axis)) return std::nullopt;
    Index total = 0;
    for (const int part : step.operands) total = total + program_.steps[part].shape[axis];
    return total;
  }

  /// The axis has size 1 for now.
  std::optional<Index> likely_size(const Step& step, size_t axis) const {
    if (const auto* shrink = move_as<symbolic::Shrink>(step)) {
      return input_of(step)[axis] - shrink->ranges[axis].first;
    }
    if (move_as<symbolic::Reshape>(step) == nullptr) return implied_size(step, axis);
    const Index others = symbolic::element_count(step.shape);
    if (others == 0) return std::nullopt;
    return symbolic::divide_exactly(symbolic::element_count(input_of(step)), others);
  }

  /// Makes two sizes equal, if need be by solving for a variable.
  bool unify(const Index& left, const Index& right) {
    if (graph::provably_equal(left, right)) return true;
    const Index difference = left - right;
    for (const auto& [coefficient, atom] : difference.terms()) {
      const Index solution = atom - coefficient * difference;
      if (std::abs(coefficient) != 1 || !is_own(atom) || depends_on(solution, atom) ||
          !has_only_own_variables(solution)) {
        continue;
      }
      const symbolic::Substitution solved = {{atom, solution}};
      for (Entry& entry : entries_) entry.expression = substitute(entry.expression, solved);
      for (Index* place : places_) *place = substitute(*place, solved);
      return true;
    }
    return false;
  }

  bool is_own(const Index& atom) const { return std::ranges::count(variables_, atom) != 0; }

  bool has_only_own_variables(const Index& index) const {
    return std::ranges::all_of(symbolic::variables(index),
                               [this](const Index& variable) { return is_own(variable); });
  }

  std::optional<Index> known(const Column& values) const {
    if (std::ranges::count(values, values.front()) == std::ssize(values)) return values.front();
    const auto found = by_column_.find(values);
    if (found == by_column_.end()) return std::nullopt;
    return entries_[found->second].expression;
  }

  Index express(size_t position, Usage usage, const std::optional<Index>& likely) {
    const Column values = column(position);
    if (const std::optional<Index> expression = known(values)) return *expression;
    if (is_too_varied()) return values.back();
    std::optional<Index> expression =
        likely && explains(*likely, values) ? likely : derive(values, usage);
    if (!expression) expression = add_variable(position, values, usage);
    by_column_.emplace(values, entries_.size());
    entries_.push_back({values, *expression});
    return *expression;
  }

  bool explains(const Index& expression, const Column& values) const {
    if (!has_only_own_variables(expression)) return false;
    for (size_t k = 0; k < values.size(); ++k) {
      if (graph::evaluate(expression, {variables_, values_[k]}) != values[k]) return false;
    }
    return true;
  }

  /// The integers `a` and `b` for which `values` is `a * base + b`.
  static std::optional<std::pair<int64_t, int64_t>> line(const Column& base, const Column& values) {
    const auto other = std::ranges::find_if(base, [&](int64_t x) { return x != base[0]; });
    const __int128 slope = (values[other - base.begin()] - values[0]) / (*other - base[0]);
    const __int128 intercept = values[0] - (slope * base[0]);
    for (size_t k = 0; k < base.size(); ++k) {
      if ((slope * base[k]) + intercept != values[k]) return std::nullopt;
    }
    if (intercept != static_cast<int64_t>(intercept)) return std::nullopt;
    return std::pair(static_cast<int64_t>(slope), static_cast<int64_t>(intercept));
  }

  /// Tries the likelier relations first. Two examples fit the later ones too easily for them to
  /// explain the size of an input, which may well be independent.
  std::optional<Index> derive(const Column& values, Usage usage) const {
    std::optional<Index> affine;
    for (const Entry& entry : entries_) {
      const auto fit = line(entry.column, values);
      if (!fit || affine) continue;
      const auto [slope, intercept] = *fit;
      if (std::abs(slope) == 1 || intercept == 0) return slope * entry.expression + intercept;
      affine = slope * entry.expression + intercept;
    }
    for (const Entry& entry : entries_) {
      Column quotients;
      for (size_t k = 0; k < values.size(); ++k) {
        const int64_t divisor = entry.column[k];
        if (divisor > 0 && values[k] % divisor == 0) quotients.push_back(values[k] / divisor);
      }
      if (quotients.size() != values.size()) continue;
      if (const std::optional<Index> factor = known(quotients)) return entry.expression * *factor;
    }
    if (usage == Usage::InputSize) return values.size() > 2 ? affine : std::nullopt;
    if (affine) return affine;
    for (int64_t divisor = 2; divisor <= kLargestDivisor; ++divisor) {
      for (const Entry& entry : entries_) {
        for (const Index& quotient :
             {floor_divide(entry.expression, divisor), ceil_divide(entry.expression, divisor)}) {
          if (explains(quotient, values)) return quotient;
        }
      }
    }
    return std::nullopt;
  }

  Index add_variable(size_t position, const Column& values, Usage usage) {
    const auto [least, most] = std::ranges::minmax(values);
    const int64_t reach = std::clamp(std::max(most, -least), int64_t{1}, int64_t{1} << 59);
    const int64_t upper =
        std::max(usage == Usage::Start ? kLastStart : kLeastUpperBound,
                 static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(kRoomToGrow * reach))));
    const bool is_size = usage == Usage::InputSize || usage == Usage::Size;
    const int64_t lower = is_size ? 2 : least < 0 ? -upper : 0;
    std::string name = "size" + std::to_string(variables_.size());
    const auto has_name = [&](const Index& dim) { return dim.name() == name; };
    while (std::ranges::any_of(program_.sizes, has_name)) name += "_";
    variables_.push_back(Index::variable(name, lower, upper));
    sources_.push_back(position);
    for (size_t k = 0; k < values.size(); ++k) values_[k].push_back(values[k]);
    return variables_.back();
  }

  graph::Program program_;
  std::span<const Numbers> examples_;
  /// Where each index is in `program_`.
  std::vector<Index*> places_;
  std::vector<Span> spans_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<Column, int> by_column_;
  /// Those that `unify` has solved for stay here, unused.
  std::vector<Index> variables_;
  std::vector<size_t> sources_;
  /// In each example, the value of each variable.
  std::vector<std::vector<uint64_t>> values_;
};

}  // namespace

std::vector<Index> Formulas::indices(const Numbers& example) const {
  std::vector<Index> all(example.indices.begin(), example.indices.end());
  for (size_t position = 0; position < all.size(); ++position) {
    if (expression_of[position] >= 0) all[position] = expressions[expression_of[position]];
  }
  return all;
}

std::optional<Formulas> guess_formulas(const graph::Program& skeleton,
                                       std::span<const Numbers> examples) {
  std::vector<size_t> seeds;
  for (int restarts = 0; restarts <= kMostRestarts; ++restarts) {
    Guesser guesser(skeleton, examples);
    if (guesser.run(seeds)) return guesser.formulas();
  }
  return std::nullopt;
}

}  // namespace quorem::runtime
