#include "quorem/contract.h"

#include <algorithm>
#include <string>

#include "core/ir/sizes.h"
#include "core/ops/roles/pattern.h"

namespace quorem {
namespace {

using roles::Axis;
using roles::Pattern;
using roles::Scanner;
using roles::Text;

/// The arguments or the results.
struct Side {
  std::string noun;
  std::vector<Pattern> patterns;
  /// For each tensor, the name of a dtype or of a kind, or nothing.
  std::vector<Pattern::Word> dtypes;
  size_t position = 0;
};

Side read_side(const Text& text, Scanner& scanner, std::string noun) {
  Side side{.noun = std::move(noun), .position = scanner.here()};
  do {
    side.patterns.push_back(read_pattern(scanner));
    side.dtypes.push_back(read_dtype(text, scanner));
  } while (scanner.take(","));
  return side;
}

/// One axis of one tensor, and the entry that describes it.
struct Obligation {
  size_t tensor = 0;
  int axis = 0;
  const Pattern::Entry* entry = nullptr;
};

/// `...` has one shape throughout a call. Its sizes are kept under that name, after its rank.
void bind_skipped(const Text& text, const Pattern& pattern, const Tensor& x,
                  const std::string& subject, NamedSizes& sizes) {
  const auto start = x.shape().begin() + static_cast<ptrdiff_t>(*pattern.ellipsis);
  const Shape skipped(start, start + x.ndim() - std::ssize(pattern.entries));
  const Size* rank = roles::find_size(sizes, "...");
  if (rank == nullptr) {
    sizes.emplace_back("...", std::ssize(skipped));
    for (size_t k = 0; k < skipped.size(); ++k) sizes.emplace_back(message("...", k), skipped[k]);
    return;
  }
  Shape bound(rank->offset());
  for (size_t k = 0; k < bound.size(); ++k) bound[k] = *roles::find_size(sizes, message("...", k));
  if (!graph::provably_equal(bound, skipped)) {
    text.fail<ShapeError>(pattern.position, subject, "'...' is ", skipped, " here, but ", bound,
                          " before");
  }
}

void check(const Text& text, const Side& side, std::vector<Tensor>& tensors, NamedSizes& sizes) {
  const Pattern& first = side.patterns.front();
  const bool is_blank = side.patterns.size() == 1 && first.entries.empty() && !first.ellipsis &&
                        side.dtypes.front().name.empty();
  if (is_blank && tensors.empty()) return;
  if (tensors.size() != side.patterns.size()) {
    text.fail<ShapeError>(side.position, "expected ", side.patterns.size(),
                          side.patterns.size() == 1 ? " tensor among the " : " tensors as ",
                          side.noun, "s, got ", tensors.size());
  }
  const auto subject = [&](size_t k) { return message(side.noun, " ", k, ": "); };
  std::vector<Obligation> pending;
  std::vector<std::vector<Axis>> axes;
  for (size_t k = 0; k < tensors.size(); ++k) {
    const Pattern::Word& dtype = side.dtypes[k];
    if (!dtype.name.empty() && !roles::admits(dtype.name, tensors[k].dtype())) {
      text.fail<DTypeError>(dtype.position, subject(k), "expected ", dtype.name, ", got ",
                            tensors[k].dtype());
    }
    const std::vector<int> positions = match_rank(text, side.patterns[k], tensors[k], subject(k));
    if (side.patterns[k].ellipsis)
      bind_skipped(text, side.patterns[k], tensors[k], subject(k), sizes);
    for (size_t j = 0; j < positions.size(); ++j) {
      pending.push_back({k, positions[j], &side.patterns[k].entries[j]});
    }
    axes.push_back(roles::axes_of(tensors[k]));
  }

  const auto settle = [&](const Obligation& obligation) {
    const auto& [k, axis, entry] = obligation;
    const std::optional<Axis> claimed = claim(text, *entry, tensors[k], axis, sizes, subject(k));
    if (!claimed) return false;
    attach(text, *entry, message(subject(k), "axis ", axis), *claimed, axes[k][axis]);
    roles::bind_sizes(*claimed, sizes);
    return true;
  };
  // A pack may have to wait for a size that a later tensor binds.
  while (!pending.empty()) {
    if (std::erase_if(pending, settle) == 0) refuse_open_sizes(text, *pending.front().entry);
  }
  for (size_t k = 0; k < tensors.size(); ++k) {
    roles::RolesPointer stated = roles::make_roles(std::move(axes[k]), true);
    if (!same(stated, tensors[k].roles()))
      tensors[k] = Tensor(tensors[k].node(), std::move(stated));
  }
}

}  // namespace

struct Contract::Terms {
  Text text;
  NamedSizes sizes;
  Side arguments;
  Side results;
};

Contract::Contract(std::string_view text, NamedSizes sizes, std::string_view name) {
  Terms terms{{name.empty() ? "contract" : message("contract of ", name), std::string(text)},
              std::move(sizes)};
  Scanner scanner(terms.text);
  terms.arguments = read_side(terms.text, scanner, "argument");
  scanner.expect("->");
  terms.results = read_side(terms.text, scanner, "result");
  expect_end(scanner);
  std::vector<Pattern> all = terms.arguments.patterns;
  all.insert(all.end(), terms.results.patterns.begin(), terms.results.patterns.end());
  check_sizes(terms.text, all, terms.sizes);
  terms_ = std::make_shared<const Terms>(std::move(terms));
}

NamedSizes Contract::check_arguments(std::vector<Tensor>& arguments) const {
  NamedSizes sizes = terms_->sizes;
  check(terms_->text, terms_->arguments, arguments, sizes);
  return sizes;
}

void Contract::check_results(std::vector<Tensor>& results, NamedSizes sizes) const {
  check(terms_->text, terms_->results, results, sizes);
}

}  // namespace quorem
