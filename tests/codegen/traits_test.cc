#include <gtest/gtest.h>

#include <array>
#include <cfloat>
#include <cstdint>
#include <stdexcept>

#include "codegen/ir/block_layout.h"
#include "codegen/ir/dtypes.h"
#include "codegen/ir/reference.h"

namespace quorem::codegen {
namespace {

TEST(Traits, ADTypeWithNoRowIsNotTakenForAnother) {
  const auto appended = static_cast<DType>(kTensorDTypes.size());
  EXPECT_THROW(itemsize(appended), std::out_of_range);
  EXPECT_THROW(is_floating(appended), std::out_of_range);
  EXPECT_THROW(accepts(Operation::Add, appended), std::out_of_range);
  EXPECT_THROW(signed_integer(16), std::logic_error);
}

TEST(Traits, FloatsHaveTheirIeeeLayouts) {
  EXPECT_EQ(last_place(DType::Float32, 1), FLT_EPSILON);
  EXPECT_EQ(last_place(DType::Float32, 0), FLT_TRUE_MIN);
  EXPECT_EQ(last_place(DType::Float64, 1), DBL_EPSILON);
  EXPECT_EQ(last_place(DType::Float64, 0), DBL_TRUE_MIN);
  EXPECT_EQ(last_place(DType::Float16, 1), 0x1p-10);
  EXPECT_EQ(last_place(DType::Float16, 0), 0x1p-24);
  EXPECT_EQ(last_place(DType::BFloat16, 1), 0x1p-7);
  EXPECT_EQ(last_place(DType::BFloat16, 0), 0x1p-133);
}

TEST(Traits, BlockFormatsAreListedFromTheirLayouts) {
  EXPECT_EQ(list_formats("and"),
            "Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K, Q2_K, Q3_K, IQ4_NL, IQ4_XS, TQ2_0, "
            "MXFP4, NVFP4, TQ1_0, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS and IQ3_S");
  EXPECT_EQ(list_writable_formats("or"), "Q4_0, Q4_1, Q5_0, Q5_1 or Q8_0");
}

TEST(ReferenceArithmetic, RoundsALargeIntegerOnce) {
  // Just above a tie between two bfloat16s, by less than a double can hold.
  const std::array operand{Literal{DType::UInt64, (uint64_t{257} << 55) + 1}};
  EXPECT_EQ(reference_result(Operation::Cast, DType::BFloat16, operand).to_double(), 258 * 0x1p55);
}

}  // namespace
}  // namespace quorem::codegen
