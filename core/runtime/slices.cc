#include "core/runtime/slices.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>
#include <utility>
#include <variant>

#include "backends/copy.h"
#include "codegen/ir/overloaded.h"
#include "core/ir/sizes.h"

namespace quorem::runtime {
namespace {

constexpr int64_t kMostSliceBytes = int64_t{4} << 20;
/// The most stretches of adjacent elements, each of which is one call of memcpy.
constexpr int64_t kMostSliceRuns = int64_t{1} << 14;

/// Some elements of an input, as NumPy would describe them. Strides count elements.
struct StridedView {
  int input = 0;
  int64_t offset = 0;
  std::vector<int64_t> strides;
  /// Whether it is more than a reshape, which shares its input's buffer.
  bool selects = false;
};

/// Applies a reshape that only adds and drops axes of size 1, as subscripts do.
bool change_unit_axes(StridedView& view, const graph::Shape& before, const graph::Shape& after) {
  std::vector<int64_t> strides(after.size());
  size_t from = 0;
  for (size_t axis = 0; axis < after.size(); ++axis) {
    if (after[axis] == 1) continue;
    while (before[from] == 1) ++from;
    if (before[from] != after[axis]) return false;
    strides[axis] = view.strides[from++];
  }
  view.strides = std::move(strides);
  return true;
}

/// Returns false for a movement that is no part of a slice.
bool move_view(StridedView& view, const symbolic::Movement& movement, const graph::Shape& shape) {
  view.selects |= !std::holds_alternative<symbolic::Reshape>(movement);
  return std::visit(
      Overloaded{
          [&](const symbolic::Reshape& to) { return change_unit_axes(view, shape, to.shape); },
          [&](const symbolic::Shrink& shrink) {
            for (size_t axis = 0; axis < shape.size(); ++axis) {
              view.offset += shrink.ranges[axis].first.offset() * view.strides[axis];
            }
            return true;
          },
          [&](const symbolic::Flip& flip) {
            for (const int axis : flip.axes) {
              view.offset += (shape[axis].offset() - 1) * view.strides[axis];
              view.strides[axis] = -view.strides[axis];
            }
            return true;
          },
          [&](const symbolic::Window& window) {
            view.strides[window.axis] *= std::min(window.step, shape[window.axis].offset());
            view.strides.push_back(0);
            return window.size == 1;
          },
          [](const auto&) { return false; },
      },
      movement);
}

std::optional<StridedView> strided_view(const graph::Program& program, int output) {
  std::vector<const graph::Step*> moves;
  const graph::Step* step = &program.steps[output];
  for (; std::holds_alternative<graph::Move>(step->primitive);
       step = &program.steps[step->operands[0]]) {
    moves.push_back(step);
  }
  const auto* input = std::get_if<graph::Input>(&step->primitive);
  if (input == nullptr || graph::is_empty(step->shape)) return std::nullopt;
  StridedView view{.input = input->number, .strides = std::vector<int64_t>(step->shape.size(), 1)};
  for (size_t axis = view.strides.size(); axis-- > 1;) {
    view.strides[axis - 1] = view.strides[axis] * step->shape[axis].offset();
  }
  for (; !moves.empty(); step = moves.back(), moves.pop_back()) {
    const symbolic::Movement& movement = std::get<graph::Move>(moves.back()->primitive).movement;
    if (!move_view(view, movement, step->shape)) return std::nullopt;
  }
  return view.selects ? std::optional(std::move(view)) : std::nullopt;
}

/// A strided copy, as loops around a run of adjacent bytes.
class SliceCopy {
 public:
  SliceCopy(const StridedView& view, const graph::Step& step, const backends::Buffer& source)
      : run_(itemsize(step.dtype)),
        first_(static_cast<const std::byte*>(source.host_data()) + (view.offset * run_)) {
    const int64_t element = run_;
    for (size_t axis = step.shape.size(); axis-- > 0;) {
      const Loop loop{step.shape[axis].offset(), view.strides[axis] * element};
      if (loop.count == 1) continue;
      if (loops_.empty() && loop.stride == run_) {
        run_ *= loop.count;
      } else {
        loops_.push_back(loop);
        runs_ *= loop.count;
      }
    }
  }

  bool is_small() const { return runs_ <= kMostSliceRuns && runs_ * run_ <= kMostSliceBytes; }

  backends::BufferPointer run() const {
    backends::BufferPointer buffer = backends::cpu_device().allocate(runs_ * run_);
    copy(loops_.size(), first_, static_cast<std::byte*>(buffer->host_data()));
    return buffer;
  }

 private:
  struct Loop {
    int64_t count;
    int64_t stride;
  };

  /// Runs the innermost `depth` loops, and returns the end of what they wrote.
  std::byte* copy(size_t depth, const std::byte* from, std::byte* to) const {
    if (depth == 0) return static_cast<std::byte*>(std::memcpy(to, from, run_)) + run_;
    const Loop& loop = loops_[depth - 1];
    for (int64_t k = 0; k < loop.count; ++k) to = copy(depth - 1, from + (k * loop.stride), to);
    return to;
  }

  int64_t run_;
  int64_t runs_ = 1;
  const std::byte* first_;
  /// The innermost comes first.
  std::vector<Loop> loops_;
};

}  // namespace

std::vector<backends::BufferPointer> copy_slices(const graph::Program& program,
                                                 std::span<const backends::BufferPointer> inputs) {
  std::vector<SliceCopy> copies;
  for (const int output : program.outputs) {
    const std::optional<StridedView> view = strided_view(program, output);
    if (!view || &inputs[view->input]->device() != &backends::cpu_device()) return {};
    copies.emplace_back(*view, program.steps[output], *inputs[view->input]);
    if (!copies.back().is_small()) return {};
  }
  std::vector<backends::BufferPointer> buffers;
  buffers.reserve(copies.size());
  for (const SliceCopy& copy : copies) buffers.push_back(copy.run());
  backends::check_mappings(inputs);
  return buffers;
}

}  // namespace quorem::runtime
