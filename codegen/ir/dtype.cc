#include "quorem/dtype.h"

#include <algorithm>

#include "codegen/ir/dtypes.h"

namespace quorem {

static_assert(std::ranges::all_of(codegen::kTensorDTypes,
                                  [](DType dtype) { return detail::traits(dtype).dtype == dtype; }),
              "the rows of kDTypeTraits must be in the order of DType");

std::string_view to_string(DType dtype) { return detail::traits(dtype).name; }

}  // namespace quorem
