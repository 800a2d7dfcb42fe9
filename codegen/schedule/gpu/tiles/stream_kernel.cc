#include "codegen/schedule/gpu/tiles/stream_kernel.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/math/arithmetic.h"
#include "codegen/math/transcendental/functions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {
namespace {

/// An invocation's block of a matrix, in row-major order. With one value for each row, every
/// invocation of that row has the same.
using RegisterBlock = Values;

class StreamWriter {
 public:
  StreamWriter(Pipeline& pipeline, StreamPlan plan, const Target& target)
      : pool_(pipeline.pool),
        plan_(std::move(plan)),
        rows_(plan_.rows),
        group_(pipeline, target, symbolic::element_count(plan_.task_shape()),
               rows_.invocations * kColumnInvocations),
        builder_(group_.builder()),
        task_(group_.coordinates(group_.task(), plan_.task_shape())),
        batch_(group_.root(), plan_.batch, task_) {
    const std::vector<Index> place =
        group_.coordinates(group_.invocation(), {rows_.invocations, kColumnInvocations});
    rows_.place = place[0];
    rows_.first = task_.back() * rows_.tile();
    plan_.chunk.place = place[1];
    row_values_ = loop_values(rows_);
  }

  Kernel run(const std::string& name) && {
    for (const Stream& pass : plan_.passes) {
      for (const Definition& definition : pass.before) write(definition, pass);
      write_chunks(pass);
      for (const Definition& definition : pass.after) write(definition, pass);
    }
    return group_.finish(name);
  }

 private:
  using LoopValues = std::vector<std::vector<Index>>;

  /// The values of a side's loops at each element that the invocation holds. Elements past the end
  /// repeat the last, so that their loads stay in bounds.
  LoopValues loop_values(const TileSide& side) {
    const Index count = total_elements(side.loops);
    LoopValues values;
    for (int number = 0; number < side.held; ++number) {
      const Index position = minimum(side.first + side.offset(number), count - 1);
      values.push_back(group_.coordinates(group_.name(position, count), shape_of(side.loops)));
    }
    return values;
  }

  void write_chunks(const Stream& pass) {
    std::set<int> carried;
    for (const auto& entry : registers_) carried.insert(entry.first);
    const auto gather_carried = [&] {
      Values all;
      for (const int array : carried) std::ranges::copy(registers_[array], std::back_inserter(all));
      return all;
    };
    const auto scatter_carried = [&](const Values& all) {
      std::erase_if(registers_, [&](const auto& entry) { return !carried.contains(entry.first); });
      auto next = all.begin();
      for (const int array : carried) {
        for (Value& value : registers_[array]) value = *next++;
      }
    };
    TileSide& chunk = plan_.chunk;
    const Index number = pool_.loop("s", simplify(ceil_divide(extent(pass.loop), chunk.tile())));
    chunk.loops = {pass.loop};
    chunk.first = number * chunk.tile();
    const Predicate is_visible =
        batch_.context().at(over(pass.guard, {slice_of(rows_), slice_of(chunk)}, true), 0);
    scatter_carried(builder_.loop(number, gather_carried(), [&](const Values& so_far) {
      const auto take_chunk = [&] {
        scatter_carried(so_far);
        for (const Definition& definition : pass.scoring) write(definition, pass);
        if (pass.softmax) update_softmax(*pass.softmax);
        for (const Definition& definition : pass.summing) write(definition, pass);
        return gather_carried();
      };
      return builder_.branch(is_visible, take_chunk, [&] { return so_far; });
    }));
  }

  void write(const Definition& definition, const Stream& pass) {
    const TileSide columns = plan_.columns_of(definition, pass);
    const Expression reduction = reduction_of(definition);
    if (reduction != nullptr) {
      reduction_ = reduction;
      reduced_ = columns.loops.empty() ? reduce_rows(reduction) : multiply(reduction, columns);
    }
    if (plan_.registers.contains(definition.array)) {
      registers_[definition.array] = evaluate(definition.value, columns);
    } else {
      // A row's scalar is the one element of its first invocation.
      store_tile(group_, batch_.context(), {rows_, columns}, definition, definition,
                 [&](EmitContext& context, int row, int first, int lanes) {
                   supply(context, definition.value, row, first, lanes);
                 });
    }
    reduction_ = nullptr;
  }

