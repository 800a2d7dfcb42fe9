#include "codegen/passes/layout/winograd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/layout/overlaps.h"
#include "codegen/passes/layout/panels.h"
#include "codegen/passes/loops.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// A transformed tile has this many points along each axis, and a filter this many taps.
constexpr int kPoints = 4;
constexpr int kTaps = 3;

// Costs are in multiply-adds.
/// Transforming one channel of a tile, in or out; and one filter of one channel.
constexpr double kTileTransformCost = 96;
constexpr double kFilterTransformCost = 400;
/// Reading one weight from memory, and from an outer cache.
constexpr double kWeightFromMemory = 8;
constexpr double kWeightFromCache = 3;
/// A block has at least this many tiles if it can, to be rows enough for its GEMMs.
constexpr double kTilesInBlock = 24;
/// Without blocks the transformed tiles pass through an outer cache, which slows them by this
/// factor, and they may be this many times the size of L2.
constexpr double kUnblockedSlowdown = 1.15;
constexpr double kMostUnblocked = 8;

using Line = std::vector<Expression>;

/// `choices[index]`.
Expression pick(ExpressionPool& pool, const Index& index, const Line& choices) {
  Expression chosen = choices.back();
  for (auto number = std::ssize(choices) - 1; number-- > 0;) {
    chosen = pool.where(simplify(less_equal(index, number)), choices[number], chosen);
  }
  return chosen;
}

/// The three transforms of one axis, and their nesting along two.
class Transforms {
 public:
  explicit Transforms(ExpressionPool& pool) : pool_(pool) {}

  using Transform = Line (Transforms::*)(const Line&) const;

  Line input(const Line& d) const {
    return {minus(d[0], d[2]), plus(d[1], d[2]), minus(d[2], d[1]), minus(d[1], d[3])};
  }
  Line filter(const Line& g) const {
    const Expression ends = plus(g[0], g[2]);
    return {g[0], half(plus(ends, g[1])), half(minus(ends, g[1])), g[2]};
  }
  Line output(const Line& m) const {
    return {plus(plus(m[0], m[1]), m[2]), minus(minus(m[1], m[2]), m[3])};
  }

  /// Element (`row`, `column`) of the transform of a square of `size`.
  Expression nested(Transform transform, int size, const Index& row, const Index& column,
                    const std::function<Expression(int, int)>& element) const {
    std::vector<Line> lines;
    for (int y = 0; y < size; ++y) {
      Line line;
      for (int x = 0; x < size; ++x) line.push_back(element(y, x));
      lines.push_back((this->*transform)(line));
    }
    std::vector<Line> results(lines[0].size());
    for (size_t x = 0; x < results.size(); ++x) {
      Line line;
      for (const Line& done : lines) line.push_back(done[x]);
      line = (this->*transform)(line);
      for (size_t y = 0; y < line.size(); ++y) results[y].push_back(line[y]);
    }
    Line rows;
    for (const Line& line : results) rows.push_back(pick(pool_, column, line));
    return pick(pool_, row, rows);
  }

 private:
  Expression plus(Expression a, Expression b) const {
    return pool_.apply(Operation::Add, a->dtype, {a, b});
  }
  Expression minus(Expression a, Expression b) const {
    return pool_.apply(Operation::Subtract, a->dtype, {a, b});
  }
  Expression half(Expression a) const {
    return pool_.apply(Operation::Multiply, a->dtype,
                       {a, pool_.constant(Literal::from_double(a->dtype, 0.5))});
  }

  ExpressionPool& pool_;
};

/// A contraction that slides a 3×3 window by single steps.
struct Convolution {
  Definition definition;
  Expression sum = nullptr;
  Product product;
  int side = 0;
  Index filters;
  Overlap down;
  Overlap across;
  /// The image's loops outside its columns, outermost first. The last is `down.output`.
  std::vector<Index> rows;
  /// The terms that are no taps of the window.
  std::vector<Index> channels;

  Expression image() const { return product.factors[1 - side]; }
  Expression weights() const { return product.factors[side]; }
  /// How many tiles long a loop is.
  double tiles(const Index& loop) const {
    const double size = iterations({&loop, 1});
    return loop == down.output || loop == across.output ? std::ceil(size / 2) : size;
  }
  /// The tiles in one iteration of the rows before `first`.
  double tiles_from(size_t first) const {
    double count = tiles(across.output);
    for (const Index& loop : std::span(rows).subspan(first)) count *= tiles(loop);
    return count;
  }
};

