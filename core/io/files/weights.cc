#include "core/io/files/weights.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>
#include <fnmatch.h>

#include <algorithm>

#include "codegen/ir/block_layout.h"
#include "core/io/files/parsers/header.h"
#include "core/ops/roles/pattern.h"
#include "quorem/creation.h"

namespace quorem::files {
namespace {

using roles::Pattern;

bool is_listed(const std::string& name, const std::vector<std::string>& globs) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  });
}

/// One declared weight, and what became of it.
struct Weight {
  std::string name;
  roles::Text text;
  Pattern pattern;
  std::string dtype;
  const FoundWeight* found = nullptr;
  /// Set once its shape is known to fit.
  std::optional<std::vector<roles::Axis>> axes;
};

Weight declare(const std::string& name, const std::string& declaration) {
  Weight weight{.name = name, .text = {message("the weight ", printable(name)), declaration}};
  roles::Scanner scanner(weight.text);
  weight.pattern = read_pattern(scanner);
  weight.dtype = read_dtype(weight.text, scanner).name;
  expect_end(scanner);
  return weight;
}

struct Fit {
  enum class Outcome { Fits, Misfit, Undecided };
  Outcome outcome = Outcome::Misfit;
  std::vector<roles::Axis> axes;
  /// The sizes that were given, and those that the shape binds.
  NamedSizes sizes;
  /// The pack that is undecided.
  const Pattern::Entry* open = nullptr;
};

Fit fit(const Weight& weight, const Shape& shape, const NamedSizes& sizes) try {
  const Tensor stand_in = zeros(shape, DType::UInt8, Device("cpu"));
  const std::vector<int> positions = match_rank(weight.text, weight.pattern, stand_in);
  Fit result{.outcome = Fit::Outcome::Fits, .axes = roles::axes_of(stand_in), .sizes = sizes};
  const auto settle = [&](const Pattern::Entry* entry) {
    const int axis = positions[entry - weight.pattern.entries.data()];
    const auto claimed = claim(weight.text, *entry, stand_in, axis, result.sizes);
    if (!claimed) return false;
    attach(weight.text, *entry, message("axis ", axis), *claimed, result.axes[axis]);
    roles::bind_sizes(*claimed, result.sizes);
    return true;
  };
  std::vector<const Pattern::Entry*> pending;
  pending.reserve(weight.pattern.entries.size());
  for (const Pattern::Entry& entry : weight.pattern.entries) pending.push_back(&entry);
  while (!pending.empty()) {
    if (std::erase_if(pending, settle) == 0) {
      return {.outcome = Fit::Outcome::Undecided, .open = pending.front()};
    }
  }
  return result;
} catch (const ShapeError&) {
  return {};
}

std::string describe(const Shape& shape) {
  const auto append = [](std::string* text, const Size& size) { *text += to_string(size); };
  return "[" + absl::StrJoin(shape, ", ", append) + "]";
}

class Checker {
 public:
  Checker(const WeightContract& contract, std::span<const FoundWeight> found)
      : contract_(contract), found_(found), sizes_(contract.sizes) {
    for (const auto& [role, size] : sizes_) {
      if (!size.is_constant() || size.offset() < 0) {
        throw ShapeError(message("expect: ", role, "=", size, " cannot be the size of a weight"));
      }
    }
    absl::flat_hash_map<std::string_view, const FoundWeight*> by_name;
    for (const FoundWeight& weight : found) by_name.emplace(weight.entry->name, &weight);
    for (const auto& [name, declaration] : contract.weights) {
      if (!declared_.insert(name).second) {
        throw RoleError(message("expect: the weight ", quote(name), " is declared twice"));
      }
      weights_.push_back(declare(name, declaration));
      if (by_name.contains(name)) weights_.back().found = by_name.at(name);
    }
  }

  std::vector<std::pair<std::string, roles::RolesPointer>> run() {
    const std::vector<Weight*> undecided = settle_shapes();
    std::vector<std::string> faults;
    for (const Weight& weight : weights_) {
      for (const std::string& fault : faults_of(weight, std::ranges::count(undecided, &weight) > 0))
        faults.push_back(message(printable(weight.name), ": ", fault));
    }
    for (const FoundWeight& weight : found_) {
      const auto& [name, dtype, shape, nbytes] = *weight.entry;
      if (declared_.contains(name) || is_listed(name, contract_.ignore)) continue;
      faults.push_back(
          message(printable(name), ": not expected, got ", printable(dtype), " ", describe(shape)));
    }
    if (!faults.empty()) {
      refuse("it does not hold the weights that the model declares (", faults.size(),
             faults.size() == 1 ? " fault" : " faults", "):\n  ", absl::StrJoin(faults, "\n  "));
    }
    // If no fault in the file explains it, a size that stays unbound is a mistake in the contract.
    for (const Weight* weight : undecided) {
      refuse_open_sizes(weight->text, *fit(*weight, weight->found->entry->shape, sizes_).open);
    }

    std::vector<std::pair<std::string, roles::RolesPointer>> named;
    for (Weight& weight : weights_) {
      if (!weight.axes) continue;
      named.emplace_back(weight.name, roles::make_roles(std::move(*weight.axes), true));
    }
    return named;
  }

