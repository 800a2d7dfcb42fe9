#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/decode.h"
#include "codegen/schedule/cpu/quantized/multiply.h"
#include "codegen/schedule/cpu/quantized/product_writer.h"
#include "codegen/schedule/cpu/quantized/reader.h"
#include "codegen/schedule/cpu/strategies/strategy.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// Tokens in a tile. With fewer, unpacking would dominate; with more, their sums would leave L1.
constexpr int64_t kLeastTokens = 64;
constexpr int64_t kMostTokens = 128;
/// One stream of prefetches reaches only three quarters of a core's memory bandwidth.
constexpr int kStreams = 4;

/// A span of weights takes eight registers. With room for two, each load of a record serves both.
int vectors_in_tile(int64_t rows, const Target& target) {
  return target.vector_registers >= 32 && rows >= 2 * target.vector_bytes / 4 ? 2 : 1;
}

class MatrixWriter : ProductWriter {
 public:
  MatrixWriter(Workspace& workspace, const BlockProduct& product, const Activations& activations)
      : ProductWriter(workspace, product, activations),
        token_(product.token.value()),
        vectors_(vectors_in_tile(rows_, workspace.target())),
        task_(workspace.distribute(task_tiles())),
        reader_(workspace, product, activations, task_) {}

  void write() {
    const Range rows = task_[product_.row];
    const Range tokens = task_[token_];
    // The last rows are computed as part of a whole tile, which may start before the task does.
    const int64_t pitch = width() + rows.size;
    const int results = workspace_.scratch(DType::Float32, tokens.size * pitch);
    const auto address = [&](const Index& token, const Index& row) {
      return (token - tokens.begin) * pitch + (row - rows.begin) + width();
    };
    const Tile tile{product_.row, width()};
    workspace_.for_tiles({&tile, 1}, task_, [&](const IterationDomain& part) {
      Index first = part[product_.row].begin;
      if (rows_ % width() != 0) first = simplify(minimum(first, rows_ - width()));
      const auto keep = [&](const Index& token, Value sums) {
        builder_.store({workspace_.memory(results), address(token, first)}, sums);
      };
      sum_tokens(first, keep);
    });

    ExpressionPool& pool = workspace_.pool();
    Definition rest = product_.definition;
    const Expression result = pool.load(DType::Float32, results, {address(token_, product_.row)});
    rest.value = expand_decodes(pool, pool.replace(rest.value, reduction_of(rest), result));
    write_definition(workspace_, rest, task_);
  }

 private:
  int width() const { return lanes_ * vectors_; }

  Tiling task_tiles() const {
    const Target& target = workspace_.target();
    Tiling tiles = unit_tiles(product_.batch);
    const int64_t token_bytes =
        std::max<int64_t>(blocks_, 1) * spans_.in_block() * spans_.record_words() * 4;
    const int64_t fitting =
        std::clamp(target.level2_bytes / token_bytes, kLeastTokens, kMostTokens);
    tiles.push_back({token_, static_cast<int64_t>(std::bit_floor<uint64_t>(fitting))});
    tiles.push_back({product_.row, round_up(rows_in_task(product_, target), width())});
    return tiles;
  }

  Value zeros() const { return builder_.constant({DType::Float32}, width()); }

  /// Unpacks one block of a tile into scratch, and gives `use` each span from there. Without
  /// scratch, the later spans would stay live and spill the current one.
  void for_spans(const Index& first, const Index& block,
                 const std::function<void(const Numbers&, const Index& span)>& use) {
    ExpressionPool& pool = workspace_.pool();
    int memory = -1;
    int64_t count = 0;
    const Index part = pool.loop("p", vectors_);
    prefetch(first, block);
    workspace_.loop(part, [&] {
      std::vector<Index> rows(lanes_);
      for (int lane = 0; lane < lanes_; ++lane) rows[lane] = first + part * lanes_ + lane;
      Unpacker unpacker = reader_.unpacker(rows, block);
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
    });
    const Index span = pool.loop("s", spans_.in_block());
    workspace_.loop(span, [&] {
      Numbers words;
      for (int word = 0; word < count; ++word) {
        words.emplace_back(builder_,
                           builder_.load({memory, (span * count + word) * width()}, width()));
      }
      use(words, span);
    });
  }

  void sum_tokens(const Index& first, const std::function<void(const Index&, Value)>& keep) {
    const Range tokens = task_[token_];
    const int sums = workspace_.memory(workspace_.scratch(DType::Float32, tokens.size * width()));
    const auto for_tokens = [&](const std::function<void(const Index&, const Location&)>& body) {
      for_each(workspace_, task_, {&token_, 1}, [&](const symbolic::Substitution& values) {
        const Index& token = values.front().second;
        body(token, {sums, (token - tokens.begin) * width()});
      });
    };
    for_tokens([&](const Index&, const Location& own) { builder_.store(own, zeros()); });
    const Index block = workspace_.pool().loop("b", blocks_);
    workspace_.loop(block, [&] {
      for_spans(first, block, [&](const Numbers& words, const Index& span) {
        for_tokens([&](const Index& token, const Location& own) {
          const Value so_far = builder_.load(own, width());
          builder_.store(own, reader_.add(words, block * spans_.in_block() + span, token, so_far));
        });
      });
    });
    for_tokens(
        [&](const Index& token, const Location& own) { keep(token, builder_.load(own, width())); });
  }

  /// The hardware prefetcher cannot follow many rows that share pages. So the next tile is
  /// prefetched in step with this one's blocks, as a few sequential streams.
  void prefetch(const Index& first, const Index& block) const {
    const Index start = reader_.row_start(first);
    const int64_t row_bytes = blocks_ * layout_.bytes;
    if (reader_.row_start(first + 1) - start != Index(row_bytes)) return;
    const int64_t share = int64_t{width()} / kStreams * layout_.bytes;
    for (int64_t byte = 0; byte < share; byte += kLineBytes) {
      for (int stream = 0; stream < kStreams; ++stream) {
        reader_.prefetch(start + width() * row_bytes + (block + stream * blocks_) * share + byte);
      }
    }
  }

  Index token_;
  /// How many SIMD vectors of rows are computed together.
  int vectors_;
  IterationDomain task_;
  FactorReader reader_;
};

}  // namespace

void write_matrix_product(Workspace& workspace, const BlockProduct& product,
                          const Activations& activations) {
  MatrixWriter(workspace, product, activations).write();
}

}  // namespace quorem::codegen