  /// Has `context` take from registers the loads and the reduction under `root`.
  void supply(EmitContext& context, Expression root, int row, int first, int lanes = 1) {
    const auto take = [&](Expression node, const RegisterBlock& block) {
      const int width = static_cast<int>(block.size()) / rows_.held;
      const auto own = block.begin() + (int64_t{row} * width) + (width == 1 ? 0 : first);
      context.remember(node, 0,
                       builder_.apply(Opcode::Build, {own, own + (width == 1 ? 1 : lanes)}));
    };
    for (const Expression node : nodes_of(root)) {
      if (node == reduction_) take(node, reduced_);
      if (node->kind != ExpressionNode::Kind::Load) continue;
      if (const auto found = registers_.find(node->number); found != registers_.end()) {
        take(node, found->second);
      }
    }
  }

  /// The largest parts of `root` that pass `test`.
  static std::vector<Expression> parts_of(Expression root,
                                          const std::function<bool(Expression)>& test) {
    std::vector<Expression> parts;
    std::vector<Expression> pending = {root};
    std::set<Expression> seen = {root};
    while (!pending.empty()) {
      const Expression node = pending.back();
      pending.pop_back();
      if (test(node)) {
        parts.push_back(node);
      } else if (node->kind == ExpressionNode::Kind::Apply) {
        for (const Expression operand : node->operands) {
          if (seen.insert(operand).second) pending.push_back(operand);
        }
      }
    }
    return parts;
  }

  /// The invocation's block of `root`. What is the same along a row or a column is computed once.
  RegisterBlock evaluate(Expression root, const TileSide& columns) {
    const auto varies_along_row = [&](Expression node) {
      return std::ranges::any_of(columns.loops,
                                 [&](const Index& loop) { return node->depends_on(loop); });
    };
    const std::vector<Expression> of_row =
        parts_of(root, [&](Expression node) { return !varies_along_row(node); });
    const std::vector<Expression> of_column = parts_of(root, [&](Expression node) {
      return varies_along_row(node) && !node->depends_on(rows_.loops[0]) &&
             std::ranges::count(nodes_of(node), reduction_) == 0 && !plan_.reads_registers(node);
    });
    const LoopValues column_values = loop_values(columns);
    std::deque<ElementContext> column_contexts;
    for (const std::vector<Index>& values : column_values) {
      column_contexts.emplace_back(batch_.context(), columns.loops, values);
    }
    RegisterBlock block;
    for (int row = 0; row < rows_.held; ++row) {
      ElementContext line(batch_.context(), rows_.loops, row_values_[row]);
      for (const Expression part : of_row) {
        supply(line.context(), part, row, 0);
        line.context().value(part, 0);
      }
      for (int column = 0; column < columns.held; ++column) {
        ElementContext element(line.context(), columns.loops, column_values[column]);
        for (const Expression part : of_column) {
          element.context().remember(part, 0, column_contexts[column].context().value(part, 0));
        }
        supply(element.context(), root, row, column);
        block.push_back(element.context().value(root, 0));
      }
    }
    return block;
  }

  /// A chunk's block of `term`, with `otherwise` where `guard` fails and past the end.
  RegisterBlock masked_terms(RegisterBlock terms, const Predicate& guard,
                             const Literal& otherwise) {
    const TileSide& chunk = plan_.chunk;
    auto term = terms.begin();
    for (int row = 0; row < rows_.held; ++row) {
      for (int column = 0; column < chunk.held; ++column, ++term) {
        const Index position = chunk.first + chunk.offset(column);
        const Predicate counts =
            substitute(guard, {{rows_.loops[0], rows_.first + rows_.offset(row)},
                               {chunk.loops[0], position}}) &
            less(position, extent(chunk.loops[0]));
        *term = builder_.apply(Opcode::Select, {builder_.condition(at_batch(counts)), *term,
                                                builder_.constant(otherwise)});
      }
    }
    return terms;
  }

  Predicate at_batch(const Predicate& predicate) { return batch_.context().at(predicate, 0); }

  RegisterBlock multiply(Expression sum, const TileSide& columns) {
    TileProduct product = plan_.products.at(sum);
    product.sides = {rows_, columns};
    ProductWriter writer(group_, batch_.context(), plan_.arrays, product);
    if (product.resident_terms == 0) return writer.add_all();
    const Predicate guard = conditions_on(sum->predicate, columns.loops, false);
    return writer.add_resident(plan_.chunk, masked_terms(evaluate(product.factors[0], plan_.chunk),
                                                         guard, {.dtype = sum->dtype}));
  }