std::optional<Convolution> as_convolution(const Pipeline& pipeline, const Definition& definition,
                                          int side, const Index& filters) {
  Convolution found{.definition = definition,
                    .sum = reduction_of(definition),
                    .side = side,
                    .filters = filters,
                    .rows = definition.loops};
  const std::optional<Product> product = product_of(found.sum);
  if (!product || !is_floating(found.sum->dtype) || !found.sum->predicate.is_true() ||
      !definition.needed.is_true()) {
    return std::nullopt;
  }
  found.product = *product;
  std::erase(found.rows, filters);
  const auto weighs = [&](const Index& loop) { return found.weights()->depends_on(loop); };
  if (std::ranges::any_of(found.rows, weighs)) return std::nullopt;
  found.channels = in_memory_order(pipeline, found.image(), found.sum->indices);
  std::vector<Overlap> windows = overlaps_of(found.image(), found.rows, found.channels);
  std::erase_if(windows, [](const Overlap& window) {
    return window.step != 1 || window.dilation != 1 || extent(window.term) != Index(kTaps) ||
           !extent(window.output).is_constant();
  });
  if (windows.size() < 2) return std::nullopt;
  found.down = windows.end()[-2];
  found.across = windows.back();
  for (const Overlap& window : {found.down, found.across}) {
    std::erase(found.rows, window.output);
    std::erase(found.channels, window.term);
  }
  found.rows.push_back(found.down.output);
  if (found.channels.empty()) return std::nullopt;
  return found;
}

bool is_faster(const Convolution& convolution, bool has_constant_weights) {
  const double channels = iterations(convolution.channels);
  const double filters = iterations({&convolution.filters, 1});
  const double tiles = convolution.tiles_from(0);
  const double pixels = iterations(convolution.definition.loops) / filters;
  const double direct = kTaps * kTaps * std::max(pixels, kWeightFromMemory);
  const double minimal = kPoints * kPoints * std::max(tiles, kWeightFromMemory) +
                         kTileTransformCost * tiles * (channels + filters) / (channels * filters) +
                         (has_constant_weights ? 0 : kFilterTransformCost);
  return minimal < 0.75 * direct;
}

/// Row loop number `axis` is cut into blocks of `size` iterations, and those before it into single
/// ones. A block is one task, whose transformed tiles stay in its cache.
struct Cut {
  size_t axis = 0;
  int64_t size = 1;
};

/// The cut with which the threads finish soonest, or nothing if that is to make none.
std::optional<Cut> choose_cut(const Convolution& convolution, const Target& target) {
  const double tile_bytes =
      kPoints * kPoints * itemsize(convolution.sum->dtype) *
      (iterations(convolution.channels) + iterations({&convolution.filters, 1}));
  const auto cache = static_cast<double>(target.level2_bytes);
  const double all = convolution.tiles_from(0);
  const double most = std::max(cache / 2 / tile_bytes, 2 * kTilesInBlock);
  std::optional<Cut> best;
  double soonest = HUGE_VAL;
  if (all * tile_bytes <= kMostUnblocked * cache) {
    soonest = kUnblockedSlowdown * (all + kWeightFromCache) / target.threads;
  }
  for (size_t axis = convolution.rows.size(); axis-- > 0;) {
    const Index& loop = convolution.rows[axis];
    const double each = convolution.tiles_from(axis + 1);
    const double length = convolution.tiles(loop);
    const int64_t longest = extent(loop).is_constant() ? std::llround(length) : 1;
    for (int64_t size = 1; size <= longest; ++size) {
      const double tiles = each * static_cast<double>(size);
      if (tiles > most && (size > 1 || axis + 1 < convolution.rows.size())) break;
      // What is left over is a stage by itself, and is computed afterwards.
      const double outer = all / each / length;
      const double left = std::fmod(length, static_cast<double>(size));
      const auto time_of = [&](double blocks, double count) {
        const double spilling = std::max(1.0, std::pow(count * tile_bytes / (cache / 2), 0.1));
        return std::ceil(outer * blocks / target.threads) * (count + kWeightFromCache) * spilling;
      };
      const double time = time_of(std::floor(length / static_cast<double>(size)), tiles) +
                          (left > 0 ? time_of(1, left * each) : 0);
      if (time >= soonest) continue;
      soonest = time;
      best = {axis, loop == convolution.down.output ? 2 * size : size};
    }
  }
  return best;
}

