#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "codegen/emit/native/function.h"

namespace quorem::codegen::native {

/// Builds the machine IR from top to bottom. As each node is added it does global value numbering,
/// and loop-invariant code motion: a node goes before every loop that it does not depend on.
class FunctionBuilder {
 public:
  explicit FunctionBuilder(size_t memories);
  FunctionBuilder(const FunctionBuilder&) = delete;
  FunctionBuilder& operator=(const FunctionBuilder&) = delete;
  ~FunctionBuilder() = default;

  /// The reference lasts until the next node is added.
  const Node& operator[](Id id) const { return function_.nodes[id]; }
  /// How many loops and branches enclose the definition of `id`.
  int depth(Id id) const { return homes_[id].depth; }
  /// The depth of the innermost open loop's body, or 0.
  int loop_depth() const;

  Id add(Node node);
  Id integer(int64_t value);
  Id vector(const Bytes& bytes, int width);
  std::optional<int64_t> known_integer(Id id) const;
  std::optional<Bytes> known_vector(Id id) const;
  /// Whether `id` is a plain load in the current block, of memory that has not changed since.
  bool can_load_again(Id id) const;

  /// `stored` says which memories the loop may change.
  void open_loop(std::vector<bool> stored);
  /// A new phi node of the innermost open loop. Its yield is given when the loop closes.
  Id carry(Id initial, Bank bank, int width);
  /// Returns the results, one for each carried value.
  std::vector<Id> close_loop(std::vector<Id> yields, const Test& repeats);

  void open_branch(std::vector<Test> tests);
  void otherwise(std::vector<Id> yields);
  /// Each result has the bank and the width of its model.
  std::vector<Id> close_branch(std::vector<Id> yields, std::span<const Node> models);

  Function finish() &&;

 private:
  /// A block that is still being written. It joins its parent's list when it closes, so nodes can
  /// still be put before it.
  struct Scope {
    /// Tells it from earlier blocks at the same depth.
    int serial = 0;
    bool is_loop = false;
    int construct = -1;
    std::vector<bool> stored;
    std::vector<Id> list;
  };
  struct Home {
    int depth = 0;
    int serial = 0;
  };
  /// Hashes and compares ids by their nodes.
  struct ByNode {
    size_t operator()(Id id) const;
    bool operator()(Id left, Id right) const { return (*nodes)[left] == (*nodes)[right]; }

    const std::vector<Node>* nodes;
  };

  Id create(const Node& node, int depth);
  Id phi(Bank bank, int width, int depth);
  Id marker(Node::Kind kind, int construct);
  int place_for(const Node& node) const;
  void open(Node::Kind kind);
  /// Returns the construct that it ends.
  Construct& close(Node::Kind kind);

  Function function_;
  std::vector<Home> homes_;
  std::vector<Scope> scopes_{1};
  int serial_ = 0;
  std::vector<int32_t> versions_;
  /// The latest node of each value.
  absl::flat_hash_set<Id, ByNode, ByNode> numbered_;
  absl::flat_hash_map<int64_t, Id> integers_;
  std::map<Bytes, int> constants_;
};

}  // namespace quorem::codegen::native
