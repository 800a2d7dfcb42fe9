#pragma once

#include <set>
#include <span>
#include <vector>

#include "core/runtime/graph/flatten.h"
#include "core/runtime/graph/lineage.h"

namespace quorem::runtime {

/// Flattens the graph, after waiting for any run that is overwriting a part of it.
graph::FlatGraph snapshot(std::span<const graph::NodePointer> outputs,
                          graph::Purpose purpose = graph::Purpose::Inspect,
                          std::span<const graph::NodePointer> inputs = {});

/// Realises nodes of one device, and with them those that are worth storing.
void realize_nodes(std::vector<graph::NodePointer> outputs);

/// While one exists, it logs every node that this thread's reads depend on. `jit` learns from it
/// which values a trace has baked in.
class ReadLog {
 public:
  ReadLog();
  ReadLog(const ReadLog&) = delete;
  ReadLog& operator=(const ReadLog&) = delete;
  ~ReadLog();

  /// The innermost, or null.
  static ReadLog* current();
  void add(std::span<const graph::NodePointer> nodes);
  bool has(const graph::NodePointer& node) const;
  const std::set<graph::Identity, std::owner_less<>>& nodes() const { return nodes_; }

 private:
  ReadLog* outer_;
  std::set<graph::Identity, std::owner_less<>> nodes_;
};

/// Throws std::logic_error if an input of a graph stands for a tensor that was donated.
void refuse_donated(const graph::Node& input);

/// Throws if the graph has a placeholder or a Dim, and so no value.
std::vector<backends::BufferPointer> input_buffers(const graph::FlatGraph& flat);

}  // namespace quorem::runtime
