#include "codegen/schedule/gpu/dots.h"

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/decode.h"
#include "codegen/schedule/common/quantized/spans.h"
#include "codegen/schedule/gpu/rows.h"
#include "codegen/schedule/gpu/workgroup.h"

namespace quorem::codegen::gpu {
namespace {

constexpr int64_t kMostTokens = 8;
constexpr int kLargestTeam = 32;

Value add_block(EmitContext& context, const BlockProduct& product, const Index& block,
                Value so_far) {
  Builder& builder = context.builder();
  const auto place = [&](Expression load, const Index& offset) {
    return Location{context.workspace().memory(load->number),
                    context.at(first_byte(load, product.depth) + offset, 0)};
  };
  const Spans spans(product, builder.target());
  const Location weights = place(product.weights, block * product.layout().bytes);
  Unpacker unpacker(builder, product.layout(), weights.memory, {weights.address}, false);
  Number sum(builder, so_far);
  for (int span = 0; span < spans.in_block(); ++span) {
    const Index offset = (block * spans.in_block() + span) * block_bytes(BlockFormat::Q8_0);
    Numbers record;
    for (const Number piece : spans.make_record(builder, place(product.activations, offset))) {
      for (int lane = 0; lane < piece.lanes(); ++lane) record.push_back(lanes_of(piece, lane, 1));
    }
    sum = spans.add(spans.unpack(unpacker, span), record, sum);
  }
  return sum.value();
}

}  // namespace

bool suits_dots(const BlockProduct& product, const Target& target) {
  return !target.gpu.plain && product.activations->format &&
         (!product.token || largest(extent(*product.token)) <= kMostTokens);
}

Kernel write_dots(Pipeline& pipeline, const BlockProduct& product, const Target& target,
                  const std::string& name) {
  ExpressionPool& pool = pipeline.pool;
  const int64_t blocks = extent(product.depth).offset() / product.layout().size;
  const Index block = pool.loop("r", blocks);
  const Expression stand_in = pool.substitute(reduction_of(product.definition)->operands[0],
                                              {{product.depth, block * product.layout().size}});
  Definition definition = product.definition;
  definition.value =
      expand_decodes(pool, pool.replace(definition.value, reduction_of(definition),
                                        pool.reduce(Operation::Add, {block}, stand_in)));
  const int team = power_of_two(static_cast<double>(blocks), kLargestTeam);
  const RowLayout layout{
      .rows = target.gpu.invocations / team, .team = team, .is_team_adjacent = team > 1};
  return write_rows(
      pipeline, {definition.loops, {definition}}, layout, target, name,
      [&](EmitContext& context, Value sum) { return add_block(context, product, block, sum); });
}

}  // namespace quorem::codegen::gpu
