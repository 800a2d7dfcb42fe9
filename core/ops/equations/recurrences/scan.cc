#include "core/ops/equations/recurrences/scan.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "core/ir/sizes.h"
#include "core/ops/equations/lowering.h"
#include "core/tensor/control.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/elementwise.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::equations {
namespace {

/// A recurrence that looks back no further carries those rows. Any other carries the whole tensor.
constexpr int64_t kLongestWindow = 8;

Shape extents_of(std::span<const Index> coordinates) {
  Shape shape;
  for (const Index& coordinate : coordinates) shape.push_back(extent_of(coordinate));
  return shape;
}

/// `x` at `element`, and zero where that is outside it.
Tensor read_or_zero(const Tensor& x, std::span<const Index> coordinates,
                    const std::vector<Index>& element) {
  if (x.ndim() == 0) return primitives::reshape(x, Shape(coordinates.size(), 1));
  return read_elements(x, coordinates, {element, inside(element, x.shape())},
                       primitives::constant({.dtype = x.dtype()}, x.device()));
}

/// Builds one step on placeholders. Each tensor is skewed: the step takes the place of one axis,
/// its *pivot*, and the other axes make a row. What reads no tensor of the recurrence is computed
/// for all the steps outside the scan, and sliced.
class StepBuilder final : public Recursion {
 public:
  StepBuilder(const Pieces& all, std::span<const Read> reads, const Order& order,
              std::span<const Tensor> bases)
      : all_(all), reads_(reads), order_(order), bases_(bases), device_(all.setting.device) {
    find_steps();
    for (size_t k = 0; k < bases.size(); ++k) states_.push_back(skewed(k));
    for (size_t k = 0; k < reads.size(); ++k) {
      if (!order.distances[k]) continue;
      State& state = states_[all.tensor_of(*reads[k].access)];
      const std::optional<int64_t> back = distance_in_window(k);
      state.depth = std::max(state.depth, back.value_or(0));
      state.keeps_table |= !back;
    }
  }

  std::vector<Tensor> run() && {
    std::vector<Tensor> inputs;
    const graph::Program step = build_step(inputs);
    const auto call = [&](const std::vector<Tensor>& arguments) {
      std::ranges::copy(arguments, inputs.begin());
      return control::call(step, inputs, device_);
    };
    std::vector<Tensor> operands = firsts_;
    operands.insert(operands.end(), sliced_.begin(), sliced_.end());
    const std::vector<Tensor> results = control::apply({.carries = static_cast<int>(firsts_.size()),
                                                        .sliced = static_cast<int>(sliced_.size()),
                                                        .length = extent_of(step_)},
                                                       std::move(operands), {call});
    std::vector<Tensor> tensors;
    for (size_t k = 0; k < states_.size(); ++k) {
      std::vector<Index> element;
      for (const Size& size : bases_[k].shape()) {
        element.push_back(make_coordinate(message("#", element.size()), size));
      }
      tensors.push_back(primitives::broadcast(
          read_or_zero(results[firsts_.size() + k], element, place_of(k, element)),
          bases_[k].shape()));
    }
    return tensors;
  }

  bool is_read_by(const Syntax& syntax) const override { return all_.is_read_by(syntax); }

  Tensor read(const Syntax& access, const symbolic::Position& element,
              std::span<const Index> coordinates) override {
    const auto number =
        static_cast<size_t>(std::ranges::find(reads_, &access, &Read::access) - reads_.begin());
    const int tensor = all_.tensor_of(access);
    if (number == reads_.size() || !order_.distances[number]) {
      return bring_in(read_or_zero(bases_[tensor], coordinates, element.coordinates));
    }
    const State& state = states_[tensor];
    std::vector<Index> place = place_of(tensor, element.coordinates);
    const std::optional<int64_t> back = distance_in_window(number);
    if (!back) return look_up(state.table.value(), coordinates, place);
    place.erase(place.begin());
    const Tensor& row = state.rows[*back];
    const bool moves =
        std::ranges::any_of(place, [&](const Index& x) { return depends_on(x, step_); });
    return moves ? look_up(row, coordinates, place) : read_or_zero(row, coordinates, place);
  }

  Tensor bring_in(const Tensor& value) override {
    if (value.ndim() == 0 || value.shape(0) == 1) return value;
    sliced_.push_back(value);
    Shape shape = value.shape();
    rows_.push_back(control::placeholder(value.dtype(), {shape.begin() + 1, shape.end()}, device_));
    shape[0] = 1;
    return primitives::reshape(rows_.back(), shape);
  }

 private:
  struct State {
    size_t pivot = 0;
    /// The step and the coordinates of a row, and the element that they stand for.
    std::vector<Index> coordinates;
    std::vector<Index> element;
    int64_t depth = 0;
    bool keeps_table = false;
    /// The row of this step as far as it is written, and then those of the steps before.
    std::vector<Tensor> rows;
    std::optional<Tensor> table;

    Shape row_shape() const { return extents_of(std::span(coordinates).subspan(1)); }
    /// The same, after an axis for the one step.
    Shape step_shape() const {
      Shape shape = extents_of(coordinates);
      shape[0] = 1;
      return shape;
    }
  };

  void find_steps() {
    std::optional<Size> last;
    for (size_t k = 0; k < bases_.size(); ++k) {
      const Timing& timing = order_.timings[k];
      Size lowest = timing.offset;
      Size highest = timing.offset;
      for (size_t axis = 0; axis < timing.weights.size(); ++axis) {
        Size& end = timing.weights[axis] < 0 ? lowest : highest;
        end = end + timing.weights[axis] * (bases_[k].shape()[axis] - 1);
      }
      first_step_ = last ? simplify(minimum(first_step_, lowest)) : lowest;
      last = simplify(maximum(last.value_or(highest), highest));
    }
    step_ = make_coordinate("#step", simplify(maximum(last.value() - first_step_ + 1, 0)));
  }

