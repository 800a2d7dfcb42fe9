// The methods of Tensor that take patterns, and reductions over roles.

#include <algorithm>
#include <utility>

#include "core/ir/sizes.h"
#include "core/ops/roles/pattern.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"

namespace quorem {
namespace roles {
namespace {

/// `pattern`, or `before -> after`.
std::vector<Pattern> read_sides(const Text& text, size_t most, const NamedSizes& sizes) {
  Scanner scanner(text);
  std::vector<Pattern> sides = {read_pattern(scanner)};
  if (most > 1 && scanner.take("->")) sides.push_back(read_pattern(scanner));
  expect_end(scanner);
  check_sizes(text, sides, sizes);
  return sides;
}

/// Calls `visit(entry, position, claim, axis)` for each entry, and returns the updated axes.
template <class Visit>
std::vector<Axis> apply(const Text& text, const Pattern& pattern, const Tensor& x,
                        const NamedSizes& sizes, const Visit& visit) {
  std::vector<Axis> axes = axes_of(x);
  const std::vector<int> positions = match_rank(text, pattern, x);
  for (size_t k = 0; k < positions.size(); ++k) {
    const Pattern::Entry& entry = pattern.entries[k];
    const std::optional<Axis> claimed = claim(text, entry, x, positions[k], sizes);
    if (!claimed) refuse_open_sizes(text, entry);
    visit(entry, message("axis ", positions[k]), *claimed, axes[positions[k]]);
  }
  return axes;
}

Tensor name(const Text& text, const Pattern& pattern, const Tensor& x, const NamedSizes& sizes) {
  const auto visit = [&](const auto& entry, const auto& place, const Axis& claimed, Axis& axis) {
    attach(text, entry, place, claimed, axis);
  };
  return with_roles(x, apply(text, pattern, x, sizes, visit), true);
}

std::string describe(const Tensor& x) {
  return x.roles() == nullptr ? "a tensor with no roles" : "[" + to_string(*x.roles()) + "]";
}

std::vector<Pattern::Word> bare_names(const Text& text, const Pattern& pattern) {
  std::vector<Pattern::Word> words;
  for (const Pattern::Entry& entry : pattern.entries) {
    if (entry.words.size() != 1 || entry.words[0].size)
      text.fail(entry.position, "expected a role");
    words.push_back(entry.words[0]);
  }
  if (pattern.ellipsis || words.empty()) text.fail(pattern.position, "expected a list of roles");
  return words;
}

Tensor replace_names(const Text& text, const std::vector<Pattern>& sides, const Tensor& x) {
  const std::vector<Pattern::Word> before = bare_names(text, sides[0]);
  const std::vector<Pattern::Word> after = bare_names(text, sides[1]);
  if (before.size() != after.size())
    text.fail(sides[1].position, "give one new name for each role");
  const std::vector<Axis> old = axes_of(x);
  std::vector<Axis> axes = old;
  for (size_t k = 0; k < before.size(); ++k) {
    bool found = false;
    for (size_t axis = 0; axis < old.size(); ++axis) {
      for (size_t place = 0; place < old[axis].factors.size(); ++place) {
        if (old[axis].factors[place].name != before[k].name) continue;
        Factor& factor = axes[axis].factors[place];
        factor.name = after[k].name;
        if (!factor.is_known()) factor = {.size = factor.size};
        axes[axis].history.record("renamed");
        found = true;
      }
    }
    if (!found) text.fail(before[k].position, describe(x), " has no role ", before[k].name);
  }
  for (Axis& axis : axes) axis.factors = rejoin(axis.factors);
  return with_roles(x, std::move(axes), true);
}

/// The factors of a tensor, each of which could be an axis of its own.
class Digits {
 public:
  struct Digit {
    Factor factor;
    int axis = 0;
    bool is_taken = false;
  };

  explicit Digits(const Tensor& x) : x_(x), axes_(axes_of(x)) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
      for (const Factor& factor : axes_[axis].factors) digits_.push_back({factor, axis});
    }
  }

  const std::vector<Axis>& axes() const { return axes_; }
  std::vector<Digit>& all() { return digits_; }

  /// The digits of a role, slowest first: itself, or all of its fragments.
  std::vector<int> take(const Text& text, const Pattern::Word& word) {
    std::vector<int> found;
    for (int k = 0; k < std::ssize(digits_); ++k) {
      if (digits_[k].factor.name == word.name) found.push_back(k);
    }
    if (found.empty() || word.name.empty()) refuse_missing(text, word);
    std::vector<int> ordered;
    const Size whole = digits_[found.front()].factor.whole;
    for (Size stride = 1; ordered.size() < found.size();) {
      const auto next = std::ranges::find_if(found, [&](int k) {
        const Factor& factor = digits_[k].factor;
        return factor.stride == stride && factor.whole == whole &&
               factor.instance == digits_[found.front()].factor.instance &&
               std::ranges::count(ordered, k) == 0 && (found.size() == 1 || factor.is_fragment());
      });
      if (next == found.end()) break;
      ordered.insert(ordered.begin(), *next);
      stride = stride * digits_[*next].factor.size;
    }
    if (found.size() == 1) ordered = found;
    if (ordered.size() != found.size()) {
      text.fail(word.position, "the role ", word.name, " is ambiguous in ", describe(x_),
                "; give a position, or rename one");
    }
    if (digits_[found.front()].is_taken) text.fail(word.position, word.name, " is named twice");
    for (const int k : ordered) digits_[k].is_taken = true;
    return ordered;
  }

