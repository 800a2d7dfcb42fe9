#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "tests/symbolic/support.h"

namespace quorem::symbolic {
namespace {

using absl::StrCat;

class TextMaker {
 public:
  TextMaker(Random& random, std::vector<std::string> names, std::vector<std::string> sizes)
      : random_(random), names_(std::move(names)), sizes_(std::move(sizes)) {}

  std::string sum(int depth) {
    // Repeats make the relatives, such as `x // 4` beside `x % 12`, that the rules look for.
    if (!made_.empty() && random_.one_in(3)) return random_.pick(made_);
    std::string text = StrCat(random_.one_in(2) ? 0 : random_.between(-9, 12));
    for (int64_t count = random_.between(1, 3); count > 0; --count) {
      text += random_.one_in(4) ? " - " : " + ";
      text += random_.one_in(2) ? "1" : stride();
      text += "*(" + atom(depth) + ")";
    }
    if (text.size() < 150) made_.push_back(text);
    return text;
  }

  std::string conjunction(int64_t count, int depth) {
    std::string text = "True";
    for (; count > 0; --count) {
      text += " and " + sum(depth);
      text += random_.pick<std::string>({" < ", " <= ", " >= ", " >= ", " > ", " <= ", " == "});
      text += random_.one_in(4) ? sum(0) : StrCat(random_.between(-3, 12));
    }
    return text;
  }

 private:
  std::string stride() {
    if (!sizes_.empty() && random_.one_in(2)) return random_.pick(sizes_);
    return StrCat(random_.pick<int>({2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 24}));
  }

  std::string atom(int depth) {
    if (depth == 0 || random_.one_in(3)) return random_.pick(names_);
    const std::string first = sum(depth - 1);
    switch (random_.between(0, 11)) {
      case 0:
        return "min(" + first + ", " + sum(depth - 1) + ")";
      case 1:
        return "max(" + first + ", " + sum(0) + ")";
      case 2:
        return "(" + first + ")*" + random_.pick(names_);
      default:
        const std::string symbol = random_.one_in(2) ? ") // " : ") % ";
        return "(" + first + symbol + stride();
    }
  }

  Random& random_;
  std::vector<std::string> names_;
  std::vector<std::string> sizes_;
  std::vector<std::string> made_;
};

class PiecewiseMaker {
 public:
  explicit PiecewiseMaker(Random& random) : random_(random) {}

  std::string integer(int depth) {
    if (depth == 0 || random_.one_in(8)) {
      return random_.one_in(4) ? StrCat(random_.between(-5, 9)) : name();
    }
    if (!made_.empty() && random_.one_in(5)) return random_.pick(made_);
    const std::string first = integer(depth - 1);
    const std::string second = integer(depth - 1);
    std::string text;
    switch (random_.between(0, 9)) {
      case 0:
      case 1:
      case 2:
        text = StrCat(random_.pick<std::string>({"min(", "max("}), first, ", ", second, ")");
        break;
      case 3:
        text = StrCat(first, " if ", condition(depth - 1), " else ", second);
        break;
      case 4:
      case 5:
        text = first + random_.pick<std::string>({" // ", " % "});
        text += random_.one_in(4) ? name() : StrCat(random_.pick<int>({2, 3, 4, 6, 8, -2, -3}));
        break;
      case 6:
        text = first + "*" + (random_.one_in(4) ? name() : StrCat(random_.between(-3, 4)));
        break;
      default:
        text = first + random_.pick<std::string>({" + ", " - "}) + second;
    }
    return made_.emplace_back("(" + text + ")");
  }

  std::string condition(int depth) {
    if (depth > 0 && random_.one_in(8)) return "(not " + condition(depth - 1) + ")";
    const bool joins = depth > 0 && random_.one_in(2);
    std::string text = "(" + (joins ? condition(depth - 1) : integer(depth));
    text += joins ? random_.pick<std::string>({" and ", " or "})
                  : random_.pick<std::string>({" < ", " <= ", " > ", " >= ", " == ", " != "});
    return text + (joins ? condition(depth - 1) : integer(depth / 2)) + ")";
  }

 private:
  std::string name() { return random_.pick<std::string>({"x", "y", "z"}); }

