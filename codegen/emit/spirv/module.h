#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <spirv/unified1/spirv.hpp>
#include <vector>

#include "codegen/emit/spirv/shader.h"
#include "codegen/ir/literal.h"

namespace quorem::codegen::spirv {

using Id = uint32_t;
using Ids = std::vector<Id>;
using Words = std::vector<uint32_t>;

/// The words of a module with one function, which is written from top to bottom.
///
/// Every integer type is unsigned, since it is the instruction that gives a sign its meaning, and
/// the half types are held as their bits.
class Module {
 public:
  Module();

  void require(Feature feature) { features_.insert(feature); }
  const std::set<Feature>& features() const { return features_; }

  // Types and constants are each declared once.
  Id type(DType dtype);
  /// For conversions and matrices only.
  Id float16_type();
  /// That of one lane, or of a cooperative matrix in a product of that shape.
  Id type(Type type, const MatrixShape& shape);
  Id vector_type(Id element, int count);
  Id array_type(Id element, int64_t count);
  Id pointer_type(spv::StorageClass storage, Id pointee);
  /// A block whose one member is an array with no end, of elements `stride` bytes apart.
  Id buffer_type(Id element, int stride, bool is_read_only);
  /// A block whose one member is an array of `count` 32-bit words.
  Id words_type(int count);
  Id constant(const Literal& literal);
  Id filled_matrix(Id type, const Literal& literal);
  Id number(int64_t value, DType dtype = DType::UInt32);

  Id variable(spv::StorageClass storage, Id type);
  /// Loads a 32-bit built-in, or one component of one that has three.
  Id built_in(spv::BuiltIn name, int component = -1);

  Id apply(spv::Op op, Id type, Words operands);
  Id apply(spv::Op op, DType dtype, Words operands);
  /// `apply` for float arithmetic that the driver must not fuse or reassociate.
  Id apply_exactly(spv::Op op, DType dtype, Words operands);
  Id apply_exactly(spv::Op op, Id type, Words operands);
  /// An instruction of GLSL.std.450.
  Id extended(uint32_t instruction, DType dtype, Words operands);
  /// Converts between integer types, as C does.
  Id resize(Id value, DType from, DType to);
  /// An instruction with no result.
  void perform(spv::Op op, const Words& operands);

  /// Gives the results of whichever side ran, which have the types `types`.
  Ids branch(Id condition, const Ids& types, const std::function<Ids()>& taken,
             const std::function<Ids()>& otherwise);
  /// Replaces the carried values with `body` of them, for as long as `test` of them holds.
  Ids loop(const Ids& types, const Ids& initial, const std::function<Id(const Ids&)>& test,
           const std::function<Ids(const Ids&)>& body);

  Words finish(int invocations, const Gpu& gpu);

 private:
  Id fresh() { return bound_++; }
  void begin_block(Id label);
  Id declare(spv::Op op, const Words& operands);
  void decorate(Id target, spv::Decoration decoration, const Words& operands = {});
  Id block_type(Id array, int stride, bool is_read_only);

  Id bound_ = 1;
  Id extended_set_;
  Id block_;
  std::set<Feature> features_;
  std::set<uint32_t> float_widths_;
  /// The types and constants declared so far, by opcode and operands.
  std::map<Words, Id> declared_;
  std::map<spv::BuiltIn, Id> built_ins_;
  Ids variables_;
  Words decorations_;
  Words declarations_;
  Words code_;
};

}  // namespace quorem::codegen::spirv