  RegisterBlock reduce_rows(Expression reduction) {
    const RegisterBlock terms =
        masked_terms(evaluate(reduction->operands[0], plan_.chunk), reduction->predicate,
                     identity(reduction->operation, reduction->dtype));
    return all_reduce(terms, [&](Value left, Value right) {
      return compute(builder_, reduction->operation, reduction->dtype, {left, right});
    });
  }

  /// Combines each row of a chunk: in the invocation, by subgroup shuffles, and then through shared
  /// memory if a subgroup is narrower than a row.
  RegisterBlock all_reduce(const RegisterBlock& terms,
                           const std::function<Value(Value, Value)>& combine) {
    const int reach = std::min(builder_.target().gpu.subgroup, kColumnInvocations);
    RegisterBlock totals;
    for (auto term = terms.begin(); term != terms.end(); term += plan_.chunk.held) {
      Value total = std::accumulate(term + 1, term + plan_.chunk.held, *term, combine);
      for (int distance = 1; distance < reach; distance *= 2) {
        total = combine(total, builder_.exchange(total, distance));
      }
      totals.push_back(total);
    }
    const int parts = kColumnInvocations / reach;
    if (parts == 1) return totals;
    const int memory = plan_.arrays.memory(group_, terms[0].type.dtype, SharedArrays::Use::Totals);
    const Index& place = plan_.chunk.place;
    group_.workspace().when(less(remainder(place, reach), 1), [&] {
      for (int row = 0; row < rows_.held; ++row) {
        builder_.store({memory, rows_.offset(row) * parts + floor_divide(place, reach)},
                       totals[row]);
      }
    });
    builder_.barrier();
    for (int row = 0; row < rows_.held; ++row) {
      totals[row] = builder_.load({memory, rows_.offset(row) * parts});
      for (int part = 1; part < parts; ++part) {
        totals[row] =
            combine(totals[row], builder_.load({memory, rows_.offset(row) * parts + part}));
      }
    }
    builder_.barrier();
    return totals;
  }

  /// One step of online softmax, which replaces a chunk's scores by their weights.
  void update_softmax(const OnlineSoftmax& softmax) {
    const DType dtype = softmax.scores->dtype;
    const auto number = [&](Value value) { return Number(builder_, value); };
    const auto larger = [&](Value left, Value right) {
      return greater(number(left), number(right)).value();
    };
    const Literal least = identity(Operation::Maximum, dtype);
    const Number lowest = number(builder_.constant(lowest_running_max(dtype)));
    RegisterBlock& scores = registers_.at(softmax.scores->number);
    RegisterBlock& maxima = registers_.at(softmax.running_max->number);
    RegisterBlock visible = masked_terms(scores, softmax.guard, least);
    // This drops each NaN, so that all the invocations of a row agree on its maximum.
    for (Value& score : visible) score = larger(score, builder_.constant(least));
    const RegisterBlock peaks = all_reduce(visible, larger);
    for (int row = 0; row < rows_.held; ++row) {
      const Number old = greater(number(maxima[row]), lowest);
      maxima[row] = larger(peaks[row], maxima[row]);
      const Number used = greater(number(maxima[row]), lowest);
      registers_.at(softmax.rescale->number)[row] = exp_of_nonpositive(old - used).value();
      for (Value& score : std::span(scores).subspan(row * plan_.chunk.held, plan_.chunk.held)) {
        score = exp_of_nonpositive(number(score) - used, softmax.halvings).value();
      }
    }
    registers_.at(softmax.chunk_sum->number) =
        all_reduce(masked_terms(scores, softmax.guard, {.dtype = dtype}),
                   [&](Value left, Value right) { return (number(left) + number(right)).value(); });
  }

  ExpressionPool& pool_;
  StreamPlan plan_;
  TileSide& rows_;
  Workgroup group_;
  Builder& builder_;
  /// The batch's coordinates, and then the number of the tile of rows.
  std::vector<Index> task_;
  ElementContext batch_;
  LoopValues row_values_;
  /// By array.
  std::map<int, RegisterBlock> registers_;
  /// The reduction of the definition that is being written, and its values.
  Expression reduction_ = nullptr;
  RegisterBlock reduced_;
};

}  // namespace

Kernel write_stream(Pipeline& pipeline, StreamPlan plan, const Target& target,
                    const std::string& name) {
  return StreamWriter(pipeline, std::move(plan), target).run(name);
}

}  // namespace quorem::codegen::gpu
