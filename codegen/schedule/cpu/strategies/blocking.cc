#include "codegen/schedule/cpu/strategies/blocking.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <iterator>
#include <limits>
#include <optional>
#include <span>

#include "codegen/ir/stage/analysis.h"
#include "codegen/ir/stage/selectors.h"
#include "codegen/schedule/common/transfer.h"
#include "codegen/schedule/common/workspace.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// The most vectors in a block of a map, and the most lanes in one that is transposed.
constexpr int kMostVectors = 32;
constexpr int kMostTransposedLanes = 16;
/// A reduction this short is fully unrolled.
constexpr int kShortReduction = 8;
constexpr int kSmallWindow = 9;
/// So is a map's row of this few vectors, if each takes little work.
constexpr int kShortRow = 4;
constexpr double kLittleWork = 48;
/// The most output streams that a map alternates between, in order to read sequentially.
constexpr int64_t kMostRuns = 64;

/// An index that is computed once for each output, or once for each term of the reduction.
struct Reference {
  Index address;
  bool in_reduction = false;
  bool is_store = false;
};

/// Estimates, in instructions for each output, what each choice of vector loop would cost.
class Estimator {
 public:
  Estimator(const Definition& definition, const IterationDomain& domain, const Target& target)
      : definition_(definition), domain_(domain), lanes_(lanes_for(definition, target)) {
    selectors_ = selectors_of(definition.value);
    std::erase_if(selectors_, [&](const Index& loop) {
      return !domain.is_whole(loop) || std::ranges::count(definition.loops, loop) == 0;
    });
    share_ = 1 / iterations(selectors_);
    references_.push_back({.address = definition.coordinates[0], .is_store = true});
    const Expression reduce = reduction_of(definition);
    if (reduce != nullptr) {
      reduced_ = reduce->indices;
      term_lanes_ = target.vector_bytes / widest(reduce);
    }
    trips_ = domain.volume(reduced_);
    for (const Expression node : nodes_of(definition.value)) {
      const bool inside =
          std::ranges::any_of(reduced_, [&](const Index& loop) { return node->depends_on(loop); });
      if (node->kind == ExpressionNode::Kind::Load)
        references_.push_back({node->indices[0], inside});
      std::ranges::copy(node->predicate.conditions(), std::back_inserter(tests_));
      if (node->kind == ExpressionNode::Kind::Lookup) lookups_.push_back(node->operands[0]);
      if (node->kind == ExpressionNode::Kind::Apply) {
        (inside ? term_work_ : output_work_) +=
            share_ * cost(node->operation, node->operands[0]->dtype);
      }
    }
    if (reduce != nullptr) term_work_ += 1;
  }

  int64_t size(const Index& loop) const { return domain_[loop].size; }
  const std::vector<Index>& reduced() const { return reduced_; }
  const std::vector<Index>& selectors() const { return selectors_; }

  int lanes(const Index& loop) const {
    const int most = std::ranges::count(reduced_, loop) != 0 ? term_lanes_ : lanes_;
    int64_t lanes = std::min<int64_t>(most, std::bit_ceil(static_cast<uint64_t>(size(loop))));
    if (!companions(loop).empty()) lanes = std::min<int64_t>(lanes, kMostTransposedLanes);
    return static_cast<int>(lanes);
  }

  double scalar_cost() const {
    double total = output_work_ + trips_ * term_work_;
    for (const Reference& reference : references_) total += weight(reference);
    return total;
  }

  double vector_cost(const Index& loop) const {
    const bool across = std::ranges::count(reduced_, loop) != 0;
    const int width = lanes(loop);
    double each_vector = trips_ * term_work_ + (across ? 0 : output_work_);
    double each_output = across ? output_work_ + 2 * std::log2(width) : 0;
    for (const Reference& reference : references_) {
      if (across && !reference.in_reduction) {
        each_output += 1;
      } else {
        each_vector += weight(reference) * access_cost(reference, loop, width, across);
      }
    }
    for (const Expression index : lookups_) {
      if (index->depends_on(loop)) each_vector += 3 * trips_ * width;
    }
    return each_output + each_vector / (width * occupancy(size(loop), width));
  }

  /// For the accesses that are strided along `loop`, the loops along which they are contiguous.
  /// Unrolling those lets whole vectors be loaded and transposed in registers.
  std::vector<Index> companions(const Index& loop) const {
    std::vector<Index> found;
    for (const Reference& reference : references_) {
      const std::optional<Index> other = companion(reference, loop, definition_.loops);
      if (other && std::ranges::count(found, *other) == 0) found.push_back(*other);
    }
    return found;
  }

