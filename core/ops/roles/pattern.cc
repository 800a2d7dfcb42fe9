#include "core/ops/roles/pattern.h"

#include <algorithm>
#include <stdexcept>

#include "codegen/ir/dtypes.h"
#include "core/ir/sizes.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::roles {
namespace {

constexpr size_t kMostWords = 256;

bool at_word(Scanner& scanner) { return !scanner.peek_name().empty() || scanner.at_number(); }

/// A colon before anything but a number belongs to what follows the pattern.
bool take_size_mark(Scanner& scanner) {
  Scanner ahead = scanner;
  return ahead.take(":") && ahead.at_number() && scanner.take(":");
}

Pattern::Word read_word(Scanner& scanner) {
  Pattern::Word word{.position = scanner.here()};
  if (!scanner.at_number()) {
    if (scanner.peek_name().find('\'') != std::string_view::npos)
      scanner.fail("a role cannot have a prime");
    word.name = scanner.name();
    if (word.name == "_") word.name.clear();
    if (!take_size_mark(scanner)) return word;
  }
  word.size = scanner.integer();
  return word;
}

void read_words(Scanner& scanner, std::vector<Pattern::Word>& words, int depth) {
  scanner.limit(depth);
  if (words.size() >= kMostWords) scanner.fail("a pack has at most ", kMostWords, " roles");
  if (!scanner.take("(")) return words.push_back(read_word(scanner));
  while (at_word(scanner) || scanner.at("(")) read_words(scanner, words, depth + 1);
  if (scanner.at("...")) scanner.fail("'...' cannot be packed; name the axes");
  scanner.expect(")");
}

/// The size of the one whole factor with this name.
std::optional<Size> remembered_size(const Tensor& x, int axis, const std::string& name) {
  if (x.roles() == nullptr || name.empty()) return std::nullopt;
  const Factors& factors = x.roles()->axes[axis].factors;
  if (std::ranges::count(factors, name, &Factor::name) != 1) return std::nullopt;
  const Factor& factor = *std::ranges::find(factors, name, &Factor::name);
  return factor.is_fragment() ? std::nullopt : std::optional(factor.size);
}

/// Nothing if it overflows.
std::optional<Size> product_of(const std::vector<std::optional<Size>>& sizes) {
  try {
    Size product = 1;
    for (const std::optional<Size>& size : sizes) product = product * size.value_or(1);
    return product;
  } catch (const std::overflow_error&) {
    return std::nullopt;
  }
}

std::string describe(const Pattern::Entry& entry, const std::vector<std::optional<Size>>& sizes) {
  std::string text;
  for (size_t k = 0; k < sizes.size(); ++k) {
    const std::string& name = entry.words[k].name;
    text += message(k > 0 ? " " : "", name.empty() ? "_" : name,
                    sizes[k] ? message(":", *sizes[k]) : "");
  }
  return sizes.size() == 1 ? text : "(" + text + ")";
}

}  // namespace

bool Pattern::mentions(std::string_view name) const {
  return std::ranges::any_of(entries, [name](const Entry& entry) {
    return std::ranges::count(entry.words, name, &Word::name) > 0;
  });
}

Pattern read_pattern(Scanner& scanner) {
  Pattern pattern{.position = scanner.here()};
  while (at_word(scanner) || scanner.at("(") || scanner.at("...")) {
    if (pattern.entries.size() >= kMostWords) scanner.fail("there are too many axes");
    if (scanner.at("...")) {
      if (pattern.ellipsis) scanner.fail("a pattern may have only one '...'");
      scanner.expect("...");
      pattern.ellipsis = pattern.entries.size();
      continue;
    }
    Pattern::Entry& entry = pattern.entries.emplace_back();
    entry.position = scanner.here();
    read_words(scanner, entry.words, 0);
    if (entry.words.empty()) entry.words.push_back({.size = 1, .position = entry.position});
  }
  return pattern;
}

void expect_end(Scanner& scanner) {
  if (!scanner.at_end()) scanner.fail("expected a role, '_', '...', '(' or the end");
}

bool admits(std::string_view name, DType dtype) {
  return name == to_string(dtype) || (name == "float" && is_floating(dtype)) ||
         (name == "complex" && is_complex(dtype)) || (name == "int" && is_integer(dtype));
}

Pattern::Word read_dtype(const Text& text, Scanner& scanner) {
  if (!scanner.take(":")) return {};
  Pattern::Word word{.position = scanner.here()};
  word.name = scanner.name();
  for (const DType dtype : codegen::kTensorDTypes) {
    if (admits(word.name, dtype)) return word;
  }
  text.fail(word.position, "expected a dtype such as float32, or the kind 'float' or 'int'");
}

