#include "codegen/passes/verify/overflow.h"

#include "codegen/ir/overloaded.h"
#include "quorem/errors.h"
#include "symbolic/bounds/overflow.h"

namespace quorem::codegen {
namespace {

void require_fit(const Index& index) {
  if (index.is_constant() || symbolic::stays_below(index, INT64_MAX)) return;
  throw ShapeError("the index " + to_string(index) +
                   " may overflow 64 bits; realize a part first, or narrow the Dims");
}

void require_fit(const Predicate& predicate) {
  for (const Index& condition : predicate.conditions()) require_fit(condition);
}

void require_fit(const Location& location) {
  require_fit(location.address);
  if (!location.mask) return;
  require_fit(location.mask->first);
  require_fit(location.mask->last);
}

void require_fit(const Block& block) {
  using namespace instruction;  // NOLINT(google-build-using-namespace)
  const Overloaded check{
      [](const IndexValue& action) { require_fit(action.index); },
      [](const Condition& action) { require_fit(action.predicate); },
      [](const Extract& action) { require_fit(action.lane); },
      [](const Insert& action) { require_fit(action.lane); },
      [](const Load& action) { require_fit(action.location); },
      [](const Store& action) { require_fit(action.location); },
      [](const Prefetch& action) { require_fit(action.location); },
      [](const Loop& action) {
        require_fit(action.variable.lower());
        require_fit(action.variable.upper() + 1);
        require_fit(action.body);
      },
      [](const Branch& action) {
        require_fit(action.predicate);
        require_fit(action.taken);
        require_fit(action.otherwise);
      },
      [](const auto&) {},
  };
  for (const Instruction& current : block.instructions) std::visit(check, current.action);
}

}  // namespace

void refuse_overflow(const Kernel& kernel) {
  require_fit(kernel.task.upper() + 1);
  require_fit(*kernel.body);
}

}  // namespace quorem::codegen