  /// A view with one axis for each digit.
  Tensor spread() const {
    Shape shape;
    for (const Digit& digit : digits_) shape.push_back(digit.factor.size);
    return primitives::reshape(x_, shape);
  }

 private:
  [[noreturn]] void refuse_missing(const Text& text, const Pattern::Word& word) const {
    std::string cause;
    for (const Digit& digit : digits_) {
      const std::string history = axes_[digit.axis].history.text();
      if (digit.factor.is_cut() && !history.empty())
        cause = message("; axis ", digit.axis, " was ", history);
    }
    text.fail(word.position, describe(x_), " has no role ", word.name.empty() ? "_" : word.name,
              cause);
  }

  Tensor x_;
  std::vector<Axis> axes_;
  std::vector<Digit> digits_;
};

/// Works out which digits each axis of a rearrangement packs.
class Arrangement {
 public:
  Arrangement(const Text& text, const Pattern& pattern, const Tensor& x, const NamedSizes& sizes)
      : text_(text), x_(x), digits_(x) {
    // Names go first, so that `_` and `...` can stand for what they leave.
    std::vector<std::vector<std::vector<int>>> words;
    for (const Pattern::Entry& entry : pattern.entries) {
      words.emplace_back();
      for (const Pattern::Word& word : entry.words) {
        words.back().push_back(word.name.empty() ? std::vector<int>() : take_role(word, sizes));
      }
    }
    const std::vector<std::vector<int>> skipped =
        pattern.ellipsis ? take_untouched_axes() : std::vector<std::vector<int>>();
    for (size_t k = 0; k < words.size(); ++k) {
      std::vector<int>& group = groups_.emplace_back();
      for (size_t j = 0; j < words[k].size(); ++j) {
        const Pattern::Word& word = pattern.entries[k].words[j];
        if (word.name.empty() && word.size != Size(1)) words[k][j] = {take_unknown(word)};
        group.insert(group.end(), words[k][j].begin(), words[k][j].end());
      }
    }
    groups_.insert(groups_.begin() + static_cast<ptrdiff_t>(pattern.ellipsis.value_or(0)),
                   skipped.begin(), skipped.end());
  }

  Tensor result() {
    std::vector<int> order;
    std::vector<Axis> axes;
    Shape shape;
    for (const std::vector<int>& group : groups_) {
      order.insert(order.end(), group.begin(), group.end());
      axes.push_back(pack(group));
      shape.push_back(size_of(axes.back().factors));
    }
    for (int k = 0; k < std::ssize(digits_.all()); ++k) {
      const Digits::Digit& digit = digits_.all()[k];
      if (digit.is_taken) continue;
      if (digit.factor.size != 1) {
        text_.fail(text_.characters.size(), "the pattern leaves out ",
                   to_string({digit.factor}, true), " of ", describe(x_),
                   "; name it, or reduce it");
      }
      order.push_back(k);
    }
    ops::check_shape("rearrange", shape);
    const Tensor moved = primitives::move(digits_.spread(), symbolic::Permute{std::move(order)});
    return with_roles(primitives::reshape(moved, shape), std::move(axes));
  }

 private:
  std::vector<int> take_role(const Pattern::Word& word, const NamedSizes& sizes) {
    std::vector<int> found = digits_.take(text_, word);
    Size size = 1;
    for (const int k : found) size = size * digits_.all()[k].factor.size;
    for (const Size* given : {word.size ? &*word.size : nullptr, find_size(sizes, word.name)}) {
      if (given != nullptr && !graph::provably_equal(*given, size)) {
        text_.fail<ShapeError>(word.position, word.name, " is ", size, ", not ", *given);
      }
    }
    return found;
  }

  int take_unknown(const Pattern::Word& word) {
    for (int k = 0; k < std::ssize(digits_.all()); ++k) {
      Digits::Digit& digit = digits_.all()[k];
      if (digit.is_taken || digit.factor.is_known()) continue;
      if (word.size && *word.size != digit.factor.size) continue;
      digit.is_taken = true;
      return k;
    }
    text_.fail(word.position, describe(x_), " has no unknown factor left for this");
  }

  std::vector<std::vector<int>> take_untouched_axes() {
    std::vector<std::vector<int>> axes(x_.ndim());
    std::vector<Digits::Digit>& all = digits_.all();
    for (int k = 0; k < std::ssize(all); ++k) axes[all[k].axis].push_back(k);
    std::erase_if(axes, [&all](const std::vector<int>& group) {
      return std::ranges::any_of(group, [&all](int k) { return all[k].is_taken; });
    });
    for (const std::vector<int>& group : axes) {
      for (const int k : group) all[k].is_taken = true;
    }
    return axes;
  }

