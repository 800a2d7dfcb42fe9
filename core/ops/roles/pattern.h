#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/ops/roles/scanner.h"
#include "core/tensor/roles/roles.h"

namespace quorem::roles {

/// `b ... (h:8 d)`, as it was written.
struct Pattern {
  struct Word {
    /// Empty for `_` and for a bare number.
    std::string name;
    std::optional<Size> size;
    size_t position = 0;
  };
  /// One axis.
  struct Entry {
    std::vector<Word> words;
    size_t position = 0;
  };

  std::vector<Entry> entries;
  /// How many entries come before the `...`, if there is one.
  std::optional<size_t> ellipsis;
  size_t position = 0;

  bool mentions(std::string_view name) const;
};

/// Stops at the first token that is no part of a pattern.
Pattern read_pattern(Scanner& scanner);
/// Throws if anything but spacing is left.
void expect_end(Scanner& scanner);
/// The name after `:`, of a dtype or of the kind `float` or `int`. Empty if no colon is next.
Pattern::Word read_dtype(const Text& text, Scanner& scanner);
bool admits(std::string_view name, DType dtype);

const Size* find_size(const NamedSizes& sizes, std::string_view name);
/// Adds the sizes of the claim's roles that are not there yet.
void bind_sizes(const Axis& claimed, NamedSizes& sizes);
/// Refuses a size that may be negative, or that is for a name which no pattern has.
void check_sizes(const Text& text, const std::vector<Pattern>& patterns, const NamedSizes& sizes);

/// The axis of `x` for each entry. Errors begin with `subject`, which is empty or ends in a space.
std::vector<int> match_rank(const Text& text, const Pattern& pattern, const Tensor& x,
                            std::string_view subject = "");

/// What an entry claims of an axis of `x`. Sizes come from the text and `sizes`, then from the
/// roles that the axis has, and the last from the axis's own. Nothing if that leaves one open.
std::optional<Axis> claim(const Text& text, const Pattern::Entry& entry, const Tensor& x, int axis,
                          const NamedSizes& sizes, std::string_view subject = "");
/// The error for an entry that `claim` left open.
[[noreturn]] void refuse_open_sizes(const Text& text, const Pattern::Entry& entry);

/// Adds a claim to what is known of an axis. Throws RoleError if they disagree.
void attach(const Text& text, const Pattern::Entry& entry, const std::string& place,
            const Axis& claimed, Axis& axis);

/// A view in which each of some roles is an axis, for a reduction over them.
class Reduction {
 public:
  Reduction(std::string_view operation, const Tensor& x, const Axes& axes);

  const Tensor& operand() const { return operand_; }
  const std::vector<int>& axes() const { return axes_; }
  /// Packs what is left of each axis again, given the operand reduced with its axes kept.
  Tensor finish(const Tensor& reduced, bool keepdims) const;

 private:
  Tensor operand_;
  std::vector<int> axes_;
  /// With no factors, for an axis of which nothing is left.
  std::vector<Axis> remaining_;
};

}  // namespace quorem::roles
