#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"

namespace quorem::symbolic {

/// A set in order of insertion. A short one is searched as a list, which is quicker than making a
/// hash table.
template <typename Item>
class OrderedSet {
 public:
  OrderedSet() { items_.reserve(kFew); }

  bool contains(const Item& item) const {
    return table_.empty() ? std::ranges::find(items_, item) != items_.end() : table_.contains(item);
  }

  /// `item` is not in the set yet.
  void add(const Item& item) {
    if (items_.size() == kFew) {
      table_.reserve(4 * kFew);
      table_.insert(items_.begin(), items_.end());
    }
    if (items_.size() >= kFew) table_.insert(item);
    items_.push_back(item);
  }

  std::vector<Item> take() && { return std::move(items_); }

 private:
  static constexpr size_t kFew = 32;

  std::vector<Item> items_;
  absl::flat_hash_set<Item> table_;
};

}  // namespace quorem::symbolic
