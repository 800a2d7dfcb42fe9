#include "codegen/schedule/quantized/multiply.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>
#include <vector>

#include "codegen/quantized/decode.h"
#include "codegen/schedule/strategies/strategy.h"
#include "codegen/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// So that a task writes whole cache lines of each token's results.
constexpr int64_t kLeastRows = 32;
/// With fewer tokens, unpacking would show; with more, their sums would leave the first cache.
constexpr int64_t kLeastTokens = 64;
constexpr int64_t kMostTokens = 128;
/// Weights come from memory, so one counts as this many instructions in sharing out the work.
constexpr int64_t kWeightWork = 16;
/// One stream of prefetches gets only three quarters of what memory gives a core.
constexpr int kStreams = 4;

class ProductWriter {
 public:
  ProductWriter(Workspace& workspace, const BlockProduct& product, const Activations& activations)
      : workspace_(workspace),
        builder_(workspace.builder()),
        product_(product),
        activations_(activations),
        spans_(activations.spans()),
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
      const auto keep = [&](const Index& token, Value sums) {
        builder_.store({workspace_.memory(results), address(token, first)}, sums);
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
      const int64_t token_bytes = depth / spans_.size() * spans_.record_words() * 4;
      const int64_t fitting =
          std::clamp(target.level2_bytes / token_bytes, kLeastTokens, kMostTokens);
      tiles.push_back({*product_.token, static_cast<int64_t>(std::bit_floor<uint64_t>(fitting))});
    }
    const int64_t rows = std::max(target.task_work / kWeightWork / depth, kLeastRows);
    tiles.push_back({product_.row, round_up(rows, width())});
    return tiles;
  }

  Value zeros() const { return builder_.constant({DType::Float32}, width()); }

  Value add(const Numbers& span, const Index& number, const Index& token, Value sums) const {
    return spans_.add(span, load_record(number, token), {builder_, sums}).value();
  }

  /// One token's sums stay in a register.
  Value sum_one_token(const Index& first) {
    const auto add_block = [&](const Index& block, Value sums) {
      Unpacker unpacker = unpacker_for(first, block);
      for (int span = 0; span < spans_.in_block(); ++span) {
        prefetch(first, block, span);
        sums = add(spans_.unpack(unpacker, span), block * spans_.in_block() + span, 0, sums);
      }
      return Values{sums};
    };
    const bool peels = Unpacker::reaches_back(layout_, workspace_.target()) && blocks_ > 1;
    const Index block = workspace_.pool().variable("b", peels ? 1 : 0, blocks_ - 1);
    return builder_.loop(block, peels ? add_block(0, zeros()) : Values{zeros()},
                         [&](const Values& sums) { return add_block(block, sums[0]); })[0];
  }

  /// Unpacks one block of a tile into scratch, and gives `use` each span from there. Straight from
  /// the unpacker, the later spans would crowd this one out of the registers.
  void for_spans(const Index& first, const Index& block,
                 const std::function<void(const Numbers&, const Index& span)>& use) {
    ExpressionPool& pool = workspace_.pool();
    int memory = -1;
    int64_t count = 0;
    const Index part = pool.loop("p", vectors_);
    for (int span = 0; span < spans_.in_block(); ++span) prefetch(first, block, span);
    builder_.loop(part, {}, [&](const Values&) {
      Unpacker unpacker = unpacker_for(first + part * lanes_, block);
      Index address = part * lanes_;
      for (int span = 0; span < spans_.in_block(); ++span) {
        const Numbers words = spans_.unpack(unpacker, span);
        if (span == 0) {
          count = std::ssize(words);
          memory = workspace_.memory(
              workspace_.scratch(DType::UInt32, spans_.in_block() * count * width()));
        }
        for (const Number word : words) {
          builder_.store({memory, address}, word.value());
          address = address + width();
        }
      }
      return Values();
    });
    const Index span = pool.loop("s", spans_.in_block());
    builder_.loop(span, {}, [&](const Values&) {
      Numbers words;
      for (int word = 0; word < count; ++word) {
        words.emplace_back(builder_,
                           builder_.load({memory, (span * count + word) * width()}, width()));
      }
      use(words, span);
      return Values();
    });
  }

  void sum_tokens(const Index& first, const Domain& task,
                  const std::function<void(const Index&, Value)>& keep) {
    const Index& loop = product_.token.value();
    const Range tokens = task[loop];
    const int sums = workspace_.memory(workspace_.scratch(DType::Float32, tokens.size * width()));
    const auto for_tokens = [&](const std::function<void(const Index&, const Location&)>& body) {
      for_each(workspace_, task, {&loop, 1}, [&](const symbolic::Substitution& values) {
        const Index& token = values.front().second;
        body(token, {sums, (token - tokens.begin) * width()});
      });
    };
    for_tokens([&](const Index&, const Location& own) { builder_.store(own, zeros()); });
    const Index block = workspace_.pool().loop("b", blocks_);
    builder_.loop(block, {}, [&](const Values&) {
      for_spans(first, block, [&](const Numbers& words, const Index& span) {
        for_tokens([&](const Index& token, const Location& own) {
          const Value so_far = builder_.load(own, width());
          builder_.store(own, add(words, block * spans_.in_block() + span, token, so_far));
        });
      });
      return Values();
    });
    for_tokens(
        [&](const Index& token, const Location& own) { keep(token, builder_.load(own, width())); });
  }

  Index row_start(const Index& row) const {
    symbolic::Substitution values = batch_values_;
    values.emplace_back(product_.row, row);
    return simplify(substitute(first_byte(product_.weights, product_.depth), values));
  }

  /// Of one block of a register's worth of rows.
  Unpacker unpacker_for(const Index& first, const Index& block) const {
    std::vector<Index> starts;
    starts.reserve(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) {
      starts.push_back(row_start(first + lane) + block * layout_.bytes);
    }
    return {builder_, layout_, workspace_.memory(product_.weights->number), std::move(starts),
            bounds(block).lower > 0};
  }

  /// Rows side by side share pages, so the hardware cannot follow them. The next tile is fetched
  /// in step with this one's blocks, as a few streams that it can.
  void prefetch(const Index& first, const Index& block, int span) const {
    const Index start = row_start(first);
    const int64_t row_bytes = blocks_ * layout_.bytes;
    if (row_start(first + 1) - start != Index(row_bytes)) return;
    const int64_t share = int64_t{width()} / kStreams * layout_.bytes;
    const int64_t lines = kStreams * divide_up(share, kLineBytes);
    for (int64_t line = lines * span / spans_.in_block();
         line < lines * (span + 1) / spans_.in_block(); ++line) {
      const Index stream = start + width() * row_bytes + line % kStreams * blocks_ * share;
      builder_.prefetch({workspace_.memory(product_.weights->number),
                         stream + block * share + line / kStreams * kLineBytes});
    }
  }

  Numbers load_record(const Index& span, const Index& token) const {
    const Index start = simplify(substitute(activations_.address(span, token), batch_values_));
    Numbers words;
    for (int word = 0; word < spans_.record_words(); ++word) {
      words.emplace_back(builder_,
                         builder_.load({workspace_.memory(activations_.array()), start + word}));
    }
    return words;
  }

  Workspace& workspace_;
  Builder& builder_;
  const BlockProduct& product_;
  const Activations& activations_;
  const Spans& spans_;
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
