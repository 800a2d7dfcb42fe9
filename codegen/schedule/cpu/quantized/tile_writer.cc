#include "codegen/schedule/cpu/quantized/tile_writer.h"

#include <vector>

#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// One stream of prefetches reaches only three quarters of a core's memory bandwidth.
constexpr int kStreams = 4;

/// A span of weights takes eight registers. With room for two, each load of a record serves both.
int vectors_in_tile(int64_t rows, const Target& target) {
  return target.vector_registers >= 32 && rows >= 2 * target.vector_bytes / 4 ? 2 : 1;
}

}  // namespace

TileWriter::TileWriter(Workspace& workspace, const BlockProduct& product,
                       const Activations& activations)
    : ProductWriter(workspace, product, activations),
      vectors_(vectors_in_tile(rows_, workspace.target())) {}

void TileWriter::multiply(const FactorReader& reader, const IterationDomain& task, int64_t tokens,
                          const Keep& keep) {
  const int memory = workspace_.memory(workspace_.scratch(DType::Float32, tokens * width()));
  const auto sums = [&](const Index& place) { return Location{memory, place * width()}; };
  const Tile tile{product_.row, width()};
  workspace_.for_tiles({&tile, 1}, task, [&](const IterationDomain& part) {
    const Index begin = part[product_.row].begin;
    const Index first = rows_ % width() == 0 ? begin : simplify(minimum(begin, rows_ - width()));
    for_tokens([&](const symbolic::Substitution&, const Index& place) {
      builder_.store(sums(place), builder_.constant({DType::Float32}, width()));
    });
    const Index block = workspace_.pool().loop("b", blocks_);
    workspace_.loop(block, [&] {
      for_spans(reader, first, block, [&](const Numbers& words, const Index& span) {
        for_tokens([&](const symbolic::Substitution& token, const Index& place) {
          const Value so_far = builder_.load(sums(place), width());
          builder_.store(sums(place),
                         reader.add(words, block * spans_.in_block() + span, token, so_far));
        });
      });
    });
    for_tokens([&](const symbolic::Substitution& token, const Index& place) {
      keep(token, first, begin, builder_.load(sums(place), width()));
    });
  });
}

void TileWriter::for_spans(const FactorReader& reader, const Index& first, const Index& block,
                           const std::function<void(const Numbers&, const Index& span)>& use) {
  ExpressionPool& pool = workspace_.pool();
  // A block's prefetches are shared between the unpacking of each vector and each span's products.
  const int steps = spans_.in_block() * (vectors_ + 1);
  int memory = -1;
  int64_t count = 0;
  const Index part = pool.loop("p", vectors_);
  workspace_.loop(part, [&] {
    std::vector<Index> rows(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) rows[lane] = first + part * lanes_ + lane;
    Unpacker unpacker = reader.unpacker(rows, block);
    Index address = part * lanes_;
    for (int span = 0; span < spans_.in_block(); ++span) {
      prefetch(reader, first, block * steps + part * spans_.in_block() + span, steps);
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
    prefetch(reader, first, block * steps + vectors_ * spans_.in_block() + span, steps);
    Numbers words;
    for (int word = 0; word < count; ++word) {
      words.emplace_back(builder_,
                         builder_.load({memory, (span * count + word) * width()}, width()));
    }
    use(words, span);
  });
}

// The hardware prefetcher cannot follow many rows that share pages. So the next tile is prefetched
// as a few sequential streams, a little at each of a block's `steps`: a burst would fill the miss
// buffers and stall the arithmetic.
void TileWriter::prefetch(const FactorReader& reader, const Index& first, const Index& step,
                          int steps) const {
  const Index start = reader.row_start(first);
  const int64_t row_bytes = blocks_ * layout_.bytes;
  if (reader.row_start(first + 1) - start != Index(row_bytes)) return;
  const int64_t rows = width() / kStreams;
  const int64_t share = divide_up(rows * layout_.bytes, steps);
  for (int64_t byte = 0; byte < share; byte += kLineBytes) {
    for (int stream = 0; stream < kStreams; ++stream) {
      reader.prefetch(start + step * share + ((width() + stream * rows) * row_bytes + byte));
    }
  }
}

}  // namespace quorem::codegen
