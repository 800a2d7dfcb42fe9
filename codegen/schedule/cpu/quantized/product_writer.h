#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/cpu/quantized/activations.h"

namespace quorem::codegen {

/// The state that the quantised GEMV and GEMM share while they are emitted.
class ProductWriter {
 protected:
  ProductWriter(Workspace& workspace, const BlockProduct& product, const Activations& activations)
      : workspace_(workspace), product_(product), spans_(activations.spans()) {}

  Workspace& workspace_;
  Builder& builder_ = workspace_.builder();
  const BlockProduct& product_;
  const Spans& spans_;
  const Layout& layout_ = product_.layout();
  /// The rows that one register holds.
  const int lanes_ = workspace_.target().vector_bytes / 4;
  const int64_t rows_ = extent(product_.row).offset();
  /// The quantised blocks in each row.
  const int64_t blocks_ = extent(product_.depth).offset() / layout_.size;
};

/// Has `write` store the sums of a product that has no loop of tokens, in an array and at an
/// address that is contiguous along rows. Returns what then remains to be computed from them, if
/// anything.
std::optional<Definition> write_sums(Workspace& workspace, const BlockProduct& product,
                                     const std::function<void(int, const Index&)>& write);

}  // namespace quorem::codegen