  Axis pack(const std::vector<int>& group) {
    if (group.empty()) return unknown_axis(1);
    Axis axis{.history = digits_.axes()[digits_.all()[group.front()].axis].history};
    for (const int k : group) axis.factors.push_back(digits_.all()[k].factor);
    axis.factors = rejoin(axis.factors);
    axis.history.record(axis.factors.size() > 1 ? "packed" : "moved");
    return axis;
  }

  const Text& text_;
  Tensor x_;
  Digits digits_;
  std::vector<std::vector<int>> groups_;
};

}  // namespace

Reduction::Reduction(std::string_view operation, const Tensor& x, const Axes& axes) : operand_(x) {
  const Text text{std::string(operation), *axes.roles()};
  Digits digits(x);
  for (const Pattern::Word& word : bare_names(text, read_sides(text, 1, {}).front())) {
    digits.take(text, word);
  }
  const std::vector<int> whole = ops::resolve_axes(operation, axes.without_roles(), x.shape());
  for (const Axis& axis : digits.axes()) remaining_.push_back({.history = axis.history});
  for (int k = 0; k < std::ssize(digits.all()); ++k) {
    const auto& [factor, axis, is_named] = digits.all()[k];
    const bool is_numbered = std::ranges::count(whole, axis) > 0;
    if (is_named && is_numbered) {
      throw RoleError(message(ops::heading(operation), "the role ", factor.name, " is in axis ",
                              axis, ", which is given too; name each once"));
    }
    if (is_named || is_numbered) {
      axes_.push_back(k);
    } else {
      remaining_[axis].factors.push_back(factor);
    }
  }
  operand_ = digits.spread().unnamed();
}

Tensor Reduction::finish(const Tensor& reduced, bool keepdims) const {
  std::vector<Axis> axes;
  Shape shape;
  for (const Axis& axis : remaining_) {
    if (axis.factors.empty() && !keepdims) continue;
    axes.push_back(axis.factors.empty() ? unknown_axis(1)
                                        : Axis{rejoin(axis.factors), axis.history});
    shape.push_back(size_of(axis.factors));
  }
  return with_roles(primitives::reshape(reduced, shape), std::move(axes));
}

}  // namespace roles

using roles::Axis;
using roles::Pattern;
using roles::Text;

Tensor Tensor::named(std::string_view pattern, const NamedSizes& sizes, Caller caller) const {
  const graph::CallerScope scope(caller.file, caller.line);
  const Text text{"named", std::string(pattern)};
  return roles::name(text, roles::read_sides(text, 1, sizes).front(), *this, sizes);
}

Tensor Tensor::rename(std::string_view pattern, const NamedSizes& sizes, Caller caller) const {
  const graph::CallerScope scope(caller.file, caller.line);
  const Text text{"rename", std::string(pattern)};
  const std::vector<Pattern> sides = roles::read_sides(text, sizes.empty() ? 2 : 1, sizes);
  if (sides.size() == 2) return roles::replace_names(text, sides, *this);
  const auto visit = [](const auto&, const auto&, const Axis& claimed, Axis& axis) {
    axis = claimed;
    axis.history.record("renamed");
  };
  return roles::with_roles(*this, roles::apply(text, sides.front(), *this, sizes, visit), true);
}

Tensor Tensor::expect(std::string_view pattern, const NamedSizes& sizes) const {
  const Text text{"expect", std::string(pattern)};
  const auto visit = [&](const auto& entry, const auto& place, const Axis& claimed, Axis& axis) {
    const std::optional<Axis> both = unify(axis, claimed);
    if (!both || !same(both->factors, axis.factors)) {
      text.fail(entry.position, conflict(place, claimed, axis));
    }
  };
  roles::apply(text, roles::read_sides(text, 1, sizes).front(), *this, sizes, visit);
  return *this;
}

Tensor Tensor::rearrange(std::string_view pattern, const NamedSizes& sizes, Caller caller) const {
  const graph::CallerScope scope(caller.file, caller.line);
  const Text text{"rearrange", std::string(pattern)};
  const std::vector<Pattern> sides = roles::read_sides(text, 2, sizes);
  const Tensor x = sides.size() == 2 ? roles::name(text, sides.front(), *this, sizes) : *this;
  return roles::Arrangement(text, sides.back(), x, sizes).result();
}

std::vector<std::string> Tensor::names() const {
  std::vector<std::string> names;
  for (const Axis& axis : roles::axes_of(*this)) names.push_back(to_string(axis.factors, false));
  return names;
}

int Tensor::axis(std::string_view role) const {
  const Text text{std::string(ops::called_operation("axis")), std::string(role)};
  const auto words = roles::bare_names(text, roles::read_sides(text, 1, {}).front());
  if (words.size() > 1) text.fail(words[1].position, "expected one role");
  roles::Digits digits(*this);
  const std::vector<int> found = digits.take(text, words.front());
  const auto& digit = digits.all()[found.front()];
  if (found.size() > 1 || digit.factor.size != shape()[digit.axis]) {
    text.fail(words.front().position, "the role is not an axis of its own in ",
              roles::describe(*this), "; rearrange first");
  }
  return digit.axis;
}

}  // namespace quorem
