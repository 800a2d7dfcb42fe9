#pragma once

#include <cstdint>
#include <functional>

#include "codegen/schedule/cpu/quantized/product_writer.h"
#include "codegen/schedule/cpu/quantized/reader.h"

namespace quorem::codegen {

/// The register tile of a quantised GEMM: a span of some rows is unpacked, and stays in registers
/// while it multiplies each of the task's tokens.
class TileWriter : protected ProductWriter {
 public:
  TileWriter(const TileWriter&) = delete;
  TileWriter& operator=(const TileWriter&) = delete;

 protected:
  /// Is given the values of the loops that tell a token from the others, and its place among them.
  using TokenBody = std::function<void(const symbolic::Substitution& token, const Index& place)>;
  /// Is given a token, the rows of a tile, and their sums. The last tile is moved back to end with
  /// the matrix, so it starts at `first` though its own rows start at `begin`.
  using Keep = std::function<void(const symbolic::Substitution& token, const Index& first,
                                  const Index& begin, Value sums)>;

  TileWriter(Workspace& workspace, const BlockProduct& product, const Activations& activations);
  virtual ~TileWriter() = default;

  /// The rows of a tile.
  int width() const { return lanes_ * vectors_; }
  /// Writes a loop over the task's tokens.
  virtual void for_tokens(const TokenBody& body) = 0;
  /// Multiplies the task's rows by its tokens, of which there are at most `tokens`.
  void multiply(const FactorReader& reader, const IterationDomain& task, int64_t tokens,
                const Keep& keep);

 private:
  /// Unpacks one block of a tile into scratch, and gives `use` each span from there. Without
  /// scratch, the later spans would stay live and spill the current one.
  void for_spans(const FactorReader& reader, const Index& first, const Index& block,
                 const std::function<void(const Numbers&, const Index& span)>& use);
  void prefetch(const FactorReader& reader, const Index& first, const Index& step, int steps) const;

  /// How many SIMD vectors of rows are computed together.
  int vectors_;
};

}  // namespace quorem::codegen
