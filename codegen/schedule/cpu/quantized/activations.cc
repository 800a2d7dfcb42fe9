#include "codegen/schedule/cpu/quantized/activations.h"

#include <algorithm>
#include <iterator>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/cpu/strategies/strategy.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

Activations::Activations(Pipeline& pipeline, const BlockProduct& product, const Target& target)
    : product_(product), spans_(product, target) {
  std::ranges::copy_if(product.batch, std::back_inserter(batch_),
                       [&](const Index& loop) { return product.activations->depends_on(loop); });
  for (const Index& loop : batch_) shape_.push_back(extent(loop));
  shape_.insert(shape_.end(), {extent(product.depth).offset() / spans_.size(),
                               product.token ? extent(*product.token) : 1, spans_.record_words()});
  array_ = pipeline.add_array(spans_.are_bytes() ? DType::Int32 : DType::Float32, shape_);
}

Index Activations::address(const Index& span) const {
  std::vector<Index> coordinates = batch_;
  coordinates.insert(coordinates.end(), {span, product_.token.value_or(0), 0});
  return symbolic::flatten(coordinates, shape_);
}

void Activations::write(Workspace& workspace) const {
  ExpressionPool& pool = workspace.pool();
  const Index number = pool.loop("i", extent(product_.depth).offset() / spans_.size());
  const Index record = address(number);
  std::vector<Index> loops = batch_;
  if (product_.token) loops.push_back(*product_.token);
  loops.push_back(number);
  const double record_work = spans_.size() * (work(product_.activations) + 1);
  const IterationDomain task = workspace.distribute(
      grow(unit_tiles(loops), {}, static_cast<double>(workspace.target().task_work) / record_work));
  if (!spans_.are_bytes()) {
    const Index term = pool.loop("i", spans_.size());
    loops.push_back(term);
    const Expression value =
        pool.substitute(product_.activations, {{product_.depth, number * spans_.size() + term}});
    return write_definition(workspace, {array_, loops, {record + term}, value}, task);
  }
  const Index source =
      first_byte(product_.activations, product_.depth) + number * block_bytes(BlockFormat::Q8_0);
  for_each(workspace, task, loops, [&](const symbolic::Substitution& values) {
    Builder& builder = workspace.builder();
    const Location block{workspace.memory(product_.activations->number),
                         simplify(substitute(source, values))};
    Index address = simplify(substitute(record, values));
    for (const Number piece : spans_.make_record(builder, block)) {
      builder.store({workspace.memory(array_), address}, piece.value());
      address = address + piece.lanes();
    }
  });
}

void for_each(Workspace& workspace, const IterationDomain& domain, std::span<const Index> loops,
              const std::function<void(const symbolic::Substitution&)>& body) {
  if (loops.empty()) return body({});
  const Range range = domain[loops.front()];
  const Index value = workspace.pool().variable("i", range.begin, range.end - 1);
  workspace.loop(value, [&] {
    for_each(workspace, domain, loops.subspan(1), [&](symbolic::Substitution values) {
      values.emplace_back(loops.front(), value);
      body(values);
    });
  });
}

}  // namespace quorem::codegen
