#pragma once

#include <memory>

#include "core/runtime/graph/node.h"

// A realised view lets go of its source, but `explain`, `index_map` and `same_map` must still see
// its movements. So it keeps its lineage: a chain of nodes that describe the view and its
// ancestors, hold no memory, and refer weakly to those that they describe. All here needs
// `lock_graphs`.

namespace quorem::graph {

/// Equal for a node and all that stand for it, even once it is gone.
using Identity = std::weak_ptr<Node>;
Identity identity_of(const NodePointer& node);
bool is_same_identity(const NodePointer& first, const NodePointer& second);

/// The node whose primitive and operands say how `node` reads its source. Null if it is not a view.
const Node* as_view(const Node& node);

/// `zeros` and `full` are held as views of one number, but to the user their elements are distinct.
bool is_filled(const Node& node);

/// To be called before a node is given its buffer.
void keep_lineage(const NodePointer& node);

/// A new node that has the identity and lineage of `node`, and `buffer` for its values.
NodePointer stand_in(const NodePointer& node, backends::BufferPointer buffer);

}  // namespace quorem::graph
