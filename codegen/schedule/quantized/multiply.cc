#include "codegen/schedule/quantized/multiply.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <optional>
#include <vector>

#include "codegen/quantized/decode.h"
#include "codegen/schedule/quantized/unpacker.h"
#include "codegen/schedule/strategies/strategy.h"
#include "codegen/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

using Numbers = std::vector<Number>;

/// So that a task writes whole cache lines of each token's results.
constexpr int64_t kLeastRows = 32;
/// With fewer tokens, unpacking would show; with more, their sums would leave the first cache.
constexpr int64_t kLeastTokens = 64;
constexpr int64_t kMostTokens = 128;
/// Weights come from memory, so one counts as this many instructions in sharing out the work.
constexpr int64_t kWeightWork = 16;
/// One stream of prefetches gets only three quarters of what memory gives a core.
constexpr int kStreams = 4;

/// Adds a span's terms to the sums of a register of rows, given a token's record.
using SpanAdder = std::function<Number(const Numbers& record, Number sums)>;

class ProductWriter {
 public:
  ProductWriter(Workspace& workspace, const BlockProduct& product, const Activations& activations)
      : workspace_(workspace),
        builder_(workspace.builder()),
        product_(product),
        activations_(activations),
        layout_(product.layout()),
        lanes_(workspace.target().vector_bytes / 4),
        rows_(extent(product.row).offset()),
        blocks_(extent(product.depth).offset() / layout_.size) {
    // A span takes eight registers, and the words of a record serve two spans for the price of one.
    if (product.token && workspace.target().vector_registers >= 32 &&
        rows_ >= int64_t{2} * lanes_) {
      vectors_ = 2;
    }
  }

  void write() {
    const Domain task = workspace_.distribute(task_tiles());
    const Range rows = task[product_.row];
    const Range tokens = product_.token ? task[*product_.token] : Range{0, 1, 1};
    // The last rows are computed as part of a whole tile, which may start before the task does.
    const int64_t pitch = width() + rows.size;
    const int results = workspace_.scratch(DType::Float32, tokens.size * pitch);
    const auto address = [&](const Index& token, const Index& row) {
      return (token - tokens.begin) * pitch + (row - rows.begin) + width();
    };
    for (const Index& loop : product_.batch) batch_values_.emplace_back(loop, task[loop].begin);
    const Tile tile{product_.row, width()};
    workspace_.for_tiles({&tile, 1}, task, [&](const Domain& part) {
      Index first = part[product_.row].begin;
      if (rows_ % width() != 0) first = simplify(minimum(first, rows_ - width()));
      const auto keep = [&](const Index& token, const Values& sums) {
        store({workspace_.memory(results), address(token, first)}, sums);
      };
      product_.token ? sum_tokens(first, task, keep) : keep(0, sum_one_token(first));
    });

    ExpressionPool& pool = workspace_.pool();
    Definition rest = product_.definition;
    const Expression result =
        pool.load(DType::Float32, results, {address(product_.token.value_or(0), product_.row)});
    rest.value = expand_decodes(pool, pool.replace(rest.value, reduction_of(rest), result));
    write_definition(workspace_, rest, task);
  }

 private:
  int width() const { return lanes_ * vectors_; }

  Tiling task_tiles() const {
    const Target& target = workspace_.target();
    const int64_t depth = extent(product_.depth).offset();
    Tiling tiles = unit_tiles(product_.batch);
    if (product_.token) {
      const int64_t token_bytes = depth / activations_.span() * activations_.record_words() * 4;
      const int64_t fitting =
          std::clamp(target.level2_bytes / token_bytes, kLeastTokens, kMostTokens);
      tiles.push_back({*product_.token, static_cast<int64_t>(std::bit_floor<uint64_t>(fitting))});
    }
    const int64_t rows = std::max(target.task_work / kWeightWork / depth, kLeastRows);
    tiles.push_back({product_.row, round_up(rows, width())});
    return tiles;
  }

  Values zeros() const { return Values(vectors_, builder_.constant({DType::Float32}, lanes_)); }

