#include "core/tensor/roles/roles.h"

#include <algorithm>
#include <utility>

#include "core/ir/message.h"
#include "core/tensor/roles/origin.h"
#include "symbolic/expression/polynomial.h"

namespace quorem::roles {
namespace {

/// A cut of cuts deeper than this cannot be undone, so that a loop of reshapes keeps nothing alive.
constexpr int kDeepestCut = 4;
constexpr std::string_view kCutOpening = "cut(";

Factors without_units(Factors factors) {
  std::erase_if(factors, [](const Factor& factor) { return factor.size == 1; });
  return factors;
}

bool same_role(const Factor& first, const Factor& second) {
  if (first.name != second.name || first.whole != second.whole) return false;
  if (first.parts == second.parts) return true;
  return first.parts && second.parts && same(*first.parts, *second.parts);
}

bool same_digit(const Factor& first, const Factor& second) {
  return first.size == second.size && first.stride == second.stride && same_role(first, second);
}

void append(Factors& factors, Factor factor) {
  if (!factors.empty()) {
    const Factor& last = factors.back();
    const bool continues =
        factor.is_known() ? same_role(last, factor) && last.instance == factor.instance &&
                                last.is_fragment() && last.stride == factor.stride * factor.size
                          : !last.is_known();
    if (continues) {
      factor.size = last.size * factor.size;
      if (!factor.is_known()) factor.whole = factor.size;
      factors.pop_back();
    }
  }
  if (factor.parts == nullptr || factor.is_fragment()) return factors.push_back(std::move(factor));
  for (const Factor& part : *factor.parts) append(factors, part);
}

int depth_of_cuts(const Factors& factors) {
  int depth = 0;
  for (const Factor& factor : factors) {
    if (factor.parts != nullptr) depth = std::max(depth, 1 + depth_of_cuts(*factor.parts));
  }
  return depth;
}

/// Each role that went into any of them, once and in order.
std::vector<std::string> roles_in(const Factors& factors) {
  std::vector<std::string> names;
  for (const Factor& factor : factors) {
    std::string_view rest = factor.name;
    if (factor.is_cut())
      rest = rest.substr(kCutOpening.size(), rest.size() - kCutOpening.size() - 1);
    while (!rest.empty()) {
      const std::string name(rest.substr(0, rest.find(' ')));
      if (std::ranges::count(names, name) == 0) names.push_back(name);
      rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    }
  }
  return names;
}

/// `cut(a b)`.
std::string name_of_cut(const Factors& factors) {
  std::string names;
  for (const std::string& name : roles_in(factors)) names += (names.empty() ? "" : " ") + name;
  return message(kCutOpening, names, ")");
}

/// Whether the roles of one are among those of the other, in the same order.
bool have_one_order(const Factors& first, const Factors& second) {
  std::vector<std::string> fewer = roles_in(first);
  std::vector<std::string> more = roles_in(second);
  if (fewer.size() > more.size()) std::swap(fewer, more);
  std::erase_if(more,
                [&](const std::string& name) { return std::ranges::count(fewer, name) == 0; });
  // The fragments of a cut may have been permuted, and its roles with them.
  const auto is_piece = [](const Factor& factor) {
    return factor.is_cut() && factor.is_fragment();
  };
  const bool has_pieces =
      std::ranges::any_of(first, is_piece) || std::ranges::any_of(second, is_piece);
  return has_pieces ? fewer.size() == more.size() : fewer == more;
}

/// Whether it is not known where the roles of `factors` lie, beside those of `other`.
bool is_vague(const Factors& factors, const Factors& other) {
  if (const Origin* origin = origin_of(factors); origin != nullptr && origin->is_misaligned) {
    return false;
  }
  // The fragments of one cut can still be compared with each other.
  return std::ranges::any_of(factors, [&](const Factor& factor) {
    const auto is_sibling = [&](const Factor& x) {
      return x.is_fragment() && same_role(factor, x);
    };
    return is_scrambled({factor}) &&
           !(factor.is_fragment() && std::ranges::any_of(other, is_sibling));
  });
}

/// Whether two factors may be the same digit of a role to which a slice has given two sizes. A
/// slice with a step keeps the slow digits, and one without keeps the fast ones.
bool is_resampled(const Factor& first, const Factor& second) {
  if (first.name != second.name || first.whole == second.whole || first.is_cut()) return false;
  return !first.is_fragment() || !second.is_fragment() || first.stride == second.stride ||
         first.whole * second.stride == second.whole * first.stride;
}

/// Unifies factors digit by digit, splitting the larger of each pair. Nothing if they disagree.
std::optional<Factors> overlay(const Factors& left, const Factors& right) {
  Factors first = left;
  Factors second = right;
  Factors digits;
  bool has_two_sizes = false;
  // The digits of one instance of a role must meet those of one instance.
  std::vector<std::pair<Factor, int>> met;
  std::vector<std::string> split_roles;
  for (const Factors* factors : {&first, &second}) {
    for (const Factor& factor : *factors) {
      if (factor.is_fragment()) split_roles.push_back(factor.name);
    }
  }
  for (size_t i = 0, j = 0; i < first.size() && j < second.size();) {
    const bool first_ends = quotient(second[j].size, first[i].size).has_value();
    const bool second_ends = quotient(first[i].size, second[j].size).has_value();
    if (!first_ends && !second_ends) return std::nullopt;
    const Size size = first_ends ? first[i].size : second[j].size;
    const Factor one = first_ends ? first[i++] : split_off(first[i], size);
    const Factor other = second_ends ? second[j++] : split_off(second[j], size);
    digits.push_back(one.is_known() ? one : other);
    if (one.is_known() && other.is_known() && !same_digit(one, other)) {
      has_two_sizes = std::ranges::count(split_roles, one.name) > 0 && is_resampled(one, other);
      if (!has_two_sizes) return std::nullopt;
      continue;
    }
    for (const auto& [earlier, partner] : met) {
      if (earlier.name != other.name) continue;
      const bool continues = partner == other.instance;
      if (one.is_known() && continues != (earlier.instance == one.instance)) return std::nullopt;
      if (continues) digits.back().instance = earlier.instance;
    }
    if (one.is_known() && other.is_known() && one.is_fragment())
      met.emplace_back(one, other.instance);
  }
  if (!has_two_sizes) return rejoin(digits);
  // The digits of one size would not rejoin with those of the other.
  return std::ranges::all_of(left, &Factor::is_known) ? left : right;
}

/// `factors`, with each `(d:4 _:2)` as the `d:8` that `other` has. That is what the strided slices
/// of a role make when they are interleaved again, and it runs through the role in order.
Factors interleaved(const Factors& factors, const Factors& other) {
  Factors result;
  for (const Factor& factor : factors) {
    const auto is_whole_of_both = [&](const Factor& role) {
      const Factor& last = result.back();
      return role.is_known() && !role.is_cut() && !role.is_fragment() && !last.is_fragment() &&
             role.name == last.name && role.size == last.size * factor.size;
    };
    const auto role = factor.is_known() || result.empty()
                          ? other.end()
                          : std::ranges::find_if(other, is_whole_of_both);
    if (role == other.end()) {
      result.push_back(factor);
    } else {
      result.back() = *role;
    }
  }
  return result;
}

std::string bracketed(const Size& size) {
  const bool is_word = size.is_constant() || size.kind() == Size::Kind::Variable;
  return is_word ? message(size) : message("(", size, ")");
}

std::string to_string(const Factor& factor, bool with_size) {
  std::string text = factor.is_known() ? factor.name : "_";
  if (factor.stride != 1) text += "//" + bracketed(factor.stride);
  if (factor.stride * factor.size != factor.whole) text += "%" + bracketed(factor.size);
  return with_size ? text + ":" + bracketed(factor.size) : text;
}

}  // namespace

void History::record(const char* verb) {
  const graph::SourceLine* line = graph::current_line();
  if (line == nullptr) return;
  if (line != events_.front().line) std::shift_right(events_.begin(), events_.end(), 1);
  events_.front() = {verb, line};
}

std::string History::text() const {
  std::string text;
  for (const auto& [verb, line] : events_) {
    if (line == nullptr) break;
    text += message(text.empty() ? "" : ", ", verb, " at ",
                    line->file.substr(line->file.rfind('/') + 1), ":", line->line);
  }
  return text;
}

std::optional<Size> quotient(const Size& dividend, const Size& divisor) {
  if (divisor == 0) return std::nullopt;
  if (dividend == divisor) return 1;
  if (!dividend.is_constant() || !divisor.is_constant()) {
    return symbolic::divide_exactly(dividend, divisor);
  }
  if (dividend.offset() % divisor.offset() != 0) return std::nullopt;
  return dividend.offset() / divisor.offset();
}

Size size_of(std::span<const Factor> factors) {
  Size size = 1;
  for (const Factor& factor : factors) size = size * factor.size;
  return size;
}

bool any_known(const Factors& factors) { return std::ranges::any_of(factors, &Factor::is_known); }

bool same(const Factors& first, const Factors& second) {
  return std::ranges::equal(first, second, same_digit) ||
         std::ranges::equal(rejoin(without_units(first)), rejoin(without_units(second)),
                            same_digit);
}

Factor split_off(Factor& factor, const Size& size) {
  Factor slowest = factor;
  slowest.size = size;
  factor.size = quotient(factor.size, size).value();
  if (factor.is_known()) {
    slowest.stride = factor.stride * factor.size;
  } else {
    slowest.whole = slowest.size;
    factor.whole = factor.size;
  }
  return slowest;
}

Factors rejoin(const Factors& factors) {
  Factors joined;
  joined.reserve(factors.size());
  for (const Factor& factor : factors) append(joined, factor);
  return joined;
}

Factor fuse(Factors factors) {
  Factor cut = scramble(factors, size_of(factors));
  if (cut.is_known() && depth_of_cuts(factors) < kDeepestCut) {
    cut.parts = std::make_shared<const Factors>(std::move(factors));
  }
  return cut;
}

Factor scramble(const Factors& factors, const Size& size) {
  return {.name = any_known(factors) ? name_of_cut(factors) : "", .size = size};
}

bool is_scrambled(const Factors& factors) {
  return std::ranges::any_of(factors, [](const Factor& factor) {
    return factor.parts != nullptr ? is_scrambled(*factor.parts) : factor.is_cut();
  });
}

Axis unknown_axis(const Size& size) { return {.factors = {Factor{.size = size}}}; }

std::vector<Axis> axes_of(const Tensor& x) {
  if (x.roles() != nullptr) return x.roles()->axes;
  std::vector<Axis> axes;
  for (const Size& size : x.shape()) axes.push_back(unknown_axis(size));
  return axes;
}

RolesPointer make_roles(std::vector<Axis> axes, bool declared) {
  if (std::ranges::none_of(axes, any_known, &Axis::factors)) return nullptr;
  return std::make_shared<const Roles>(std::move(axes), declared);
}

Tensor with_roles(const Tensor& x, std::vector<Axis> axes, bool declared) {
  return Tensor(x.node(), make_roles(std::move(axes), declared));
}

Tensor forget(const Tensor& x, int axis) {
  if (x.roles() == nullptr) return x;
  std::vector<Axis> axes = x.roles()->axes;
  axes[axis] = unknown_axis(x.shape()[axis]);
  return with_roles(x, std::move(axes));
}

bool same(const RolesPointer& first, const RolesPointer& second) {
  if (first == second) return true;
  return first && second &&
         std::ranges::equal(first->axes, second->axes, [](const Axis& one, const Axis& other) {
           return std::ranges::equal(one.factors, other.factors, same_digit);
         });
}

std::optional<Axis> unify(const Axis& first, const Axis& second) {
  if (!any_known(second.factors)) return first;
  if (!any_known(first.factors)) return second;
  if (same(first.factors, second.factors)) {
    // Slices from two places, as in a difference of neighbours, leave the result with neither.
    const Origin* one = origin_of(first.factors);
    const Origin* other = origin_of(second.factors);
    const bool differ = one != nullptr && other != nullptr && one->offset != other->offset;
    return differ ? Axis{without_origins(first.factors), first.history} : first;
  }
  const Factors one = rejoin(without_units(first.factors));
  const Factors other = rejoin(without_units(second.factors));
  if (!any_known(other)) return first;
  if (!any_known(one)) return second;
  if (size_of(one) == 0) {
    // There are no digits to compare.
    const bool match = std::ranges::equal(one, other, {}, &Factor::name, &Factor::name);
    return match ? std::optional(first) : std::nullopt;
  }
  std::optional<Factors> both = overlay(one, other);
  if (!both) both = overlay(interleaved(one, other), interleaved(other, one));
  if (!both) {
    // Only what is known to be wrong is refused, so a vague axis yields as an unknown one does.
    if (!have_one_order(one, other)) return std::nullopt;
    if (is_vague(second.factors, first.factors)) return first;
    return is_vague(first.factors, second.factors) ? std::optional(second) : std::nullopt;
  }
  if (same(*both, one)) return first;
  if (same(*both, other)) return second;
  // (h _) and (_ h) do not overlap, and yet they put one role in two places.
  for (const Factor& factor : *both) {
    const auto count = [&](const Factors& in) {
      return std::ranges::count(in, factor.name, &Factor::name);
    };
    if (factor.is_known() && count(*both) > std::max(count(one), count(other))) return std::nullopt;
  }
  return Axis{*both, first.history};
}

std::string conflict(std::string_view place, const Axis& expected, const Axis& got) {
  std::string text = message(place, ": expected ", to_string(expected.factors, true), ", got ",
                             to_string(got.factors, true));
  if (const std::string history = got.history.text(); !history.empty()) text += ", " + history;
  if (const std::string history = expected.history.text(); !history.empty()) {
    text += " (the expected roles were " + history + ")";
  }
  return text + "; reorder the roles with rearrange, or override them with rename";
}

std::string to_string(const Factors& factors, bool with_sizes) {
  std::string text;
  for (const Factor& factor : factors)
    text += (text.empty() ? "" : " ") + to_string(factor, with_sizes);
  return factors.size() == 1 ? text : "(" + text + ")";
}

std::string to_string(const Roles& roles) {
  std::string text;
  for (const Axis& axis : roles.axes)
    text += (text.empty() ? "" : " ") + to_string(axis.factors, true);
  return text;
}

std::string note(const std::vector<Tensor>& tensors) {
  if (std::ranges::none_of(tensors, [](const Tensor& x) { return x.roles() != nullptr; }))
    return "";
  std::string text;
  for (const Tensor& x : tensors) {
    text +=
        message(text.empty() ? "; the roles are [" : " and [", to_string(Roles{axes_of(x)}), "]");
  }
  return text;
}

}  // namespace quorem::roles
