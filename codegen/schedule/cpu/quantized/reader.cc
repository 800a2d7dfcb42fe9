#include "codegen/schedule/cpu/quantized/reader.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/common/emit_context.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// Weights come from memory, so one counts as this many instructions in sharing out the work.
constexpr int64_t kWeightWork = 16;
/// So that a task writes whole cache lines of each token's results.
constexpr int64_t kLeastRows = 32;

symbolic::Substitution batch_values(const BlockProduct& product, const IterationDomain& task) {
  symbolic::Substitution values;
  for (const Index& loop : product.batch) values.emplace_back(loop, task[loop].begin);
  return values;
}

}  // namespace

FactorReader::FactorReader(Workspace& workspace, const BlockProduct& product,
                           const Activations& activations, const IterationDomain& task)
    : FactorReader(workspace, product, activations, batch_values(product, task)) {
  if (product.selection == nullptr) return;
  workspace.builder().bind(product.selection->indices[0], selected(task, {}));
}

FactorReader::FactorReader(Workspace& workspace, const BlockProduct& product,
                           const Activations& activations, symbolic::Substitution fixed)
    : workspace_(workspace),
      product_(product),
      activations_(activations),
      first_byte_(first_byte(product.weights, product.depth)),
      fixed_(std::move(fixed)) {}

Value FactorReader::selected(const IterationDomain& task,
                             const symbolic::Substitution& token) const {
  ExpressionPool& pool = workspace_.pool();
  const Expression position =
      pool.substitute(pool.substitute(product_.selection->operands[0], token), fixed_);
  const Blocking none;
  return EmitContext(workspace_, task, none).clamped(position, product_.selection->indices[0], 0);
}

Index FactorReader::at(const Index& index, const Index& row) const {
  symbolic::Substitution values = fixed_;
  values.emplace_back(product_.row, row);
  return simplify(substitute(index, values));
}

void FactorReader::prefetch(const Index& address) const {
  workspace_.builder().prefetch({workspace_.memory(product_.weights->number), address});
}

Unpacker FactorReader::unpacker(const std::vector<Index>& rows, const Index& block) const {
  std::vector<Index> starts;
  starts.reserve(rows.size());
  for (const Index& row : rows) starts.push_back(row_start(row) + block * product_.layout().bytes);
  return {workspace_.builder(), product_.layout(), workspace_.memory(product_.weights->number),
          std::move(starts), bounds(block).lower > 0};
}

Value FactorReader::add(const Numbers& weights, const Index& span,
                        const symbolic::Substitution& token, Value sums) const {
  Builder& builder = workspace_.builder();
  const int memory = workspace_.memory(activations_.array());
  const Index start = simplify(substitute(substitute(activations_.address(span), token), fixed_));
  Numbers record;
  for (int word = 0; word < activations_.spans().record_words(); ++word) {
    record.emplace_back(builder, builder.load({memory, start + word}));
  }
  return activations_.spans().add(weights, record, {builder, sums}).value();
}

int64_t rows_in_task(const BlockProduct& product, const Target& target) {
  const int64_t depth = std::max<int64_t>(extent(product.depth).offset(), 1);
  return std::max(target.task_work / kWeightWork / depth, kLeastRows);
}

}  // namespace quorem::codegen