  /// Whether some load of the reduction is the same all along `loop`.
  bool reuses_along(const Index& loop) const {
    return std::ranges::any_of(references_, [&](const Reference& reference) {
      return reference.in_reduction && !depends_on(reference.address, loop);
    });
  }

  /// Whether the value tests `loop`; and whether it tests it alone, to choose among formulas.
  bool tests(const Index& loop) const {
    return std::ranges::any_of(tests_, [&](const Index& test) { return depends_on(test, loop); });
  }
  bool selects_by(const Index& loop) const {
    return std::ranges::count(tests_, std::vector{loop}, symbolic::variables) != 0;
  }

  /// Whether the stores along `loop` are whole cache lines, and worth making non-temporal.
  bool streams_lines(const Index& loop, const Target& target) const {
    const Index& address = definition_.coordinates[0];
    const int width = lanes(loop);
    return width * itemsize(definition_.value->dtype) == kLineBytes &&
           bytes(definition_.loops) >= static_cast<double>(target.scattered_streaming_bytes) &&
           simplify(remainder(address - loop, width)) == Index(0);
  }

  /// The loop that continues a read where a contiguous run along `loop` ends, if there is one.
  std::optional<Index> continuation(const Index& loop) const {
    for (const Reference& reference : references_) {
      const auto distance = [&](const Index& other) {
        const Stride stride = stride_of(reference.address, other);
        const bool counts = other != loop && size(other) > 1 && stride.regular;
        return counts ? std::abs(stride.step) : std::numeric_limits<int64_t>::max();
      };
      Index nearest = std::ranges::min(definition_.loops, {}, distance);
      if (!reference.is_store && distance(nearest) == size(loop) &&
          stride_of(reference.address, loop).is_unit()) {
        return nearest;
      }
    }
    return std::nullopt;
  }

  /// The bytes that `loops` store.
  double bytes(std::span<const Index> loops) const {
    return domain_.volume(loops) * itemsize(definition_.value->dtype);
  }

 private:
  double weight(const Reference& reference) const {
    if (reference.is_store) return 1;
    return reference.in_reduction ? trips_ : share_;
  }

  std::optional<Index> companion(const Reference& reference, const Index& loop,
                                 const std::vector<Index>& candidates) const {
    const Stride stride = stride_of(reference.address, loop);
    if (!stride.regular || std::abs(stride.step) <= 1) return std::nullopt;
    for (const Index& other : candidates) {
      if (size(other) > 1 && stride_of(reference.address, other).is_unit()) return other;
    }
    return std::nullopt;
  }

  double access_cost(const Reference& reference, const Index& loop, int width, bool across) const {
    const Stride stride = stride_of(reference.address, loop);
    if (!stride.regular) return 4.0 * width;
    if (stride.step == 0) return 0.25;
    if (stride.is_unit()) return 1;
    const double bias = reference.is_store ? 1.1 : 1;
    const auto distance = static_cast<double>(std::abs(stride.step));
    const double alone = std::min(reference.is_store ? 2.0 * width : 2 * distance, 2.0 * width);
    std::optional<Index> other = companion(reference, loop, definition_.loops);
    if (!other && !reduced_.empty() && size(reduced_.back()) <= kShortReduction) {
      other = companion(reference, loop, {reduced_.back()});
    }
    if (!other || across) return bias * alone;
    const auto run = static_cast<double>(std::min<int64_t>(size(*other), width));
    const double sources = std::min<double>(distance, width);
    return bias * std::min(alone, std::max(1.0, sources / run) * (1 + std::log2(sources)));
  }

  const Definition& definition_;
  const IterationDomain& domain_;
  int lanes_;
  /// Along a reduced loop the epilogue is scalar, so its dtypes do not limit the lanes.
  int term_lanes_ = 1;
  std::vector<Index> reduced_;
  std::vector<Index> selectors_;
  /// Each output's share of the loads and the work, which all values of the selectors have in
  /// common.
  double share_ = 1;
  std::vector<Reference> references_;
  std::vector<Expression> lookups_;
  std::vector<Index> tests_;
  double trips_ = 1;
  double term_work_ = 0;
  double output_work_ = 0;
};