class WinogradWriter {
 public:
  WinogradWriter(Hoister& hoister, Convolution convolution, const Target& target)
      : pipeline_(hoister.pipeline()),
        pool_(pipeline_.pool),
        transforms_(pool_),
        given_(std::move(convolution)),
        dtype_(given_.sum->dtype),
        point_row_(pool_.loop("i", kPoints)),
        point_column_(pool_.loop("i", kPoints)) {
    // The weights are transposed first, so that their transform runs along whole vectors.
    std::vector<Index> terms = given_.channels;
    terms.insert(terms.end(), {given_.down.term, given_.across.term});
    const Expression packed =
        pack_in_panels(hoister, given_.weights(), given_.filters, terms, target);
    const Expression transformed = transforms_.nested(
        &Transforms::filter, kTaps, point_row_, point_column_, [&](int y, int x) {
          return pool_.substitute(packed, {{given_.down.term, y}, {given_.across.term, x}});
        });
    weights_ = pack_in_panels(hoister, transformed, given_.filters, given_.channels, target);
  }

  void add_unblocked() {
    for (const Definition& definition : definitions({}, given_.rows, {})) {
      pipeline_.stages.push_back({.definitions = {definition}});
      pipeline_.stages.back().definitions[0].origin = given_.definition.origin;
    }
  }

  void add_blocks(const Cut& cut) {
    const Index length = extent(given_.rows[cut.axis]);
    const Index whole = simplify(floor_divide(length, cut.size));
    if (whole != Index(0)) add_stage(cut, 0, whole);
    if (const Index left = simplify(length - whole * cut.size); left != Index(0)) {
      add_stage({cut.axis, left.offset()}, whole * cut.size, 1);
    }
  }

 private:
  void add_stage(const Cut& cut, Index start, const Index& blocks) {
    const auto place = given_.rows.begin() + static_cast<ptrdiff_t>(cut.axis);
    Stage stage{.shared = {given_.rows.begin(), place}};
    if (blocks != Index(1)) {
      start = start + stage.shared.emplace_back(pool_.loop("i", blocks)) * cut.size;
    }
    std::vector<Index> rows(place, given_.rows.end());
    rows[0] = pool_.loop("i", cut.size);
    stage.definitions = definitions(stage.shared, rows, {{*place, start + rows[0]}});
    pipeline_.stages.push_back(std::move(stage));
  }

  Expression load(int array, const Index& address) const {
    return pool_.load(dtype_, array, {simplify(address)});
  }

  static Index address(const std::vector<Index>& loops) {
    return symbolic::flatten(loops, extents_of(loops));
  }