 private:
  /// A pack may have to wait for a size that a later weight binds. Returns those that still do.
  std::vector<Weight*> settle_shapes() {
    std::vector<Weight*> pending;
    for (Weight& weight : weights_) {
      if (weight.found != nullptr) pending.push_back(&weight);
    }
    const auto settle = [this](Weight* weight) {
      Fit tried = fit(*weight, weight->found->entry->shape, sizes_);
      if (tried.outcome != Fit::Outcome::Fits) return tried.outcome == Fit::Outcome::Misfit;
      for (size_t k = sizes_.size(); k < tried.sizes.size(); ++k) {
        bound_by_[tried.sizes[k].first] = weight->name;
      }
      sizes_ = std::move(tried.sizes);
      weight->axes = std::move(tried.axes);
      return true;
    };
    while (std::erase_if(pending, settle) > 0) {
    }
    return pending;
  }

  std::vector<std::string> faults_of(const Weight& weight, bool is_undecided) const {
    if (weight.found == nullptr) {
      if (is_listed(weight.name, contract_.optional)) return {};
      return {message("missing, expected ", expected_shape(weight.pattern))};
    }
    const Checkpoint::Entry& entry = *weight.found->entry;
    std::vector<std::string> faults;
    if (!weight.axes && !is_undecided) {
      faults.push_back(message("expected ", expected_shape(weight.pattern), ", got ",
                               describe(entry.shape), hints(weight)));
    }
    if (!weight.found->dtype) {
      faults.push_back(undecodable(entry.dtype));
    } else if (!weight.dtype.empty() && !roles::admits(weight.dtype, *weight.found->dtype)) {
      faults.push_back(message("expected ", weight.dtype, ", got ", entry.dtype));
    }
    return faults;
  }

  /// `[vocab=32000, (h=8 d=64)]`.
  std::string expected_shape(const Pattern& pattern) const {
    const auto append = [this](std::string* text, const Pattern::Word& word) {
      const Size* size = word.size ? &*word.size : roles::find_size(sizes_, word.name);
      if (size == nullptr) {
        *text += word.name.empty() ? "_" : word.name;
      } else {
        *text += message(word.name, word.name.empty() ? "" : "=", *size);
      }
    };
    std::vector<std::string> axes;
    for (const Pattern::Entry& entry : pattern.entries) {
      const std::string words = absl::StrJoin(entry.words, " ", append);
      axes.push_back(entry.words.size() == 1 ? words : "(" + words + ")");
    }
    if (pattern.ellipsis)
      axes.insert(axes.begin() + static_cast<ptrdiff_t>(*pattern.ellipsis), "...");
    return "[" + absl::StrJoin(axes, ", ") + "]";
  }

  /// The likely causes of a misfit.
  std::string hints(const Weight& weight) const {
    const Shape& shape = weight.found->entry->shape;
    Shape swapped = shape;
    if (shape.size() >= 2) std::swap(swapped.back(), swapped[shape.size() - 2]);
    std::string text;
    for (const Shape& other : {swapped, Shape(shape.rbegin(), shape.rend())}) {
      if (fit(weight, other, sizes_).outcome == Fit::Outcome::Fits) text = " (transposed?)";
    }
    // The weight that bound a size may be the one at fault.
    for (const auto& [role, size] : sizes_) {
      if (weight.pattern.mentions(role) && bound_by_.contains(role)) {
        text += message("; ", role, " is from ", printable(bound_by_.at(role)));
      }
    }
    return text;
  }

  const WeightContract& contract_;
  std::span<const FoundWeight> found_;
  NamedSizes sizes_;
  std::vector<Weight> weights_;
  absl::flat_hash_set<std::string_view> declared_;
  /// The weight that gave a role its size, if the contract did not.
  absl::flat_hash_map<std::string, std::string> bound_by_;
};

}  // namespace

std::string undecodable(std::string_view type) {
  return message("is stored as ", printable(type), ", which Quorem cannot decode; use a file in ",
                 "floats or in ", codegen::list_formats("or"));
}

std::vector<std::pair<std::string, roles::RolesPointer>> check_weights(
    const WeightContract& contract, std::span<const FoundWeight> found) {
  return Checker(contract, found).run();
}

}  // namespace quorem::files