  Values load(const Location& location) const {
    Values vectors;
    for (int64_t lane = 0; lane < width(); lane += lanes_) {
      vectors.push_back(builder_.load({location.memory, location.address + lane}, lanes_));
    }
    return vectors;
  }

  void store(Location location, const Values& vectors) const {
    for (const Value vector : vectors) {
      builder_.store(location, vector);
      location.address = location.address + lanes_;
    }
  }

  /// Gives a token's sums with one span added.
  using Step = std::function<Values(const Index& token, Values sums)>;

  /// One token's sums stay in registers.
  Values sum_one_token(const Index& first) {
    const auto add_block = [&](const Index& block, Values sums) {
      for_spans(first, block, [&](const Step& step) { sums = step(0, sums); });
      return sums;
    };
    const bool peels = Unpacker::reaches_back(layout_, workspace_.target()) && blocks_ > 1;
    const Index block = workspace_.pool().variable("b", peels ? 1 : 0, blocks_ - 1);
    return builder_.loop(block, peels ? add_block(0, zeros()) : zeros(),
                         [&](const Values& sums) { return add_block(block, sums); });
  }

  void sum_tokens(const Index& first, const Domain& task,
                  const std::function<void(const Index&, const Values&)>& keep) {
    const Index& loop = product_.token.value();
    const Range tokens = task[loop];
    const int sums = workspace_.memory(workspace_.scratch(DType::Float32, tokens.size * width()));
    const auto for_tokens = [&](const std::function<void(const Index&, const Location&)>& body) {
      for_each(workspace_, task, {&loop, 1}, [&](const symbolic::Substitution& values) {
        const Index& token = values.front().second;
        body(token, {sums, (token - tokens.begin) * width()});
      });
    };
    for_tokens([&](const Index&, const Location& own) { store(own, zeros()); });
    const Index block = workspace_.pool().loop("b", blocks_);
    builder_.loop(block, {}, [&](const Values&) {
      for_spans(first, block, [&](const Step& step) {
        for_tokens(
            [&](const Index& token, const Location& own) { store(own, step(token, load(own))); });
      });
      return Values();
    });
    for_tokens([&](const Index& token, const Location& own) { keep(token, load(own)); });
  }

  Index row_start(const Index& row) const {
    symbolic::Substitution values = batch_values_;
    values.emplace_back(product_.row, row);
    return simplify(substitute(first_byte(product_.weights, product_.depth), values));
  }

  /// Unpacks each span of one block of the rows from `first` on, and has `use` add it to tokens.
  void for_spans(const Index& first, const Index& block,
                 const std::function<void(const Step&)>& use) {
    const int weights = workspace_.memory(product_.weights->number);
    std::vector<Unpacker> unpackers;
    for (int row = 0; row < width(); row += lanes_) {
      std::vector<Index> starts(lanes_, block * layout_.bytes);
      for (int lane = 0; lane < lanes_; ++lane)
        starts[lane] = starts[lane] + row_start(first + row + lane);
      unpackers.emplace_back(builder_, layout_, weights, std::move(starts), bounds(block).lower > 0);
    }
    const int spans = layout_.size / activations_.span();
    for (int span = 0; span < spans; ++span) {
      prefetch(first, block, span, spans);
      std::vector<SpanAdder> adders;
      for (Unpacker& unpacker : unpackers) {
        const int element = span * activations_.span();
        adders.push_back(activations_.are_bytes() ? byte_adder(unpacker, element)
                                                  : float_adder(unpacker, element));
      }
      use([&](const Index& token, Values sums) {
        const Numbers record = load_record(block * spans + span, token);
        for (size_t k = 0; k < sums.size(); ++k)
          sums[k] = adders[k](record, {builder_, sums[k]}).value();
        return sums;
      });
    }
  }