  static std::vector<Index> joined(std::vector<Index> first, const std::vector<Index>& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  /// The image with its padding, at row `y` and column `x`. An odd size is padded once more.
  Expression padded_image(const Index& y, const Index& x, symbolic::Substitution values) const {
    Expression image = given_.image();
    Predicate inside;
    for (const auto& [window, position] :
         {std::pair(given_.down, y), std::pair(given_.across, x)}) {
      const Index joint = pool_.loop("u", extent(window.output) + kTaps - 1);
      image = in_terms_of(pool_, image, window, joint);
      inside = inside & less(joint, extent(joint));
      values.emplace_back(joint, position);
    }
    return pool_.substitute(zero_outside(pool_, image, inside), values);
  }

  /// What one block computes. `rows` are its own loops, and `placing` gives the convolution's.
  std::vector<Definition> definitions(const std::vector<Index>& shared,
                                      const std::vector<Index>& rows,
                                      const symbolic::Substitution& placing) {
    std::vector<Definition> made;
    const auto define = [&](const std::vector<Index>& loops, const Index& at, const Index& size,
                            Expression value) {
      const int array = pipeline_.add_array(dtype_, {size});
      made.push_back({array, joined(shared, loops), {simplify(at)}, value});
      return array;
    };
    const auto define_densely = [&](const std::vector<Index>& loops, Expression value) {
      return define(loops, address(loops), symbolic::element_count(extents_of(loops)), value);
    };
    const std::vector<Index> images(rows.begin(), rows.end() - 1);
    const Index& row = rows.back();
    const Index& column = given_.across.output;
    const Index tile_row = pool_.loop("i", ceil_divide(extent(row), 2));
    const Index tile_column = pool_.loop("i", ceil_divide(extent(column), 2));
    const std::vector<Index> tile = joined(images, {tile_row, tile_column});
    const Index tiles = symbolic::element_count(extents_of(tile));

    const Index y = pool_.loop("i", extent(tile_row) * 2 + 2);
    const Index x = pool_.loop("i", extent(tile_column) * 2 + 2);
    const std::vector<Index> pixel = joined(joined(images, {y, x}), given_.channels);
    const Index top = substitute(given_.down.output, placing) - row;
    const int image = define_densely(pixel, padded_image(top + y, x, placing));

    // Each point has a plane of tiles. A cache line between planes keeps them in different sets.
    const Index point = point_row_ * kPoints + point_column_;
    const Index depth = symbolic::element_count(extents_of(given_.channels));
    const Index gap = 64 / itemsize(dtype_);
    const Index input_plane = tiles * depth + gap;
    const Index output_plane = tiles * extent(given_.filters) + gap;
    const int inputs = define(
        joined(joined({point_row_, point_column_}, tile), given_.channels),
        point * input_plane + address(joined(tile, given_.channels)),
        input_plane * kPoints * kPoints,
        transforms_.nested(
            &Transforms::input, kPoints, point_row_, point_column_, [&](int down, int across) {
              return load(image, substitute(address(pixel), {{y, tile_row * 2 + down},
                                                             {x, tile_column * 2 + across}}));
            }));

    const Index number = pool_.loop("i", tiles);
    Product product = given_.product;
    product.factors[given_.side] = weights_;
    product.factors[1 - given_.side] =
        load(inputs, point * input_plane + number * depth + address(given_.channels));
    const Expression shell = pool_.reduce(Operation::Add, given_.channels, weights_);
    const int outputs =
        define({point_row_, point_column_, number, given_.filters},
               point * output_plane + number * extent(given_.filters) + given_.filters,
               output_plane * kPoints * kPoints, with_product(pool_, shell, product));

    const auto sum_at = [&](const Index& at_row, const Index& at_column) {
      const Index at = substitute(address(tile), {{tile_row, floor_divide(at_row, 2)},
                                                  {tile_column, floor_divide(at_column, 2)}});
      return transforms_.nested(&Transforms::output, kPoints, remainder(at_row, 2),
                                remainder(at_column, 2), [&](int down, int across) {
                                  return load(outputs, output_plane * (down * kPoints + across) +
                                                           at * extent(given_.filters) +
                                                           given_.filters);
                                });
    };

    Definition last = given_.definition;
    const std::vector<Index> own = joined(rows, {column, given_.filters});
    const Index stored = address_of(pipeline_.arrays[last.array], last.coordinates);
    const bool is_odd = extent(row).offset() % 2 == 1 || extent(column).offset() % 2 == 1;
    Expression sum = nullptr;
    if (is_odd || !stride_of(stored, given_.filters).is_unit() ||
        work(last.value) - work(given_.sum) > kPoints * kPoints) {
      // Whole tiles, in vectors along the filters, go to scratch for a loop of another shape.
      const Index even_row = pool_.loop("i", extent(tile_row) * 2);
      const Index even_column = pool_.loop("i", extent(tile_column) * 2);
      const std::vector<Index> even = joined(images, {even_row, even_column, given_.filters});
      const int results = define_densely(even, sum_at(even_row, even_column));
      sum = load(results, substitute(address(even), {{even_row, row}, {even_column, column}}));
    } else {
      sum = sum_at(row, column);
    }
    last.value = pool_.replace(last.value, given_.sum, sum);
    last = substitute(pool_, std::move(last), placing);
    last.loops = joined(shared, own);
    made.push_back(std::move(last));
    return made;
  }

  Pipeline& pipeline_;
  ExpressionPool& pool_;
  Transforms transforms_;
  Convolution given_;
  DType dtype_;
  Index point_row_;
  Index point_column_;
  /// The transformed weights.
  Expression weights_ = nullptr;
};

}  // namespace

bool add_winograd_stages(Hoister& hoister, const Definition& definition, int side,
                         const Index& filters, const Target& target) {
  std::optional<Convolution> convolution =
      as_convolution(hoister.pipeline(), definition, side, filters);
  if (!convolution || !is_faster(*convolution, hoister.is_constant(convolution->weights()))) {
    return false;
  }
  const std::optional<Cut> cut = choose_cut(*convolution, target);
  WinogradWriter writer(hoister, *std::move(convolution), target);
  cut ? writer.add_blocks(*cut) : writer.add_unblocked();
  return true;
}

}  // namespace quorem::codegen
