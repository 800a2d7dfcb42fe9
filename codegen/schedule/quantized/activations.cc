#include "codegen/schedule/quantized/activations.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "codegen/arithmetic/arithmetic.h"
#include "codegen/arithmetic/number.h"
#include "codegen/schedule/strategies/strategy.h"
#include "codegen/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

Number sum_of_lanes(Number vector) {
  if (vector.lanes() == 1) return vector;
  const auto half = [&](int first) {
    std::vector<int> lanes(vector.lanes() / 2);
    std::iota(lanes.begin(), lanes.end(), first);
    return vector.with(vector.builder().shuffle(vector.value(), vector.value(), lanes));
  };
  const Number low = half(0);
  return sum_of_lanes(low + half(low.lanes()));
}

}  // namespace

Activations::Activations(Pipeline& pipeline, const BlockProduct& product, const Target& target)
    : product_(product), dot_(product.layout().quant, target) {
  std::ranges::copy_if(product.batch, std::back_inserter(batch_),
                       [&](const Index& loop) { return product.activations->depends_on(loop); });
  for (const Index& loop : batch_) shape_.push_back(extent(loop));
  shape_.insert(shape_.end(), {extent(product.depth).offset() / span(),
                               product.token ? extent(*product.token) : 1, record_words()});
  array_ = pipeline.add_array(are_bytes() ? DType::Int32 : DType::Float32, shape_);
}

Index Activations::address(const Index& span, const Index& token) const {
  std::vector<Index> coordinates = batch_;
  coordinates.insert(coordinates.end(), {span, token, 0});
  return symbolic::flatten(coordinates, shape_);
}

void Activations::write(Workspace& workspace) const {
  ExpressionPool& pool = workspace.pool();
  const Index number = pool.loop("i", extent(product_.depth).offset() / span());
  const Index record = address(number, product_.token.value_or(0));
  std::vector<Index> loops = batch_;
  if (product_.token) loops.push_back(*product_.token);
  loops.push_back(number);
  const double record_work = span() * (work(product_.activations) + 1);
  const Domain task = workspace.distribute(
      grow(unit_tiles(loops), {}, static_cast<double>(workspace.target().task_work) / record_work));
  if (!are_bytes()) {
    const Index term = pool.loop("i", span());
    loops.push_back(term);
    const Expression value =
        pool.substitute(product_.activations, {{product_.depth, number * span() + term}});
    return write_definition(workspace, {array_, loops, {record + term}, value}, task);
  }
  const Index source =
      first_byte(product_.activations, product_.depth) + number * block_bytes(BlockFormat::Q8_0);
  for_each(workspace, task, loops, [&](const symbolic::Substitution& values) {
    write_record(workspace, simplify(substitute(source, values)),
                 simplify(substitute(record, values)));
  });
}

void Activations::write_record(Workspace& workspace, const Index& source,
                               const Index& record) const {
  Builder& builder = workspace.builder();
  const Layout& own = layout_of(BlockFormat::Q8_0);
  const Layout& weights = product_.layout();
  const auto load = [&](int byte, int count) {
    const int memory = workspace.memory(product_.activations->number);
    return Number(builder, builder.load({memory, source + byte}, count));
  };
  const auto store = [&](int word, Number value) {
    builder.store({workspace.memory(array_), record + word}, value.bitcast(DType::Int32).value());
  };
  const Number half = load(own.scale.byte, 2).bitcast(DType::Float16);
  store(scale_word(), half.with(compute(builder, Operation::Cast, DType::Float32, {half.value()})));
  for (int first = 0; first < span(); first += weights.group) {
    const Number bytes =
        load(own.at(own.quant.parts.front().byte, first), weights.group).bitcast(DType::Int8);
    int number = 0;
    for (const Number digit : dot_.digits(bytes)) store(digit_word(number++, first), digit);
    const Number sum = sum_of_lanes(bytes.convert(DType::Int32));
    store(sum_word(first / weights.group),
          weights.offset ? sum.convert(DType::Float32) : sum * -dot_.excess());
  }
}

void for_each(Workspace& workspace, const Domain& domain, std::span<const Index> loops,
              const std::function<void(const symbolic::Substitution&)>& body) {
  if (loops.empty()) return body({});
  const Range range = domain[loops.front()];
  const Index value = workspace.pool().variable("i", range.begin, range.end - 1);
  workspace.builder().loop(value, {}, [&](const Values&) {
    for_each(workspace, domain, loops.subspan(1), [&](symbolic::Substitution values) {
      values.emplace_back(loops.front(), value);
      body(values);
    });
    return Values();
  });
}

}  // namespace quorem::codegen
