#include "quorem/symbolic/movement.h"

#include <algorithm>

#include "symbolic/expression/linear.h"
#include "symbolic/expression/polynomial.h"

namespace quorem::symbolic {
namespace {

/// Splits a reshape into runs of axes with equal element counts on both sides, and flattens and
/// unflattens each run separately, so the rules need not discover that the runs are independent.
void read_through(const Reshape& reshape, const Shape& input, Position& position) {
  const std::span<const Index> output = reshape.shape;
  const std::span<const Index> from = position.coordinates;
  std::vector<Index> coordinates;
  coordinates.reserve(input.size());
  for (size_t in = 0, out = 0; in < input.size();) {
    size_t in_end = in + 1;
    size_t out_end = out;
    Index in_count = input[in];
    Index out_count = 1;
    while (in_count != out_count && (in_end < input.size() || out_end < output.size())) {
      const bool output_behind = in_count.is_constant() && out_count.is_constant()
                                     ? out_count.offset() < in_count.offset()
                                     : divide_exactly(in_count, out_count).has_value();
      if (in_end == input.size() || (output_behind && out_end < output.size())) {
        out_count = out_count * output[out_end++];
      } else {
        in_count = in_count * input[in_end++];
      }
    }
    const Index address =
        flatten(from.subspan(out, out_end - out), output.subspan(out, out_end - out));
    for (Index& coordinate : unflatten(address, std::span(input).subspan(in, in_end - in))) {
      coordinates.push_back(std::move(coordinate));
    }
    in = in_end;
    out = out_end;
  }
  position.coordinates = std::move(coordinates);
}

void read_through(const Permute& permute, const Shape& input, Position& position) {
  std::vector<Index> coordinates(input.size());
  for (size_t k = 0; k < input.size(); ++k) {
    coordinates[permute.axes[k]] = std::move(position.coordinates[k]);
  }
  position.coordinates = std::move(coordinates);
}

void read_through(const Shrink& shrink, const Shape& input, Position& position) {
  for (size_t k = 0; k < input.size(); ++k) {
    position.coordinates[k] = position.coordinates[k] + shrink.ranges[k].first;
  }
}

void read_through(const Pad& pad, const Shape& input, Position& position) {
  std::vector<Index> inside;
  for (size_t k = 0; k < input.size(); ++k) {
    const auto& [before, after] = pad.widths[k];
    Index& coordinate = position.coordinates[k];
    coordinate = coordinate - before;
    if (before != 0) inside.push_back(coordinate);
    if (after != 0) inside.push_back(input[k] - 1 - coordinate);
  }
  position.valid = position.valid & Predicate(std::move(inside));
}

void read_through(const Expand& /*expand*/, const Shape& input, Position& position) {
  for (size_t k = 0; k < input.size(); ++k) {
    if (input[k] == 1) position.coordinates[k] = 0;
  }
}

void read_through(const Flip& flip, const Shape& input, Position& position) {
  for (const int k : flip.axes) position.coordinates[k] = input[k] - 1 - position.coordinates[k];
}

void read_through(const Window& window, const Shape& /*input*/, Position& position) {
  Index& coordinate = position.coordinates[window.axis];
  coordinate = window.step * coordinate + window.dilation * position.coordinates.back();
  position.coordinates.pop_back();
}

void read_through(const Reindex& reindex, const Shape& /*input*/, Position& position) {
  Substitution element;
  for (size_t k = 0; k < reindex.coordinates.size(); ++k) {
    element.emplace_back(reindex.coordinates[k], position.coordinates[k]);
  }
  position.coordinates = reindex.source.coordinates;
  for (Index& coordinate : position.coordinates) coordinate = substitute(coordinate, element);
  position.valid = position.valid & substitute(reindex.source.valid, element);
}

bool runs_away(std::span<const Index> coordinates, std::span<const int64_t> strides,
               int64_t count) {
  for (size_t k = 0; k < strides.size(); ++k) {
    for (const auto& [coefficient, atom] : coordinates[k].terms()) {
      const __int128 weight = static_cast<__int128>(coefficient) * strides[k];
      if (atom.kind() == Kind::Quotient && is_runaway(weight, count)) return true;
    }
  }
  return false;
}

/// The address modulo the number of elements. That is the same value, but its coefficients can be
/// reduced by the modulus, at the cost of one division.
Index wrapped(std::span<const Index> coordinates, std::span<const int64_t> strides, int64_t count) {
  Linear address;
  for (size_t k = 0; k < strides.size(); ++k) {
    const auto reduced = [&](int64_t factor) {
      return nearest_remainder(
          static_cast<int64_t>(static_cast<__int128>(factor) * strides[k] % count), count);
    };
    address.add(reduced(coordinates[k].offset()));
    for (const auto& [coefficient, atom] : coordinates[k].terms()) {
      address.add(atom, reduced(coefficient));
    }
  }
  return remainder(address.build(), count);
}

}  // namespace

bool pads(const Movement& movement) {
  const auto* reindex = std::get_if<Reindex>(&movement);
  return reindex != nullptr ? !reindex->source.valid.is_true()
                            : std::holds_alternative<Pad>(movement);
}

Position pull_back(const Movement& movement, const Shape& input, const Position& output) {
  if (std::ranges::find(input, Index(0)) != input.end()) {
    return {std::vector<Index>(input.size()), Predicate::never()};
  }
  Position position = output;
  std::visit([&](const auto& move) { read_through(move, input, position); }, movement);
  return position;
}

Index flatten(std::span<const Index> coordinates, std::span<const Index> shape) {
  if (!std::ranges::all_of(shape, &Index::is_constant)) {
    Index address;
    for (size_t k = 0; k < shape.size(); ++k) address = address * shape[k] + coordinates[k];
    return address;
  }
  absl::InlinedVector<int64_t, 8> strides(shape.size());
  int64_t count = 1;
  for (size_t k = shape.size(); k-- > 0;) {
    strides[k] = count;
    count = checked_multiply(count, shape[k].offset());
  }
  if (count > 0 && runs_away(coordinates, strides, count))
    return wrapped(coordinates, strides, count);
  Linear address;
  for (size_t k = 0; k < shape.size(); ++k) address.add(coordinates[k], strides[k]);
  return address.build();
}

// Each coordinate is the difference of two quotients of the address itself, so that flattening
// them again cancels term by term, with no rule at all.
std::vector<Index> unflatten(const Index& address, std::span<const Index> shape) {
  std::vector<Index> coordinates(shape.size());
  if (std::ranges::find(shape, Index(0)) != shape.end()) return coordinates;
  const auto outermost = static_cast<size_t>(
      std::ranges::find_if(shape, [](const Index& size) { return size != 1; }) - shape.begin());
  Index stride = 1;
  Index quotient = address;
  for (size_t k = shape.size(); k-- > outermost + 1;) {
    if (shape[k] == 1) continue;
    stride = stride * shape[k];
    Index next = floor_divide(address, stride);
    coordinates[k] = quotient - shape[k] * next;
    quotient = std::move(next);
  }
  if (outermost < shape.size()) coordinates[outermost] = std::move(quotient);
  return coordinates;
}

}  // namespace quorem::symbolic