const Size* find_size(const NamedSizes& sizes, std::string_view name) {
  const auto found = std::ranges::find(sizes, name, &NamedSizes::value_type::first);
  return found == sizes.end() ? nullptr : &found->second;
}

void bind_sizes(const Axis& claimed, NamedSizes& sizes) {
  for (const Factor& factor : claimed.factors) {
    if (factor.is_known() && find_size(sizes, factor.name) == nullptr) {
      sizes.emplace_back(factor.name, factor.size);
    }
  }
}

void check_sizes(const Text& text, const std::vector<Pattern>& patterns, const NamedSizes& sizes) {
  for (const auto& [name, size] : sizes) {
    const auto mentions = [&name = name](const Pattern& pattern) { return pattern.mentions(name); };
    if (name.empty() || std::ranges::none_of(patterns, mentions)) {
      throw RoleError(message(text.operation, ": a size is given for ", name, ", which '",
                              text.characters, "' does not have"));
    }
    if (!graph::provably_at_most(0, size)) {
      throw ShapeError(message(text.operation, ": the size ", name, "=", size, " is negative"));
    }
  }
}

std::vector<int> match_rank(const Text& text, const Pattern& pattern, const Tensor& x,
                            std::string_view subject) {
  const auto count = static_cast<int>(pattern.entries.size());
  if (pattern.ellipsis ? count > x.ndim() : count != x.ndim()) {
    const size_t position =
        count > x.ndim() ? pattern.entries[x.ndim()].position : pattern.position;
    text.fail<ShapeError>(position, subject, "the pattern has ", count, " axes, but shape ",
                          x.shape(), " has ", x.ndim(), note({x}));
  }
  std::vector<int> axes;
  for (int k = 0; k < count; ++k) {
    const bool is_after = pattern.ellipsis && std::cmp_greater_equal(k, *pattern.ellipsis);
    axes.push_back(is_after ? x.ndim() - count + k : k);
  }
  return axes;
}

std::optional<Axis> claim(const Text& text, const Pattern::Entry& entry, const Tensor& x, int axis,
                          const NamedSizes& sizes, std::string_view subject) {
  std::vector<std::optional<Size>> found;
  for (const Pattern::Word& word : entry.words) {
    const Size* given = find_size(sizes, word.name);
    if (given != nullptr && word.size && *given != *word.size) {
      text.fail<ShapeError>(word.position, subject, word.name, " is already ", *given);
    }
    found.push_back(given != nullptr ? *given : word.size);
  }
  const auto open = [&found] { return std::ranges::count(found, std::optional<Size>()); };
  for (size_t k = 0; k < found.size() && open() > 1; ++k) {
    if (!found[k]) found[k] = remembered_size(x, axis, entry.words[k].name);
  }
  const Size& size = x.shape()[axis];
  const std::optional<Size> product = product_of(found);
  if (open() > 1 || (open() == 1 && product == Size(0) && size == 0)) return std::nullopt;

  std::optional<Size> rest = product ? quotient(size, *product) : std::nullopt;
  if (product && !rest && graph::provably_equal(size, *product)) rest = 1;
  if (!rest || (open() == 0 && *rest != 1)) {
    text.fail<ShapeError>(entry.position, subject, "axis ", axis, " of shape ", x.shape(),
                          " has size ", size, ", which does not fit ", describe(entry, found),
                          note({x}));
  }
  Axis claimed;
  for (size_t k = 0; k < found.size(); ++k) {
    claimed.factors.push_back({.name = entry.words[k].name, .size = found[k].value_or(*rest)});
  }
  claimed.factors = rejoin(claimed.factors);
  return claimed;
}

void refuse_open_sizes(const Text& text, const Pattern::Entry& entry) {
  text.fail(entry.position, "the sizes in this pack are not known; give all but one by name");
}

void attach(const Text& text, const Pattern::Entry& entry, const std::string& place,
            const Axis& claimed, Axis& axis) {
  // The claim comes first so that it wins a tie, since only it can name factors of size 1.
  std::optional<Axis> both = unify(claimed, axis);
  if (!both) text.fail(entry.position, conflict(place, claimed, axis));
  const bool is_news = !same(both->factors, axis.factors) || !any_known(axis.factors);
  axis.factors = std::move(both->factors);
  if (is_news) axis.history.record("named");
}

}  // namespace quorem::roles
