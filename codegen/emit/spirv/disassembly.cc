#include <spirv-tools/libspirv.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "codegen/emit/spirv/matrices.h"
#include "codegen/emit/spirv/shader.h"

namespace quorem::codegen::spirv {
namespace {

constexpr size_t kHeaderWords = 5;

/// An instruction that SPIRV-Tools may be too old to know. It is given one with the same kinds of
/// operands instead, whose name is then replaced in the text.
struct StandIn {
  spv::Op op;
  /// If not zero, the only first operand, or for a float the only length, to which this applies.
  uint32_t only = 0;
  spv::Op known;
  const char* known_name;
  const char* name;
  /// If there is one, what the last word means, which is left out.
  const char* last_word = nullptr;
};

constexpr auto kStandIns = std::to_array<StandIn>({
    {kOpTypeMatrix, 0, spv::OpTypeStruct, "OpTypeStruct", "OpTypeCooperativeMatrixKHR"},
    {kOpMatrixLoad, 0, spv::OpCompositeConstruct, "OpCompositeConstruct",
     "OpCooperativeMatrixLoadKHR", "NonPrivatePointer"},
    {kOpMatrixStore, 0, spv::OpGroupDecorate, "OpGroupDecorate", "OpCooperativeMatrixStoreKHR",
     "NonPrivatePointer"},
    {kOpMatrixMultiplyAdd, 0, spv::OpCompositeConstruct, "OpCompositeConstruct",
     "OpCooperativeMatrixMulAddKHR"},
    {spv::OpTypeFloat, 4, spv::OpTypeFloat, "OpTypeFloat", "OpTypeFloat", "BFloat16KHR"},
    {spv::OpCapability, kCapabilityMatrices, spv::OpNop, "OpNop", "OpCapability",
     "CooperativeMatrixKHR"},
    {spv::OpCapability, kCapabilityBFloat16, spv::OpNop, "OpNop", "OpCapability",
     "BFloat16TypeKHR"},
    {spv::OpCapability, kCapabilityBFloat16Matrices, spv::OpNop, "OpNop", "OpCapability",
     "BFloat16CooperativeMatrixKHR"},
});

const StandIn* stand_in_for(std::span<const uint32_t> instruction) {
  const uint32_t op = instruction[0] & spv::OpCodeMask;
  const auto* found = std::ranges::find_if(kStandIns, [&](const StandIn& each) {
    return each.op == op &&
           (each.only == 0 ||
            each.only == (op == spv::OpTypeFloat ? instruction.size() : instruction[1]));
  });
  return found == kStandIns.end() ? nullptr : found;
}

[[noreturn]] void refuse_words() { throw std::logic_error("these words are not a SPIR-V module"); }

std::string text_of(std::span<const uint32_t> words) {
  const std::unique_ptr<spv_context_t, void (*)(spv_context)> context(
      spvContextCreate(SPV_ENV_VULKAN_1_2), spvContextDestroy);
  spv_text written = nullptr;
  const spv_result_t result =
      spvBinaryToText(context.get(), words.data(), words.size(),
                      SPV_BINARY_TO_TEXT_OPTION_INDENT | SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES,
                      &written, nullptr);
  const std::unique_ptr<spv_text_t, void (*)(spv_text)> owner(written, spvTextDestroy);
  if (result != SPV_SUCCESS) refuse_words();
  return {written->str, written->length};
}

}  // namespace

std::string disassemble(std::span<const uint32_t> words) {
  if (words.size() < kHeaderWords) refuse_words();
  std::vector<uint32_t> known(words.begin(), words.begin() + kHeaderWords);
  std::map<size_t, const StandIn*> replaced;
  size_t count = 0;
  for (auto rest = words.subspan(kHeaderWords); !rest.empty(); ++count) {
    const size_t length = rest[0] >> spv::WordCountShift;
    if (length == 0 || length > rest.size()) refuse_words();
    const size_t first = known.size();
    known.insert(known.end(), rest.begin(), rest.begin() + static_cast<ptrdiff_t>(length));
    if (const StandIn* other = stand_in_for(rest.first(length))) {
      if (other->last_word != nullptr) known.pop_back();
      known[first] =
          static_cast<uint32_t>(known.size() - first) << spv::WordCountShift | other->known;
      replaced[count] = other;
    }
    rest = rest.subspan(length);
  }
  if (replaced.empty()) return text_of(words);
  // Each instruction has a line, after those of the header.
  std::vector<std::string> lines = absl::StrSplit(text_of(known), '\n', absl::SkipEmpty());
  for (const auto& [number, other] : replaced) {
    std::string& line = lines[lines.size() - count + number];
    absl::StrReplaceAll({{other->known_name, other->name}}, &line);
    if (other->last_word != nullptr) absl::StrAppend(&line, " ", other->last_word);
  }
  return absl::StrJoin(lines, "\n") + "\n";
}

}  // namespace quorem::codegen::spirv
