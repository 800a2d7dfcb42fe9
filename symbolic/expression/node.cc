#include "symbolic/expression/node.h"

#include <algorithm>
#include <memory>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "symbolic/process/locks.h"

namespace quorem::symbolic {
namespace {

// Abseil's hashes differ from run to run, and these must not.
size_t mix(size_t seed, uint64_t value) {
  const auto product =
      static_cast<unsigned __int128>(seed ^ value ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;
  return (static_cast<size_t>(product) ^ static_cast<size_t>(product >> 64)) + seed * 31;
}

/// The key for hash-consing: a node's contents, before the node exists.
struct Key {
  size_t hash = 0;
  Kind kind = Kind::Sum;
  std::span<const Addend> addends;
  const Index* first = nullptr;
  const Index* second = nullptr;
  const Index* third = nullptr;
  std::string_view name;

  bool describes(const IndexNode& node) const {
    if (hash != node.hash || kind != node.kind) return false;
    if (kind != Kind::Sum) {
      return *first == node.operands[0] && *second == node.operands[1] &&
             *third == node.operands[2] && name == node.name;
    }
    return std::ranges::equal(addends, node.terms, [](const Addend& addend, const Term& term) {
      return addend.coefficient == term.coefficient && addend.atom == IndexNode::of(term.atom);
    });
  }
};

struct NodeHash {
  using is_transparent = void;
  size_t operator()(const IndexNode* node) const { return node->hash; }
  size_t operator()(const Key& key) const { return key.hash; }
};

struct NodeEqual {
  using is_transparent = void;
  bool operator()(const IndexNode* left, const IndexNode* right) const { return left == right; }
  bool operator()(const IndexNode* node, const Key& key) const { return key.describes(*node); }
};

using Table = absl::flat_hash_set<const IndexNode*, NodeHash, NodeEqual>;

/// The hash-consing table, which needs Lock::Indices. It is never destroyed, since a static Index
/// may outlive it.
Table& table() {
  static auto& nodes = *new Table;
  return nodes;
}

/// Takes a reference, unless the count has reached zero and the node is about to be destroyed.
bool retain(const IndexNode* node) {
  size_t count = node->references.load(std::memory_order_relaxed);
  while (count != 0) {
    if (node->references.compare_exchange_weak(count, count + 1)) return true;
  }
  return false;
}

void describe_sum(IndexNode& node, const Key& key) {
  node.affine = true;
  node.size = 0;
  int64_t total = 0;
  node.terms.reserve(key.addends.size());
  for (const auto& [coefficient, atom] : key.addends) {
    node.terms.push_back({coefficient, atom->share()});
    node.affine = node.affine && atom->affine;
    node.kinds |= atom->kinds;
    node.depth = std::max(node.depth, atom->depth);
    node.support |= atom->support;
    node.size = add_upper(node.size, 1, atom->size);
    node.range = add_ranges(node.range, coefficient, atom->range);
    total = add_upper(total, magnitude(coefficient), magnitude(atom->range));
    node.reach = std::max({node.reach, atom->reach, total});
  }
}

constexpr int kDetailBits = 45;

/// Shorter names come first, so that `i2` precedes `i10`.
uint64_t name_rank(std::string_view name) {
  constexpr size_t kLongest = 31;
  if (name.size() >= kLongest) return uint64_t{kLongest} << 40;
  uint64_t rank = name.size();
  for (size_t k = 0; k < 5; ++k) {
    rank = rank << 8 | (k < name.size() ? static_cast<unsigned char>(name[k]) : 0U);
  }
  return rank;
}

int depth_of(const Index& index) { return index.is_constant() ? 0 : IndexNode::of(index)->depth; }

void describe_atom(IndexNode& node, const Key& key) {
  const Index& first = *key.first;
  const Index& second = *key.second;
  const Index& third = *key.third;
  node.depth = 1 + std::max({depth_of(first), depth_of(second), depth_of(third)});
  if (node.depth > Index::kMaxDepth) {
    throw std::overflow_error(
        absl::StrCat("an index expression is nested more than ", Index::kMaxDepth, " deep"));
  }
  node.operands = {first, second, third};
  node.kinds = kinds_of(key.kind);
  node.support = support(first) | support(second) | support(third);
  if (key.kind == Kind::Variable) {
    node.name = key.name;
    node.rank = name_rank(key.name);
    size_t bit = 0;  // Numbered names get neighbouring bits, and so never collide.
    for (const char letter : key.name) bit = bit * 11 + static_cast<unsigned char>(letter);
    node.support |= uint64_t{1} << bit % 64;
    // Any range is true of a variable that has no values.
    const int64_t lower = plain_range(first).lower;
    node.range = {lower, std::max(lower, plain_range(second).upper)};
    node.affine = node.depth == 1 && node.range.lower < node.range.upper;
  } else {
    node.rank = std::min<uint64_t>(constant_divisor(&node), (uint64_t{1} << kDetailBits) - 1);
    for (const Index& operand : node.operands) {
      if (operand.is_constant()) continue;
      node.size = add_upper(node.size, 1, IndexNode::of(operand)->size);
      node.kinds |= IndexNode::of(operand)->kinds;
    }
    node.range = operation_range(key.kind, plain_range(first), plain_range(second));
    node.reach = std::max({plain_reach(first), plain_reach(second), plain_reach(third)});
  }
  node.reach = std::max(node.reach, magnitude(node.range));
}

Index intern(const Key& key, int64_t offset) {
  const auto lock = process::lock(process::Lock::Indices);
  if (const auto found = table().find(key); found != table().end()) {
    if (retain(*found)) return (*found)->adopt(offset);
    table().erase(found);
  }
  // The caller holds every operand, so a throw from here on frees no node under the lock.
  auto node = std::make_unique<IndexNode>();
  node->kind = key.kind;
  node->hash = key.hash;
  key.kind == Kind::Sum ? describe_sum(*node, key) : describe_atom(*node, key);
  node->rank |= (static_cast<uint64_t>(node->depth) << 4 | static_cast<uint64_t>(key.kind))
                << kDetailBits;
  table().insert(node.get());
  if (key.kind != Kind::Sum) node->terms.push_back({1, node->adopt(0)});
  return node.release()->adopt(offset);
}

int64_t multiply_ends(int64_t left, int64_t right) {
  return saturate(static_cast<__int128>(left) * right);
}

int64_t quotient_upper(int64_t numerator, Interval divisor) {
  if (numerator == kUnbounded) return kUnbounded;
  return floor_quotient(numerator,
                        std::max<int64_t>(numerator < 0 ? divisor.upper : divisor.lower, 1));
}

int64_t quotient_lower(int64_t numerator, Interval divisor) {
  if (numerator == -kUnbounded) return -kUnbounded;
  if (numerator >= 0 && divisor.upper == kUnbounded) return 0;
  return floor_quotient(numerator,
                        std::max<int64_t>(numerator < 0 ? divisor.lower : divisor.upper, 1));
}

Interval quotient_range(Interval numerator, Interval divisor) {
  return {quotient_lower(numerator.lower, divisor), quotient_upper(numerator.upper, divisor)};
}

Interval hull(Interval left, Interval right) {
  return {std::min(left.lower, right.lower), std::max(left.upper, right.upper)};
}

Interval signed_quotient_range(Interval numerator, Interval divisor) {
  if (divisor.lower > 0) return quotient_range(numerator, divisor);
  if (divisor.upper < 0) return quotient_range(negated(numerator), negated(divisor));
  // Zero counts as 1 too. If bounds knew the quotient there, they would drop a test that guards it.
  Interval range = hull(point(0), numerator);
  if (divisor.lower < 0) range = hull(range, quotient_range(negated(numerator), negated(divisor)));
  return range;
}

}  // namespace

namespace detail {

Index IndexNode::sum(std::span<const Addend> addends, int64_t offset) {
  if (addends.empty()) return offset;
  if (addends.size() == 1 && addends[0].coefficient == 1) return addends[0].atom->share(offset);
  Key key{.addends = addends};
  for (const auto& [coefficient, atom] : addends) {
    // INT64_MIN is refused, so that every coefficient can be negated.
    if (coefficient < -kUnbounded) throw_overflow();
    key.hash = mix(key.hash + atom->hash, coefficient);
  }
  return intern(key, offset);
}

Index IndexNode::atom(Kind kind, const Index& first, const Index& second, const Index& third,
                      std::string_view name) {
  Key key{.kind = kind, .first = &first, .second = &second, .third = &third, .name = name};
  key.hash = mix(mix(static_cast<size_t>(kind), first.hash()), second.hash());
  if (kind == Kind::Select) key.hash = mix(key.hash, third.hash());
  for (const char letter : name) key.hash = mix(key.hash, static_cast<unsigned char>(letter));
  return intern(key, 0);
}

void destroy(const Counted* counted) noexcept {
  const auto* node = static_cast<const IndexNode*>(counted);
  {
    const auto lock = process::lock(process::Lock::Indices);
    table().erase(node);
  }
  const std::unique_ptr<IndexNode> owner(const_cast<IndexNode*>(node));
  if (node->kind != Kind::Sum) IndexNode::release(owner->terms[0].atom);
}

}  // namespace detail

std::strong_ordering compare_structure(const IndexNode* left, const IndexNode* right) {
  if (left == right) return std::strong_ordering::equal;
  if (left == nullptr || right == nullptr) return (left != nullptr) <=> (right != nullptr);
  if (const auto order = left->rank <=> right->rank; order != 0) return order;
  if (left->kind == Kind::Sum) {
    return std::lexicographical_compare_three_way(
        left->terms.begin(), left->terms.end(), right->terms.begin(), right->terms.end(),
        [](const Term& a, const Term& b) {
          const auto order = Index::compare(a.atom, b.atom);
          return order != 0 ? order : a.coefficient <=> b.coefficient;
        });
  }
  if (const auto order = left->name <=> right->name; order != 0) return order;
  return std::lexicographical_compare_three_way(left->operands.begin(), left->operands.end(),
                                                right->operands.begin(), right->operands.end(),
                                                &Index::compare);
}

Interval operation_range(Kind kind, Interval first, Interval second) {
  switch (kind) {
    case Kind::Quotient:
      return quotient_range(first, second);
    case Kind::SignedQuotient:
      return signed_quotient_range(first, second);
    case Kind::Select:
      return hull(first, second);
    case Kind::Minimum:
      return {std::min(first.lower, second.lower), std::min(first.upper, second.upper)};
    case Kind::Maximum:
      return {std::max(first.lower, second.lower), std::max(first.upper, second.upper)};
    default: {
      const auto [lower, upper] = std::minmax(
          {multiply_ends(first.lower, second.lower), multiply_ends(first.lower, second.upper),
           multiply_ends(first.upper, second.lower), multiply_ends(first.upper, second.upper)});
      return {lower, upper};
    }
  }
}

size_t interned_count() {
  const auto lock = process::lock(process::Lock::Indices);
  return table().size();
}

size_t Index::hash() const { return mix(is_constant() ? 0 : IndexNode::of(*this)->hash, offset_); }

}  // namespace quorem::symbolic
