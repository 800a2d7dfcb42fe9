#include "codegen/emit/spirv/indices.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <bit>
#include <stdexcept>

#include "codegen/ir/kernel/analysis.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/traversal.h"

namespace quorem::codegen::spirv {
namespace {

DType other(DType dtype) { return dtype == DType::Int32 ? DType::Int64 : DType::Int32; }

}  // namespace

void IndexWriter::define(const Index& variable, Id value, DType dtype) {
  Known& known = scopes_.back()[variable];
  (dtype == DType::Int32 ? known.narrow : known.wide) = value;
}

Ids IndexWriter::scoped(const std::function<Ids()>& body) {
  scopes_.emplace_back();
  Ids results = body();
  scopes_.pop_back();
  return results;
}

Id IndexWriter::find(const Index& index, DType dtype) const {
  for (const auto& scope : scopes_) {
    const auto found = scope.find(index);
    if (found == scope.end()) continue;
    const Id id = dtype == DType::Int32 ? found->second.narrow : found->second.wide;
    if (id != 0) return id;
  }
  return 0;
}

Id IndexWriter::value(const Index& index, DType dtype) {
  if (index.is_constant()) return module_.number(index.offset(), dtype);
  Id id = find(index, dtype);
  if (id != 0) return id;
  if (index.kind() == Index::Kind::Variable) {
    id = find(index, other(dtype));
    if (id == 0) throw std::logic_error("variable " + index.name() + " has no value");
    id = module_.resize(id, other(dtype), dtype);
  } else if (dtype == DType::Int64 && index_dtype(index) == DType::Int32) {
    id = module_.resize(value(index, DType::Int32), DType::Int32, dtype);
  } else {
    id = index.kind() == Index::Kind::Sum ? sum(index, dtype) : atom(index, dtype);
  }
  define(index, id, dtype);
  return id;
}

Id IndexWriter::sum(const Index& index, DType dtype) {
  if (index.offset() != 0) {
    // The constant is added last, so that neighbouring addresses share the rest of the sum.
    const Id rest = value(index - index.offset(), dtype);
    return module_.apply(spv::OpIAdd, dtype, {rest, module_.number(index.offset(), dtype)});
  }
  Id total = 0;
  for (const auto& [coefficient, atom] : index.terms()) {
    Id term = value(atom, dtype);
    if (coefficient != 1) {
      term = module_.apply(spv::OpIMul, dtype, {term, module_.number(coefficient, dtype)});
    }
    total = total == 0 ? term : module_.apply(spv::OpIAdd, dtype, {total, term});
  }
  return total;
}

Id IndexWriter::atom(const Index& atom, DType dtype) {
  if (const auto plain = symbolic::lowered(atom)) return value(*plain, dtype);
  const Index& left = atom.operands()[0];
  const Index& right = atom.operands()[1];
  if (atom.kind() == Index::Kind::Product) {
    return module_.apply(spv::OpIMul, dtype, {value(left, dtype), value(right, dtype)});
  }
  const DType own = index_dtype(left) == DType::Int32 ? index_dtype(right) : DType::Int64;
  if (atom.kind() == Index::Kind::Quotient)
    return module_.resize(quotient(left, right, own), own, dtype);
  const auto extreme = atom.kind() == Index::Kind::Minimum ? GLSLstd450SMin : GLSLstd450SMax;
  return module_.resize(module_.extended(extreme, own, {value(left, own), value(right, own)}), own,
                        dtype);
}

Id IndexWriter::quotient(const Index& numerator, const Index& divisor, DType dtype) {
  const Id dividend = value(numerator, dtype);
  const auto constant = static_cast<uint64_t>(divisor.offset());
  if (divisor.is_constant() && std::has_single_bit(constant)) {
    return module_.apply(spv::OpShiftRightArithmetic, dtype,
                         {dividend, module_.number(std::countr_zero(constant))});
  }
  const Id by = value(divisor, dtype);
  if (bounds(numerator).lower >= 0) return module_.apply(spv::OpUDiv, dtype, {dividend, by});
  // For n < 0, floor(n / d) is ~(~n / d). Drivers disagree about the signed instructions.
  const Id sign = module_.apply(spv::OpShiftRightArithmetic, dtype,
                                {dividend, module_.number((8 * itemsize(dtype)) - 1)});
  const Id flipped = module_.apply(spv::OpBitwiseXor, dtype, {dividend, sign});
  return module_.apply(spv::OpBitwiseXor, dtype,
                       {module_.apply(spv::OpUDiv, dtype, {flipped, by}), sign});
}

Id IndexWriter::truth(const Predicate& predicate) {
  Id all = 0;
  for (const Index& condition : predicate.conditions()) {
    const DType dtype = index_dtype(condition);
    const Id holds = module_.apply(spv::OpSGreaterThanEqual, DType::Bool,
                                   {value(condition, dtype), module_.number(0, dtype)});
    all = all == 0 ? holds : module_.apply(spv::OpLogicalAnd, DType::Bool, {all, holds});
  }
  return all == 0 ? module_.number(1, DType::Bool) : all;
}

}  // namespace quorem::codegen::spirv