/// The cheapest loop to run in vectors, if any beats scalars.
std::optional<Index> choose_vector_loop(const Definition& definition, const Estimator& estimator) {
  std::vector<Index> candidates = definition.loops;
  candidates.insert(candidates.end(), estimator.reduced().begin(), estimator.reduced().end());
  std::optional<Index> best;
  double lowest = estimator.scalar_cost();
  for (const Index& loop : candidates) {
    if (estimator.lanes(loop) == 1 || std::ranges::count(estimator.selectors(), loop) != 0)
      continue;
    const double estimate = estimator.vector_cost(loop);
    if (estimate <= lowest) {
      lowest = estimate;
      best = loop;
    }
  }
  return best;
}

/// Moves the axis of `loop`, if there is one, to the end.
bool make_innermost(std::vector<Axis>& axes, const Index& loop) {
  const auto found = std::ranges::find(axes, loop, &Axis::loop);
  if (found == axes.end()) return false;
  std::rotate(found, found + 1, axes.end());
  return true;
}

int at_most(int64_t size, int limit) {
  return static_cast<int>(std::clamp<int64_t>(size, 1, limit));
}

/// A map runs in the order of its writes, unless the order of its reads has better locality.
void order_for_memory(Blocking& blocking, const Estimator& estimator, const Target& target) {
  const Index vector = blocking.loops.back().loop;
  const std::vector<Index> companions = estimator.companions(vector);
  if (companions.size() == 1 && estimator.streams_lines(vector, target) &&
      estimator.bytes(companions) >= static_cast<double>(target.run_bytes) &&
      estimator.size(vector) > blocking.loops.back().lanes) {
    blocking.scatters = true;
    blocking.loops.back().unroll = 2;  // Memory takes lines in pairs.
    make_innermost(blocking.loops, companions[0]);
  }
  if (!companions.empty() || blocking.loops.size() < 3 ||
      estimator.bytes({&vector, 1}) >= static_cast<double>(target.run_bytes)) {
    return;
  }
  // When contiguous runs are short, read them sequentially if that leaves few streams to write.
  const std::optional<Index> next = estimator.continuation(vector);
  if (next && estimator.size(*next) < estimator.size(blocking.loops.end()[-2].loop) &&
      estimator.size(*next) <= kMostRuns) {
    make_innermost(blocking.loops, *next);
    make_innermost(blocking.loops, vector);
  }
}

/// A small window, as of a pool or a depthwise convolution, is too short a sum to hide its own
/// latency. So neighbouring windows are computed together, and the borders get code of their own.
void block_stencil(Blocking& blocking, const Estimator& estimator, const Target& target) {
  const auto outer = std::span(blocking.loops).first(blocking.loops.size() - 1);
  outer.back().unroll = at_most(estimator.size(outer.back().loop), target.accumulators / 2);
  Axis& rows = blocking.reduction.end()[-2];
  if (estimator.size(rows.loop) * blocking.reduction.back().unroll > kSmallWindow) return;
  rows.unroll = static_cast<int>(estimator.size(rows.loop));
  for (Axis& axis : outer.last(std::min<size_t>(outer.size(), 2))) {
    axis.peel = estimator.tests(axis.loop);
  }
}

/// Unswitching leaves tests in the innermost loop where two outer loops each have their own, as a
/// roll or a padding along two axes does. So those loops are partitioned instead.
void peel_outer_loops(Blocking& blocking, const Estimator& estimator) {
  const Index& vector = blocking.loops.back().loop;
  std::vector<Axis*> tested;
  for (Axis& axis : blocking.loops) {
    if (axis.unroll == 1 && estimator.size(axis.loop) > 1 && estimator.selects_by(axis.loop)) {
      tested.push_back(&axis);
    }
  }
  if (tested.size() != 2 || estimator.tests(vector) ||
      estimator.vector_cost(vector) * blocking.loops.back().lanes > kLittleWork) {
    return;
  }
  for (Axis* axis : tested) axis->peel = true;
}

