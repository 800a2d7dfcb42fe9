#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace quorem {

/// Ways to store floats as small integers that share scales, under GGUF's names.
enum class BlockFormat : uint8_t {
  // NOLINTBEGIN(readability-identifier-naming)
  Q4_0,
  Q4_1,
  Q5_0,
  Q5_1,
  Q8_0,
  Q4_K,
  Q5_K,
  Q6_K,
  Q2_K,
  Q3_K,
  IQ4_NL,
  IQ4_XS,
  TQ2_0,
  MXFP4,
  NVFP4,
  TQ1_0,
  IQ1_S,
  IQ1_M,
  IQ2_XXS,
  IQ2_XS,
  IQ2_S,
  IQ3_XXS,
  IQ3_S,
  // NOLINTEND(readability-identifier-naming)
};

/// The elements in one block, and the bytes that hold them.
int block_size(BlockFormat format);
int block_bytes(BlockFormat format);

/// `Q4_K`.
std::string_view to_string(BlockFormat format);
std::optional<BlockFormat> find_block_format(std::string_view name);

}  // namespace quorem