  /// Rows side by side share pages, so the hardware cannot follow them. The next tile is fetched
  /// in step with this one's blocks, as a few streams that it can.
  void prefetch(const Index& first, const Index& block, int span, int spans) const {
    const Index start = row_start(first);
    const int64_t row_bytes = blocks_ * layout_.bytes;
    if (row_start(first + 1) - start != Index(row_bytes)) return;
    const int64_t share = int64_t{width()} / kStreams * layout_.bytes;
    const int64_t lines = kStreams * divide_up(share, kLineBytes);
    for (int64_t line = lines * span / spans; line < lines * (span + 1) / spans; ++line) {
      const Index stream = start + width() * row_bytes + line % kStreams * blocks_ * share;
      builder_.prefetch({workspace_.memory(product_.weights->number),
                         stream + block * share + line / kStreams * kLineBytes});
    }
  }

  Numbers load_record(const Index& span, const Index& token) const {
    const Index start = simplify(substitute(activations_.address(span, token), batch_values_));
    Numbers words;
    for (int word = 0; word < activations_.record_words(); ++word) {
      words.emplace_back(builder_,
                         builder_.load({workspace_.memory(activations_.array()), start + word}));
    }
    return words;
  }

  /// Within a group the scales are constant, so its terms are summed as integers.
  SpanAdder byte_adder(Unpacker& unpacker, int first) const {
    struct Group {
      Numbers operands;
      Number scale;
      std::optional<Number> offset;
    };
    std::vector<Group> groups;
    for (int start = first; start < first + activations_.span(); start += layout_.group) {
      Numbers operands;
      for (int k = 0; k < layout_.group; k += 4) {
        operands.push_back(activations_.dot().operand(unpacker.quants(start + k)));
      }
      groups.push_back({operands, unpacker.coefficient(layout_.scale, start)});
      if (layout_.offset) groups.back().offset = unpacker.coefficient(*layout_.offset, start);
    }
    return [this, groups](const Numbers& record, Number sums) {
      std::optional<Number> total;
      const ByteDot& dot = activations_.dot();
      for (int number = 0; number < std::ssize(groups); ++number) {
        const auto& [operands, scale, offset] = groups[number];
        const Number byte_sum = record[activations_.sum_word(number)].broadcast(lanes_);
        Number products = offset ? byte_sum.constant(0).broadcast(lanes_) : byte_sum;
        for (int digit = 0; digit < dot.digit_count(); ++digit) {
          const int word = activations_.digit_word(digit, number * layout_.group);
          products = dot.add(operands, std::span(record).subspan(word), digit, products);
        }
        products = products.convert(DType::Float32);
        total = total ? multiply_add(products, scale, *total) : products * scale;
        if (offset) total = multiply_add(byte_sum.bitcast(DType::Float32), *offset, *total);
      }
      const Number scale = record[activations_.scale_word()].broadcast(lanes_);
      return multiply_add(total.value(), scale.bitcast(DType::Float32), sums);
    };
  }

  /// Each weight takes the very value that decoding gives it.
  SpanAdder float_adder(Unpacker& unpacker, int first) const {
    Numbers weights;
    const Number scale = unpacker.coefficient(layout_.scale, first);
    for (int k = 0; k < activations_.span(); ++k) {
      const Number quant =
          byte_value(unpacker.quants(first + (k / 4 * 4)), k % 4, layout_.quant.zero);
      weights.push_back(
          layout_.offset ? multiply_add(quant, scale, unpacker.coefficient(*layout_.offset, first))
                         : quant * scale);
    }
    return [weights](const Numbers& record, Number sums) {
      Number total = weights[0] * record[0];
      for (size_t k = 1; k < weights.size(); ++k)
        total = multiply_add(weights[k], record[k], total);
      return sums + total;
    };
  }

  Workspace& workspace_;
  Builder& builder_;
  const BlockProduct& product_;
  const Activations& activations_;
  const Layout& layout_;
  int lanes_;
  int64_t rows_;
  int64_t blocks_;
  /// Registers of rows that are computed together.
  int vectors_ = 1;
  symbolic::Substitution batch_values_;
};

}  // namespace

void write_block_product(Workspace& workspace, const BlockProduct& product,
                         const Activations& activations) {
  ProductWriter(workspace, product, activations).write();
}

}  // namespace quorem::codegen
