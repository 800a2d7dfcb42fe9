#pragma once

#include <functional>
#include <span>
#include <vector>

#include "codegen/schedule/quantized/block_product.h"
#include "codegen/schedule/quantized/byte_dot.h"
#include "codegen/schedule/workspace.h"

namespace quorem::codegen {

/// The activations of a product, copied into the order in which they are read. The sum is cut into
/// *spans*, and for each span every token has a *record* of 32-bit words, one after another.
///
/// A record of floats is those floats. A record of a Q8_0 block is each digit of its bytes, its
/// scale as a float32, and a word for each of the weights' groups, made from the sum of the group's
/// bytes: as a float32 if the weights have an offset, and otherwise times minus their
/// `ByteDot::excess`.
class Activations {
 public:
  /// Adds their array to the pipeline.
  Activations(Pipeline& pipeline, const BlockProduct& product, const Target& target);

  bool are_bytes() const { return product_.activations->format.has_value(); }
  /// The terms in a span.
  int span() const { return are_bytes() ? block_size(BlockFormat::Q8_0) : 8; }
  int record_words() const {
    return are_bytes() ? sum_word(span() / product_.layout().group) : span();
  }
  int digit_word(int digit, int term) const { return ((digit * span()) + term) / 4; }
  int scale_word() const { return digit_word(dot_.digit_count(), 0); }
  int sum_word(int group) const { return scale_word() + 1 + group; }

  const Layout& weights_layout() const { return product_.layout(); }
  const ByteDot& dot() const { return dot_; }
  int array() const { return array_; }
  /// Where a record starts, in terms of the product's batch loops.
  Index address(const Index& span, const Index& token) const;

  /// Writes the kernel that fills the array.
  void write(Workspace& workspace) const;

 private:
  void write_record(Workspace& workspace, const Index& source, const Index& record) const;

  const BlockProduct& product_;
  ByteDot dot_;
  /// The batch loops that the activations use.
  std::vector<Index> batch_;
  Shape shape_;
  int array_ = -1;
};

/// Writes plain loops over the part of `loops` that `domain` has, and gives `body` their values.
void for_each(Workspace& workspace, const Domain& domain, std::span<const Index> loops,
              const std::function<void(const symbolic::Substitution&)>& body);

}  // namespace quorem::codegen