  Random& random_;
  std::vector<std::string> made_;
};

Shape random_factors(Random& random, int64_t count) {
  std::vector<int64_t> sizes(random.between(1, 4), 1);
  for (int64_t prime = 2; count > 1; ++prime) {
    for (; count % prime == 0; count /= prime)
      sizes[random.between(0, std::ssize(sizes) - 1)] *= prime;
  }
  if (count == 0) sizes[0] = 0;
  return {sizes.begin(), sizes.end()};
}

std::vector<int> random_axes(Random& random, size_t rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  random.shuffle(axes);
  return axes;
}

/// Kinds up to 5 lose no element.
Movement random_movement(Random& random, const Shape& shape, int64_t kind) {
  std::vector<int> axes = random_axes(random, shape.size());
  if (kind <= 1) return Reshape{random_factors(random, element_count(shape).offset())};
  if (kind <= 3) return Permute{axes};
  std::vector<std::pair<Index, Index>> pairs;
  Shape expanded;
  for (const Index& size : shape) {
    const int64_t most = random.one_in(2) ? 0 : kind == 5 ? 2 : size.offset() / 2;
    const int64_t before = random.between(0, most);
    const int64_t after = random.between(0, most);
    pairs.emplace_back(before, kind == 5 ? after : size - after);
    expanded.push_back(size == 1 ? random.between(1, 3) : size);
  }
  if (kind == 5) return Pad{pairs};
  if (kind == 6) return Shrink{pairs};
  if (kind == 7) return Expand{expanded};
  if (kind == 8)
    return Window{axes[0], random.between(1, 3), random.between(1, 3), random.between(1, 2)};
  axes.resize(random.between(1, std::ssize(axes)));
  return Flip{axes};
}

Movement inverse(const Movement& movement, const Shape& input) {
  if (std::holds_alternative<Reshape>(movement)) return Reshape{input};
  if (const auto* permute = std::get_if<Permute>(&movement)) {
    std::vector<int> axes(input.size());
    for (int k = 0; k < std::ssize(input); ++k) axes[permute->axes[k]] = k;
    return Permute{axes};
  }
  if (const auto* pad = std::get_if<Pad>(&movement)) {
    Shrink shrink;
    for (size_t k = 0; k < input.size(); ++k) {
      shrink.ranges.emplace_back(pad->widths[k].first, pad->widths[k].first + input[k]);
    }
    return shrink;
  }
  return movement;
}

Chain grow_chain(Random& random, int64_t length, int64_t last_kind) {
  Chain chain{
      random_factors(random, random.pick<int>({12, 24, 30, 36, 48, 60, 64, 72, 105, 120, 144}))};
  Shape shape = chain.source;
  while (std::ssize(chain.movements) < length) {
    const Movement movement = random_movement(random, shape, random.between(0, last_kind));
    const Shape next = moved_shape(movement, shape);
    const int64_t count = element_count(next).offset();
    if (count > 1000 || next.size() > 6 || (count == 0 && !random.one_in(10))) continue;
    chain.movements.push_back(movement);
    shape = next;
  }
  return chain;
}

}  // namespace

RandomProblem random_problem(uint64_t seed) {
  Random random(seed);
  RandomProblem problem;
  std::vector<std::string> names;
  std::vector<std::string> sizes;
  const bool symbolic = random.one_in(3);
  if (symbolic) {
    problem.variables = {"n 1 4", "m 1 3"};
    names = {"n"};
    sizes = {"n", "m", "(n*m)", "(n + 1)", "(2*m)"};
  }
  for (int64_t count = random.between(1, symbolic ? 2 : 3); count > 0; --count) {
    const std::string name = StrCat("v", count);
    const int64_t lower = random.one_in(4) ? random.between(-6, 3) : 0;
    std::string upper = StrCat(lower + random.pick<int>({0, 1, 1, 2, 3, 3, 4, 5, 7, 11}));
    if (symbolic && !random.one_in(4)) upper = random.pick(sizes) + " - 1";
    if (!names.empty() && random.one_in(8)) upper = "min(4, 9 - 2*" + names.back() + ")";
    problem.variables.declare(StrCat(name, " ", lower, " ", upper));
    names.push_back(name);
  }
  TextMaker maker(random, names, sizes);
  problem.index = maker.sum(static_cast<int>(random.between(1, 3)));
  problem.predicate = maker.conjunction(random.between(1, 3), 2);
  problem.facts = maker.conjunction(random.pick<int>({0, 0, 1, 1, 2}), 1);
  return problem;
}

RandomProblem random_piecewise_problem(uint64_t seed) {
  Random random(seed);
  RandomProblem problem;
  for (const char* name : {"x", "y", "z"}) {
    const int64_t lower = random.between(-6, 1);
    problem.variables.declare(StrCat(name, " ", lower, " ", lower + random.between(3, 9)));
  }
  PiecewiseMaker maker(random);
  problem.index = maker.integer(3);
  problem.predicate = maker.condition(3);
  problem.facts = random.one_in(3) ? maker.condition(1) : "True";
  return problem;
}

Chain random_chain(uint64_t seed) {
  Random random(seed);
  return grow_chain(random, random.between(1, 10), 8);
}

Chain random_round_trip(uint64_t seed) {
  Random random(seed);
  Chain chain = grow_chain(random, random.between(2, 8), 5);
  std::vector<Movement> inverses;
  Shape shape = chain.source;
  for (const Movement& movement : chain.movements) {
    inverses.push_back(inverse(movement, shape));
    shape = moved_shape(movement, shape);
  }
  chain.movements.insert(chain.movements.end(), inverses.rbegin(), inverses.rend());
  return chain;
}

}  // namespace quorem::symbolic
