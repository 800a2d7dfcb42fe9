#include "core/ops/equations/recurrences/order.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "quorem/symbolic/simplify.h"
#include "symbolic/process/interruption.h"

namespace quorem::equations {
namespace {

constexpr int kMostTrials = 4096;

/// Weights for `rank` axes, those with the fewest steps first: one axis, then wavefronts over two
/// and three.
std::vector<std::vector<int>> candidate_weights(size_t rank) {
  std::vector<std::vector<int>> all = {std::vector<int>(rank)};
  const auto count = [](const std::vector<int>& weights) {
    return std::ssize(weights) - std::ranges::count(weights, 0);
  };
  for (size_t axis = 0; axis < rank; ++axis) {
    for (size_t k = 0, known = all.size(); k < known && all.size() < kMostTrials; ++k) {
      for (const int weight : {1, -1, 2, -2, 3, -3}) {
        if (count(all[k]) == 3) break;
        std::vector<int> weights = all[k];
        weights[axis] = weight;
        all.push_back(std::move(weights));
      }
    }
  }
  std::erase_if(all, [](const std::vector<int>& weights) {
    return std::ranges::none_of(weights, [](int weight) { return std::abs(weight) == 1; });
  });
  std::ranges::stable_sort(all, {}, [](const std::vector<int>& weights) {
    return std::transform_reduce(weights.begin(), weights.end(), 0, std::plus(),
                                 [](int weight) { return std::abs(weight); });
  });
  return all;
}

/// A backtracking search through the tensors' timings.
class OrderFinder {
 public:
  OrderFinder(const Pieces& all, std::span<const Read> reads) : all_(all), reads_(reads) {
    for (const Read& read : reads) {
      for (int writer = 0; writer < std::ssize(all.pieces); ++writer) {
        const Piece& piece = all.pieces[writer];
        if (!piece.is_recursive || piece.tensor != all.tensor_of(*read.access)) continue;
        const Predicate facts = read.element.valid & piece.contains(read.element.coordinates);
        // One that is too large to enumerate is taken to be real, which spares the prover.
        if (simplify(facts).is_false() ||
            search_by_enumeration(-1, facts, read.coordinates).holds()) {
          continue;
        }
        dependences_.push_back({&read, writer, facts});
      }
    }
  }

  Order run() && {
    if (!extend()) refuse();
    order_.distances.resize(reads_.size());
    for (const Dependence& dependence : dependences_) {
      order_.distances[dependence.read - reads_.data()] = distance(*dependence.read);
    }
    return std::move(order_);
  }

 private:
  /// A read takes elements that the piece `writer` writes, where `facts` hold.
  struct Dependence {
    const Read* read = nullptr;
    int writer = 0;
    Predicate facts;
  };

  std::vector<Index> written(const Read& read) const {
    const Piece& piece = all_.pieces[read.piece];
    std::vector<Index> element = piece.coordinates;
    for (size_t axis = 0; axis < element.size(); ++axis) {
      if (piece.spans[axis].name.empty()) element[axis] = piece.spans[axis].start;
    }
    return element;
  }

  Index distance(const Read& read) const {
    return simplify(
        order_.timings[all_.pieces[read.piece].tensor].step_of(written(read)) -
            order_.timings[all_.tensor_of(*read.access)].step_of(read.element.coordinates),
        read.element.valid);
  }

  static bool is_at_least(const Index& distance, int least, const Dependence& dependence) {
    if (distance.is_constant()) return distance.offset() >= least;
    return symbolic::bounds(distance, dependence.facts).lower >= least ||
           find_point(dependence.facts & less(distance, least), dependence.read->coordinates)
               .holds();
  }

  /// Whether the timings so far let no read look ahead, and the pieces of a step can be ordered.
  bool is_legal() {
    process::check_interruption();
    std::set<std::pair<int, int>> same_step;
    const auto timed = std::ssize(order_.timings);
    for (const Dependence& dependence : dependences_) {
      const int reader = dependence.read->piece;
      if (std::max(all_.pieces[reader].tensor, all_.pieces[dependence.writer].tensor) >= timed)
        continue;
      const Index steps = distance(*dependence.read);
      if (is_at_least(steps, 1, dependence)) continue;
      if (reader == dependence.writer || !is_at_least(steps, 0, dependence)) return false;
      same_step.emplace(reader, dependence.writer);
    }
    std::vector<int> left;
    for (int piece = 0; piece < std::ssize(all_.pieces); ++piece) {
      if (all_.pieces[piece].is_recursive) left.push_back(piece);
    }
    for (order_.pieces.clear(); !left.empty();) {
      const auto ready = std::ranges::find_if(left, [&](int reader) {
        return std::ranges::none_of(
            left, [&](int writer) { return same_step.contains({reader, writer}); });
      });
      if (ready == left.end()) return false;
      order_.pieces.push_back(*ready);
      left.erase(ready);
    }
    return true;
  }

  bool extend() {
    const size_t tensor = order_.timings.size();
    if (tensor == all_.tensors.size()) return true;
    for (const std::vector<int>& weights : candidate_weights(all_.tensors[tensor].shape.size())) {
      for (const int offset : {0, 1, -1}) {
        if ((tensor == 0 && offset != 0) || ++trials_ > kMostTrials) continue;
        order_.timings.push_back({weights, offset});
        if (is_legal() && extend()) return true;
        order_.timings.pop_back();
      }
    }
    return false;
  }

  void refuse_if_found(const Dependence& dependence, const Predicate& condition) const {
    const Read& read = *dependence.read;
    const Search found = find_first_point(dependence.facts & condition, read.coordinates);
    if (!found.counterexample) return;
    all_.setting.text.fail<ShapeError>(
        read.access->position,
        all_.describe(all_.pieces[read.piece].tensor, written(read), *found.counterexample),
        " reads ",
        all_.describe(all_.tensor_of(*read.access), read.element.coordinates,
                      *found.counterexample),
        " before it is written, and no order along the coordinates avoids such a read");
  }

  /// Names an element that reads itself, or else one that reads ahead in row-major order.
  [[noreturn]] void refuse() const {
    for (const bool is_ahead : {false, true}) {
      for (const Dependence& dependence : dependences_) {
        const std::vector<Index> writes = written(*dependence.read);
        const std::vector<Index>& reads = dependence.read->element.coordinates;
        Predicate same;
        for (size_t axis = 0; axis < std::min(writes.size(), reads.size()); ++axis) {
          if (is_ahead) refuse_if_found(dependence, same & less(writes[axis], reads[axis]));
          same = same & Predicate({writes[axis] - reads[axis], reads[axis] - writes[axis]});
        }
        const int reader = dependence.read->piece;
        if (is_ahead ? dependence.writer > reader : dependence.writer == reader) {
          refuse_if_found(dependence, same);
        }
      }
    }
    const Syntax& access = *reads_.front().access;
    all_.setting.text.fail<ShapeError>(
        access.position, "no order was found in which every element of ", access.name,
        " is written before it is read; each step is a sum of small multiples of the coordinates");
  }

  const Pieces& all_;
  std::span<const Read> reads_;
  std::vector<Dependence> dependences_;
  Order order_;
  int trials_ = 0;
};

}  // namespace

Index Timing::step_of(std::span<const Index> element) const {
  Index step = offset;
  for (size_t axis = 0; axis < weights.size(); ++axis) step = step + weights[axis] * element[axis];
  return step;
}

Order find_order(const Pieces& all, std::span<const Read> reads) {
  return OrderFinder(all, reads).run();
}

}  // namespace quorem::equations
