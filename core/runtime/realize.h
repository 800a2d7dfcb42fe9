#pragma once

#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "core/graph/flatten.h"
#include "core/graph/lineage.h"
#include "quorem/tensor.h"

namespace quorem::runtime {

/// The graph as it is once no run is writing over a part of it.
graph::FlatGraph snapshot(std::span<const graph::NodePointer> outputs,
                          graph::Purpose purpose = graph::Purpose::Inspect,
                          std::span<const graph::NodePointer> inputs = {});

/// `realize`, for a read on the user's behalf: a view keeps its source. Passes over a strided array
/// that is shared, which must go on following its memory.
void compute(std::span<const Tensor> tensors);

/// `x` once it is computed, or for such an array a copy of its present values.
Tensor computed(const Tensor& x);

/// While one exists, it gathers all that this thread's reads are computed from.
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
void refuse_spent(const graph::Node& input);

/// Whether it depends on no placeholder and no Dim, and so can be read.
bool has_value(const Tensor& tensor);

/// Throws if the graph has a placeholder or a Dim, and so no value.
std::vector<backends::BufferPointer> input_buffers(const graph::FlatGraph& flat);

/// Throws DeviceError unless all are on one device, which it returns. There is at least one.
backends::Device& common_device(std::string_view operation, std::span<const Tensor> tensors);

std::vector<graph::NodePointer> nodes_of(std::span<const Tensor> tensors);

}  // namespace quorem::runtime
