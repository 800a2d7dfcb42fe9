#include <algorithm>

#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/math/number.h"
#include "codegen/schedule/gpu/ordered/ordered.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {
namespace {

/// The terms that one invocation adds at each level, which also bounds the rounding error.
constexpr int64_t kSegmentChunk = 32;

/// Terms in the order of the elements that they are added to. Both vary along `line`.
struct SortedTerms {
  Index line;
  Expression position;
  Expression term;
};

Expression load_of(ExpressionPool& pool, const Definition& made) {
  return pool.load(made.value->dtype, made.array, made.coordinates);
}

SortedTerms sort_terms(KernelList& list, const Definition& definition) {
  ExpressionPool& pool = list.pool();
  const Expression scatter = definition.value;
  const Index& line = line_of(definition);
  const Index& variable = scatter->indices[1];
  const auto limited = [&](Operation operation, Expression position, const Index& bound) {
    return pool.apply(operation, DType::Int64, {position, pool.index_value(bound)});
  };
  const Expression position = limited(
      Operation::Maximum, limited(Operation::Minimum, scatter->operands[0], variable.upper()), 0);
  const DType dtype = index_dtype(variable);
  std::vector<Index> loops = loops_across(definition);
  std::erase_if(loops, [&](const Index& loop) { return !position->depends_on(loop); });
  loops.push_back(line);
  const Definition order = list.define(
      loops, pool.argsort(line, pool.cast(position, unsigned_integer(itemsize(dtype)))));
  add_sort(list, order);
  const auto in_order = [&](Expression value) {
    const Index source = pool.loop("g", extent(line));
    return pool.lookup(source, load_of(pool, order), pool.substitute(value, {{line, source}}));
  };
  const Definition positions = list.define(loops, pool.cast(in_order(position), dtype));
  list.add_map(positions);
  return {line, load_of(pool, positions), in_order(scatter->operands[1])};
}

/// Adds to the result each segment of equal positions that ends within the chunk from `first`, and
/// returns the sum of the one that runs on.
Value add_segments(const EmitContext& outer, const Definition& definition, const SortedTerms& terms,
                   const Index& first) {
  Builder& builder = outer.builder();
  ExpressionPool& pool = outer.workspace().pool();
  const Index& line = terms.line;
  const Expression next =
      pool.substitute(terms.position, {{line, minimum(line + 1, line.upper())}});
  // The identity of addition is -0.0, which keeps an element that is -0.0.
  const Value nothing = builder.constant(Literal::from_double(terms.term->dtype, -0.0));
  const Index step = pool.loop("s", simplify(minimum(extent(line) - first, kSegmentChunk)));
  return builder.loop(step, {nothing}, [&](const Values& so_far) {
    EmitContext context = outer.inner({.loop = line, .base = first + step});
    const auto value = [&](Expression each) { return Number(builder, context.value(each, 0)); };
    const Number sum = Number(builder, so_far[0]) + value(terms.term);
    const Number position = value(terms.position);
    const auto finish = [&] {
      builder.bind(definition.value->indices[1], position.value());
      const Location element{context.workspace().memory(definition.array),
                             context.at(definition.coordinates[0], 0)};
      builder.store(element, (sum.with(builder.load(element)) + sum).value());
      return Values{nothing};
    };
    const Number ends =
        (position != value(next)) | value(pool.condition(equal(line, line.upper())));
    return builder.branch(ends.value(), finish, [&] { return Values{sum.value()}; });
  })[0];
}

}  // namespace

// A segmented reduction. Each segment ends once at each level, so no element has two writers, and
// the sums that run on from chunk to chunk are the next level's terms.
void add_sorted_sums(KernelList& list, const Definition& definition, std::vector<Index> loops) {
  ExpressionPool& pool = list.pool();
  const Predicate has_elements = less(Index(0), extent(definition.value->indices[1]));
  SortedTerms terms = sort_terms(list, definition);
  for (bool is_last = false; !is_last;) {
    const Index line = terms.line;
    const Index chunk = pool.loop("i", simplify(ceil_divide(extent(line), kSegmentChunk)));
    is_last = largest(extent(chunk)) <= 1;
    std::ranges::replace(loops, line, chunk);
    const Definition carries = list.define(loops, terms.term);
    list.add("scatter", loops, [&](EmitContext& context) {
      context.workspace().when(has_elements, [&] {
        const Value carry =
            add_segments(context, definition, terms, context.at(chunk, 0) * kSegmentChunk);
        if (is_last) return;
        context.builder().store(
            {context.workspace().memory(carries.array), context.at(carries.coordinates[0], 0)},
            carry);
      });
    });
    const Index last = minimum(chunk * kSegmentChunk + (kSegmentChunk - 1), line.upper());
    terms = {chunk, pool.substitute(terms.position, {{line, last}}), load_of(pool, carries)};
  }
}

}  // namespace quorem::codegen::gpu