  /// The pivot is the longest axis that can be, so that the rows are short.
  State skewed(size_t tensor) const {
    const Timing& timing = order_.timings[tensor];
    const Shape& shape = bases_[tensor].shape();
    std::vector<int64_t> lengths;
    lengths.reserve(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      lengths.push_back(std::abs(timing.weights[axis]) == 1 ? symbolic::bounds(shape[axis]).upper
                                                            : -1);
    }
    State state{.pivot = static_cast<size_t>(std::ranges::max_element(lengths) - lengths.begin()),
                .coordinates = {step_}};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      state.element.push_back(axis == state.pivot ? 0
                                                  : state.coordinates.emplace_back(make_coordinate(
                                                        message("#", axis), shape[axis])));
    }
    state.element[state.pivot] =
        timing.weights[state.pivot] * (step_ + first_step_ - timing.step_of(state.element));
    return state;
  }

  /// The step of an element, and its place in that row.
  std::vector<Index> place_of(size_t tensor, std::vector<Index> element) const {
    const Index step = order_.timings[tensor].step_of(element) - first_step_;
    element.erase(element.begin() + static_cast<ptrdiff_t>(states_[tensor].pivot));
    element.insert(element.begin(), step);
    return element;
  }

  std::optional<int64_t> distance_in_window(size_t read) const {
    const Index& distance = order_.distances[read].value();
    const bool is_near = distance.is_constant() && distance.offset() <= kLongestWindow;
    return is_near ? std::optional(distance.offset()) : std::nullopt;
  }

  /// A read at a place that moves with the step. Where it is outside `x`, its value is not used.
  Tensor look_up(const Tensor& x, std::span<const Index> coordinates,
                 std::span<const Index> place) {
    if (graph::is_empty(x.shape())) return primitives::constant({.dtype = x.dtype()}, device_);
    const Tensor addresses =
        bring_in(values_of(simplify(symbolic::flatten(place, x.shape())), coordinates, device_));
    const auto flat = [](const Tensor& y) {
      return primitives::reshape(y, {symbolic::element_count(y.shape())});
    };
    return primitives::reshape(primitives::gather(flat(x), flat(addresses), 0, false),
                               addresses.shape());
  }

  Tensor carry(const Tensor& first) {
    firsts_.push_back(first);
    return carries_.emplace_back(control::placeholder(first.dtype(), first.shape(), device_));
  }

  /// `value` has an axis for the step, or none at all.
  static Tensor as_row(const State& state, const Tensor& value) {
    return primitives::reshape(primitives::broadcast(value, state.step_shape()), state.row_shape());
  }

  void begin_rows(State& state, const Tensor& base) {
    const Tensor all_steps = read_or_zero(base, state.coordinates, state.element);
    state.rows = {as_row(state, bring_in(all_steps))};
    for (int64_t back = 0; back < state.depth; ++back) {
      state.rows.push_back(carry(primitives::constant_like(state.rows[0], 0)));
    }
    if (state.keeps_table) {
      state.table = carry(primitives::broadcast(all_steps, extents_of(state.coordinates)));
    }
  }

  void write(const Piece& piece) {
    State& state = states_[piece.tensor];
    Frame frame = piece.frame(state.coordinates, state.element);
    frame.is_checked = false;
    const Tensor value = ops::to_tensor(
        "let", evaluate(all_.setting, *piece.scope, piece.equation.right, frame, this),
        bases_[piece.tensor].dtype(), device_);
    Tensor& row = state.rows[0];
    row = as_row(state,
                 where(bring_in(truth_of(frame.facts, state.coordinates, device_)), value, row));
    if (!state.table) return;
    const Tensor values = primitives::reshape(row, state.step_shape());
    const Tensor steps = bring_in(values_of(step_, state.coordinates, device_));
    state.table = primitives::scatter(*state.table, primitives::broadcast(steps, values.shape()),
                                      values, {.axis = 0, .checked = false});
  }

  /// `inputs` gets the carries, the rows and what is captured.
  graph::Program build_step(std::vector<Tensor>& inputs) {
    const graph::BodyScope scope;
    for (size_t k = 0; k < states_.size(); ++k) begin_rows(states_[k], bases_[k]);
    for (const int piece : order_.pieces) write(all_.pieces[piece]);
    std::vector<Tensor> outputs;
    for (const State& state : states_) {
      outputs.insert(outputs.end(), state.rows.begin(), state.rows.end() - 1);
      if (state.table) outputs.push_back(*state.table);
    }
    for (const State& state : states_) outputs.push_back(state.rows[0]);
    inputs = carries_;
    inputs.insert(inputs.end(), rows_.begin(), rows_.end());
    return control::close(outputs, scope.epoch(), inputs);
  }

  const Pieces& all_;
  std::span<const Read> reads_;
  const Order& order_;
  std::span<const Tensor> bases_;
  Device device_;
  /// The step counts from zero, which the timings call `first_step_`.
  Index step_;
  Size first_step_;
  std::vector<State> states_;
  // The scan's operands, each with its placeholder.
  std::vector<Tensor> firsts_;
  std::vector<Tensor> carries_;
  std::vector<Tensor> sliced_;
  std::vector<Tensor> rows_;
};

}  // namespace

std::vector<Tensor> scan_in_order(const Pieces& all, std::span<const Read> reads,
                                  const Order& order, std::span<const Tensor> bases) {
  return StepBuilder(all, reads, order, bases).run();
}

}  // namespace quorem::equations
