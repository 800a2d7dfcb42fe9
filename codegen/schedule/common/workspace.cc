#include "codegen/schedule/common/workspace.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// Addresses that are a multiple of this apart conflict in a few sets of L1.
constexpr int64_t kSetPeriod = 1024;

}  // namespace

Workspace::Workspace(Pipeline& pipeline, const Target& target)
    : pipeline_(&pipeline), builder_(target) {}

bool Workspace::is_size(const Index& variable) const {
  return std::ranges::count(pipeline_->sizes, variable) != 0;
}

Index Workspace::lane(int live) {
  if (live >= std::ssize(lanes_)) lanes_.resize(live + 1);
  // The dot keeps this name from clashing with a loop's, or with a size's that is an identifier.
  if (lanes_[live].is_constant()) lanes_[live] = Index::variable(".lane", 0, live - 1);
  return lanes_[live];
}

int Workspace::memory(int array) {
  const auto [entry, is_new] = memories_.try_emplace(array);
  if (is_new) {
    const Array& described = pipeline_->arrays[array];
    entry->second = builder_.declare({.dtype = described.dtype,
                                      .size = symbolic::element_count(described.shape),
                                      .slot = array});
  }
  return entry->second;
}

int Workspace::scratch(DType dtype, int64_t count) {
  const int array = pipeline_->add_array(dtype, {count});
  memories_[array] =
      builder_.declare({.space = Memory::Space::Scratch, .dtype = dtype, .size = count});
  return array;
}

TileStorage Workspace::scratch(DType dtype, std::span<const Index> loops,
                               const IterationDomain& domain, int lanes) {
  Index address;
  int64_t stride = 1;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    const Range range = domain[*loop];
    if (range.size == 1) continue;
    address = address + (*loop - range.begin) * stride;
    stride *= stride == 1 ? round_up(range.size, lanes) : range.size;
    if (lanes == 1 && stride * itemsize(dtype) % kSetPeriod == 0)
      stride += kLineBytes / itemsize(dtype);
  }
  return {scratch(dtype, stride), address};
}

void Workspace::loop(const Index& variable, const std::function<void()>& body) {
  builder_.loop(variable, {}, [&](const Values&) {
    body();
    return Values();
  });
}

void Workspace::when(const Predicate& predicate, const std::function<void()>& body) {
  const auto taken = [&] {
    body();
    return Values();
  };
  builder_.branch(simplify(predicate), taken, {});
}

IterationDomain Workspace::distribute(const Tiling& tiling) {
  IterationDomain domain;
  Tiling cut;
  Shape counts;
  for (const Tile& tile : tiling) {
    const Index count = domain.tile_count(tile);
    if (count == Index(1)) continue;
    cut.push_back(tile);
    counts.push_back(count);
  }
  task_ = pool().loop("task", symbolic::element_count(counts));
  Index rest = task_;
  for (size_t axis = cut.size(); axis-- > 0;) {
    Index number = simplify(axis == 0 ? rest : remainder(rest, maximum(counts[axis], 1)));
    rest = floor_divide(rest, maximum(counts[axis], 1));
    if (cut.size() > 1) {
      // Binding each coordinate to a variable keeps its div and mod out of every address.
      const Index named = pool().loop("t", counts[axis]);
      builder_.bind(named, builder_.index(number));
      number = named;
    }
    domain = domain.narrowed(cut[axis], number);
  }
  return domain;
}

void Workspace::for_tiles(std::span<const Tile> tiling, const IterationDomain& domain,
                          const std::function<void(const IterationDomain&)>& body) {
  if (tiling.empty()) return body(domain);
  const Tile& tile = tiling.front();
  const Index count = domain.tile_count(tile);
  if (count == Index(1)) return for_tiles(tiling.subspan(1), domain.narrowed(tile, 0), body);
  const Index number = pool().loop("t", count);
  loop(number, [&] { for_tiles(tiling.subspan(1), domain.narrowed(tile, number), body); });
}

Kernel Workspace::finish(std::string name) {
  return builder_.finish(std::move(name), pipeline_->sizes, task_);
}

}  // namespace quorem::codegen
