#include "codegen/emit/spirv/module.h"

#include <array>
#include <cstring>
#include <string_view>
#include <utility>

#include "codegen/emit/spirv/matrices.h"

namespace quorem::codegen::spirv {
namespace {

constexpr uint32_t kVersion = 0x00010500;

void append(Words& section, spv::Op op, const Words& operands) {
  section.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
  section.insert(section.end(), operands.begin(), operands.end());
}

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words text(std::string_view characters) {
  Words words((characters.size() / 4) + 1);
  std::memcpy(words.data(), characters.data(), characters.size());
  return words;
}

spv::Capability capability_of(Feature feature) {
  switch (feature) {
    case Feature::Int8:
      return spv::CapabilityInt8;
    case Feature::Int16:
      return spv::CapabilityInt16;
    case Feature::Int64:
      return spv::CapabilityInt64;
    case Feature::Float16:
      return spv::CapabilityFloat16;
    case Feature::Float64:
      return spv::CapabilityFloat64;
    case Feature::Storage8:
      return spv::CapabilityStorageBuffer8BitAccess;
    case Feature::Storage16:
      return spv::CapabilityStorageBuffer16BitAccess;
    case Feature::Atomics64:
      return spv::CapabilityInt64Atomics;
    case Feature::Dots:
      return spv::CapabilityDotProductKHR;
    case Feature::Matrices:
      return kCapabilityMatrices;
    case Feature::BFloat16Matrices:
      return kCapabilityBFloat16Matrices;
    case Feature::Subgroups:
      break;
  }
  return spv::CapabilityGroupNonUniformShuffle;
}

}  // namespace

Module::Module() : extended_set_(fresh()), block_(fresh()) { begin_block(block_); }

Id Module::declare(spv::Op op, const Words& operands) {
  const auto [entry, is_new] = declared_.try_emplace(joined({op}, operands));
  if (!is_new) return entry->second;
  entry->second = fresh();
  const bool has_type = op == spv::OpConstant || op == spv::OpConstantComposite ||
                        op == spv::OpConstantTrue || op == spv::OpConstantFalse;
  Words words = operands;
  words.insert(words.begin() + (has_type ? 1 : 0), entry->second);
  append(declarations_, op, words);
  return entry->second;
}

void Module::decorate(Id target, spv::Decoration decoration, const Words& operands) {
  append(decorations_, spv::OpDecorate, joined({target, decoration}, operands));
}

Id Module::type(DType dtype) {
  if (dtype == DType::Bool) return declare(spv::OpTypeBool, {});
  const auto width = static_cast<uint32_t>(8 * itemsize(dtype));
  if (is_floating(dtype) && !is_half(dtype)) {
    if (width == 64) require(Feature::Float64);
    float_widths_.insert(width);
    return declare(spv::OpTypeFloat, {width});
  }
  if (width == 8) require(Feature::Int8);
  if (width == 16) require(Feature::Int16);
  if (width == 64) require(Feature::Int64);
  return declare(spv::OpTypeInt, {width, 0});
}

Id Module::float16_type() {
  require(Feature::Float16);
  float_widths_.insert(16);
  return declare(spv::OpTypeFloat, {16});
}

Id Module::type(Type type, const MatrixShape& shape) {
  if (type.matrix == MatrixUse::None) return this->type(type.dtype);
  require(Feature::Subgroups);
  require(Feature::Matrices);
  if (type.dtype == DType::BFloat16) require(Feature::BFloat16Matrices);
  const Id component = type.dtype == DType::BFloat16
                           ? declare(spv::OpTypeFloat, {16, kBFloat16Encoding})
                       : type.dtype == DType::Float16 ? float16_type()
                                                      : this->type(type.dtype);
  const int rows = type.matrix == MatrixUse::Right ? shape.depth : shape.rows;
  const int columns = type.matrix == MatrixUse::Left ? shape.depth : shape.columns;
  const int use = static_cast<int>(type.matrix) - static_cast<int>(MatrixUse::Left);
  return declare(kOpTypeMatrix, {component, number(spv::ScopeSubgroup), number(rows),
                                 number(columns), number(use)});
}

Id Module::filled_matrix(Id type, const Literal& literal) {
  return declare(spv::OpConstantComposite, {type, constant(literal)});
}

Id Module::vector_type(Id element, int count) {
  return count == 1 ? element : declare(spv::OpTypeVector, {element, static_cast<uint32_t>(count)});
}

Id Module::array_type(Id element, int64_t count) {
  return declare(spv::OpTypeArray, {element, number(count)});
}

Id Module::pointer_type(spv::StorageClass storage, Id pointee) {
  return declare(spv::OpTypePointer, {storage, pointee});
}

Id Module::block_type(Id array, int stride, bool is_read_only) {
  const Id block = fresh();
  append(declarations_, spv::OpTypeStruct, {block, array});
  decorate(array, spv::DecorationArrayStride, {static_cast<uint32_t>(stride)});
  decorate(block, spv::DecorationBlock);
  append(decorations_, spv::OpMemberDecorate, {block, 0, spv::DecorationOffset, 0});
  if (is_read_only) {
    append(decorations_, spv::OpMemberDecorate, {block, 0, spv::DecorationNonWritable});
  }
  return block;
}

Id Module::buffer_type(Id element, int stride, bool is_read_only) {
  Id& block = declared_[{spv::OpTypeStruct, element, is_read_only ? 1U : 0U}];
  if (block != 0) return block;
  const Id array = fresh();
  append(declarations_, spv::OpTypeRuntimeArray, {array, element});
  return block = block_type(array, stride, is_read_only);
}

Id Module::words_type(int count) {
  // Not the array type that shared memory may use, which must have no stride.
  const Id array = fresh();
  append(declarations_, spv::OpTypeArray, {array, type(DType::UInt32), number(count)});
  return block_type(array, 4, false);
}

Id Module::constant(const Literal& literal) {
  const Id kind = type(literal.dtype);
  if (literal.dtype == DType::Bool) {
    return declare(literal.bits != 0 ? spv::OpConstantTrue : spv::OpConstantFalse, {kind});
  }
  Words operands = {kind, static_cast<uint32_t>(literal.bits)};
  if (itemsize(literal.dtype) == 8) operands.push_back(static_cast<uint32_t>(literal.bits >> 32));
  return declare(spv::OpConstant, operands);
}

Id Module::number(int64_t value, DType dtype) {
  return constant(Literal::from_integer(dtype, value));
}

Id Module::variable(spv::StorageClass storage, Id type) {
  const Id pointer = pointer_type(storage, type);
  variables_.push_back(fresh());
  append(declarations_, spv::OpVariable, {pointer, variables_.back(), storage});
  return variables_.back();
}

Id Module::built_in(spv::BuiltIn name, int component) {
  const Id kind = vector_type(type(DType::UInt32), component < 0 ? 1 : 3);
  Id& input = built_ins_[name];
  if (input == 0) {
    input = variable(spv::StorageClassInput, kind);
    decorate(input, spv::DecorationBuiltIn, {name});
  }
  const Id whole = apply(spv::OpLoad, kind, {input});
  if (component < 0) return whole;
  return apply(spv::OpCompositeExtract, DType::UInt32, {whole, static_cast<uint32_t>(component)});
}

Id Module::apply(spv::Op op, Id type, Words operands) {
  const Id result = fresh();
  operands.insert(operands.begin(), {type, result});
  append(code_, op, operands);
  return result;
}

Id Module::apply(spv::Op op, DType dtype, Words operands) {
  return apply(op, type(dtype), std::move(operands));
}

Id Module::apply_exactly(spv::Op op, DType dtype, Words operands) {
  return apply_exactly(op, type(dtype), std::move(operands));
}

Id Module::apply_exactly(spv::Op op, Id type, Words operands) {
  const Id result = apply(op, type, std::move(operands));
  decorate(result, spv::DecorationNoContraction);
  return result;
}

Id Module::extended(uint32_t instruction, DType dtype, Words operands) {
  operands.insert(operands.begin(), {extended_set_, instruction});
  return is_floating(dtype) ? apply_exactly(spv::OpExtInst, dtype, std::move(operands))
                            : apply(spv::OpExtInst, dtype, std::move(operands));
}

Id Module::resize(Id value, DType from, DType to) {
  if (itemsize(from) == itemsize(to)) return value;
  if (from != DType::Int32 || itemsize(to) != 8) {
    return apply(is_signed_integer(from) ? spv::OpSConvert : spv::OpUConvert, to, {value});
  }
  // Mesa 22 finds `int64(x) < 0` false for every int32, if it can see the conversion.
  const Id sign = apply(spv::OpShiftRightArithmetic, from, {value, number(31)});
  return apply(spv::OpBitcast, to,
               {apply(spv::OpCompositeConstruct, vector_type(type(from), 2), {value, sign})});
}

void Module::perform(spv::Op op, const Words& operands) { append(code_, op, operands); }

void Module::begin_block(Id label) {
  perform(spv::OpLabel, {label});
  block_ = label;
}

Ids Module::branch(Id condition, const Ids& types, const std::function<Ids()>& taken,
                   const std::function<Ids()>& otherwise) {
  const Id yes = fresh();
  const Id no = fresh();
  const Id merge = fresh();
  perform(spv::OpSelectionMerge, {merge, spv::SelectionControlMaskNone});
  perform(spv::OpBranchConditional, {condition, yes, no});
  const auto side = [&](Id label, const std::function<Ids()>& body) {
    begin_block(label);
    Ids yields = body ? body() : Ids();
    perform(spv::OpBranch, {merge});
    return std::pair(std::move(yields), block_);
  };
  const auto [first, first_end] = side(yes, taken);
  const auto [second, second_end] = side(no, otherwise);
  begin_block(merge);
  Ids results;
  for (size_t k = 0; k < types.size(); ++k) {
    results.push_back(apply(spv::OpPhi, types[k], {first[k], first_end, second[k], second_end}));
  }
  return results;
}

Ids Module::loop(const Ids& types, const Ids& initial, const std::function<Id(const Ids&)>& test,
                 const std::function<Ids(const Ids&)>& body) {
  const Id entry = block_;
  const Id header = fresh();
  const Id inside = fresh();
  const Id latch = fresh();
  const Id merge = fresh();
  perform(spv::OpBranch, {header});
  begin_block(header);
  Ids carried;
  std::vector<size_t> unknown;  // Where each phi will name what the body yields.
  for (size_t k = 0; k < types.size(); ++k) {
    carried.push_back(apply(spv::OpPhi, types[k], {initial[k], entry, 0, latch}));
    unknown.push_back(code_.size() - 2);
  }
  const Id goes_on = test(carried);
  perform(spv::OpLoopMerge, {merge, latch, spv::LoopControlMaskNone});
  perform(spv::OpBranchConditional, {goes_on, inside, merge});
  begin_block(inside);
  const Ids next = body(carried);
  for (size_t k = 0; k < types.size(); ++k) code_[unknown[k]] = next[k];
  perform(spv::OpBranch, {latch});
  begin_block(latch);
  perform(spv::OpBranch, {header});
  begin_block(merge);
  return carried;
}

Words Module::finish(int invocations, const Gpu& gpu) {
  const Id nothing = declare(spv::OpTypeVoid, {});
  const Id signature = declare(spv::OpTypeFunction, {nothing});
  const Id main = fresh();

  std::set capabilities = {spv::CapabilityShader, spv::CapabilityPhysicalStorageBufferAddresses};
  for (const Feature feature : features_) capabilities.insert(capability_of(feature));
  if (features_.contains(Feature::Dots))
    capabilities.insert(spv::CapabilityDotProductInput4x8BitPackedKHR);
  Words modes;
  append(modes, spv::OpExecutionMode,
         {main, spv::ExecutionModeLocalSize, static_cast<uint32_t>(invocations), 1, 1});
  for (const uint32_t width : float_widths_) {
    const auto demand = [&](bool is_offered, spv::Capability capability, spv::ExecutionMode mode) {
      if (!is_offered) return;
      capabilities.insert(capability);
      append(modes, spv::OpExecutionMode, {main, mode, width});
    };
    demand(gpu.keeps_special_values, spv::CapabilitySignedZeroInfNanPreserve,
           spv::ExecutionModeSignedZeroInfNanPreserve);
    demand(width == 16 ? gpu.keeps_float16_subnormals : gpu.keeps_subnormals,
           spv::CapabilityDenormPreserve, spv::ExecutionModeDenormPreserve);
    demand(gpu.rounds_to_even, spv::CapabilityRoundingModeRTE, spv::ExecutionModeRoundingModeRTE);
  }
  const bool has_matrices = features_.contains(Feature::Matrices);
  if (has_matrices) capabilities.insert(spv::CapabilityVulkanMemoryModel);
  if (features_.contains(Feature::BFloat16Matrices)) capabilities.insert(kCapabilityBFloat16);

  Words words = {spv::MagicNumber, kVersion, 0, bound_, 0};
  for (const spv::Capability capability : capabilities) {
    append(words, spv::OpCapability, {capability});
  }
  for (const auto& [feature, extension] : {std::pair{Feature::Dots, "SPV_KHR_integer_dot_product"},
                                           {Feature::Matrices, "SPV_KHR_cooperative_matrix"},
                                           {Feature::BFloat16Matrices, "SPV_KHR_bfloat16"}}) {
    if (features_.contains(feature)) append(words, spv::OpExtension, text(extension));
  }
  append(words, spv::OpExtInstImport, joined({extended_set_}, text("GLSL.std.450")));
  append(words, spv::OpMemoryModel,
         {spv::AddressingModelPhysicalStorageBuffer64,
          has_matrices ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450});
  append(words, spv::OpEntryPoint,
         joined(joined({spv::ExecutionModelGLCompute, main}, text("main")), variables_));
  words = joined(joined(joined(std::move(words), modes), decorations_), declarations_);
  append(words, spv::OpFunction, {nothing, main, spv::FunctionControlMaskNone, signature});
  words = joined(std::move(words), code_);
  append(words, spv::OpReturn, {});
  append(words, spv::OpFunctionEnd, {});
  return words;
}

const char* to_string(Feature feature) {
  static constexpr std::array kNames = {"shaderInt8",
                                        "shaderInt16",
                                        "shaderInt64",
                                        "shaderFloat16",
                                        "shaderFloat64",
                                        "storageBuffer8BitAccess",
                                        "storageBuffer16BitAccess",
                                        "shaderBufferInt64Atomics",
                                        "shaderIntegerDotProduct",
                                        "computeFullSubgroups",
                                        "cooperativeMatrix",
                                        "shaderBFloat16CooperativeMatrix"};
  static_assert(kNames.size() == static_cast<size_t>(Feature::BFloat16Matrices) + 1);
  return kNames.at(static_cast<size_t>(feature));
}

}  // namespace quorem::codegen::spirv
