#pragma once

#include <cstdint>
#include <spirv/unified1/spirv.hpp>

// The numbers of SPV_KHR_cooperative_matrix and SPV_KHR_bfloat16. Debian 12's headers and
// disassembler are older than both.

namespace quorem::codegen::spirv {

constexpr auto kOpTypeMatrix = static_cast<spv::Op>(4456);
constexpr auto kOpMatrixLoad = static_cast<spv::Op>(4457);
constexpr auto kOpMatrixStore = static_cast<spv::Op>(4458);
constexpr auto kOpMatrixMultiplyAdd = static_cast<spv::Op>(4459);

constexpr auto kCapabilityMatrices = static_cast<spv::Capability>(6022);
constexpr auto kCapabilityBFloat16 = static_cast<spv::Capability>(5116);
constexpr auto kCapabilityBFloat16Matrices = static_cast<spv::Capability>(5118);

/// The last operand of bfloat16's OpTypeFloat.
constexpr uint32_t kBFloat16Encoding = 0;

}  // namespace quorem::codegen::spirv