void block_along_outputs(Blocking& blocking, const Estimator& estimator, const Target& target) {
  const Axis vector = blocking.loops.back();
  auto vectors = static_cast<int>(iterations(estimator.selectors()));
  for (const Index& loop : estimator.companions(vector.loop)) {
    if (std::ranges::count(estimator.selectors(), loop) != 0) continue;
    const int unroll = at_most(estimator.size(loop), vector.lanes);
    if (vectors * unroll > kMostVectors) continue;
    std::ranges::find(blocking.loops, loop, &Axis::loop)->unroll = unroll;
    vectors *= unroll;
  }
  const int64_t available = divide_up(estimator.size(vector.loop), vector.lanes);
  if (blocking.reduction.empty()) {
    if (!blocking.peel || !estimator.selectors().empty()) return;
    // Unrolling a short loop that selects a formula removes the tests, and shares common terms.
    for (Axis& axis : std::span(blocking.loops).first(blocking.loops.size() - 1)) {
      const int64_t size = estimator.size(axis.loop);
      if (axis.unroll > 1 || size > kShortRow || !estimator.selects_by(axis.loop) ||
          vectors * size > kMostVectors) {
        continue;
      }
      axis.unroll = static_cast<int>(size);
      vectors *= axis.unroll;
    }
    peel_outer_loops(blocking, estimator);
    if (vectors == 1 && available <= kShortRow &&
        estimator.vector_cost(vector.loop) * vector.lanes <= kLittleWork) {
      blocking.loops.back().unroll = static_cast<int>(available);
    }
    return order_for_memory(blocking, estimator, target);
  }
  Axis& last = blocking.reduction.back();
  const int64_t terms = estimator.size(last.loop);
  if (terms <= kShortReduction && vectors * terms <= kMostVectors)
    last.unroll = static_cast<int>(terms);
  if (vectors > 1 || !blocking.peel) return;
  if (last.unroll == 1) {
    blocking.loops.back().unroll = at_most(available, target.accumulators / 2);
    last.unroll = target.accumulators / 2 / blocking.loops.back().unroll;
  } else if (blocking.loops.size() > 1 && blocking.reduction.size() > 1) {
    block_stencil(blocking, estimator, target);
  }
}

void block_across_terms(Blocking& blocking, const Estimator& estimator, const Target& target) {
  if (!blocking.peel) return;
  // Outputs that share a load are computed together.
  const auto reuses = [&](const Axis& axis) {
    return estimator.size(axis.loop) > 1 && estimator.reuses_along(axis.loop);
  };
  const int most = std::ranges::count_if(blocking.loops, reuses) == 1
                       ? static_cast<int>(target.streams)
                       : target.accumulators / 2;
  int outputs = 1;
  for (auto axis = blocking.loops.rbegin(); axis != blocking.loops.rend(); ++axis) {
    if (!reuses(*axis)) continue;
    const int room = std::min(target.vector_registers / 2 / outputs, most);
    axis->unroll = at_most(estimator.size(axis->loop), std::max(room, 1));
    outputs *= axis->unroll;
  }
  Axis& last = blocking.reduction.back();
  const int ways = std::clamp(target.accumulators / outputs, 1, target.accumulators / 2);
  last.unroll = static_cast<int>(
      std::bit_floor(static_cast<unsigned>(at_most(estimator.size(last.loop) / last.lanes, ways))));
}

}  // namespace

int lanes_for(const Definition& definition, const Target& target) {
  return target.vector_bytes / widest(definition.value);
}

double occupancy(int64_t size, int lanes) {
  return static_cast<double>(size) / static_cast<double>(round_up(size, lanes));
}

Blocking choose_blocking(const Definition& definition, const IterationDomain& domain,
                         const Target& target) {
  const Estimator estimator(definition, domain, target);
  Blocking blocking{.peel = work(definition) * (target.is_in_loop ? 1024 : 32) >=
                            static_cast<double>(target.task_work)};
  for (const Index& loop : definition.loops) blocking.loops.push_back({loop});
  for (const Index& loop : estimator.reduced()) blocking.reduction.push_back({loop});
  // Loops of one iteration go outermost, so that none is taken for the innermost.
  std::ranges::stable_partition(blocking.loops,
                                [&](const Axis& axis) { return estimator.size(axis.loop) == 1; });

  for (const Index& selector : estimator.selectors()) {
    make_innermost(blocking.loops, selector);
    blocking.loops.back().unroll = static_cast<int>(estimator.size(selector));
  }
  const std::optional<Index> loop = choose_vector_loop(definition, estimator);
  if (!loop) return blocking;
  blocking.interleaved = interleaved_loads(definition, *loop);
  if (make_innermost(blocking.loops, *loop)) {
    blocking.loops.back().lanes = estimator.lanes(*loop);
    block_along_outputs(blocking, estimator, target);
  } else {
    make_innermost(blocking.reduction, *loop);
    blocking.reduction.back().lanes = estimator.lanes(*loop);
    block_across_terms(blocking, estimator, target);
  }
  return blocking;
}

}  // namespace quorem::codegen
