#include <algorithm>
#include <bit>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/decode.h"
#include "codegen/schedule/cpu/quantized/multiply.h"
#include "codegen/schedule/cpu/quantized/tile_writer.h"
#include "codegen/schedule/cpu/strategies/strategy.h"

namespace quorem::codegen {
namespace {

/// Tokens in a tile. With fewer, unpacking would dominate; with more, their sums would leave L1.
constexpr int64_t kLeastTokens = 64;
constexpr int64_t kMostTokens = 128;

class MatrixWriter final : TileWriter {
 public:
  MatrixWriter(Workspace& workspace, const BlockProduct& product, const Activations& activations)
      : TileWriter(workspace, product, activations),
        token_(product.token.value()),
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
    multiply(
        reader_, task_, tokens.size,
        [&](const symbolic::Substitution& token, const Index& first, const Index&, Value sums) {
          builder_.store({workspace_.memory(results), address(token.front().second, first)}, sums);
        });

    ExpressionPool& pool = workspace_.pool();
    Definition rest = product_.definition;
    const Expression result = pool.load(DType::Float32, results, {address(token_, product_.row)});
    rest.value = expand_decodes(pool, pool.replace(rest.value, reduction_of(rest), result));
    write_definition(workspace_, rest, task_);
  }

 private:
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

  void for_tokens(const TokenBody& body) override {
    for_each(workspace_, task_, {&token_, 1}, [&](const symbolic::Substitution& token) {
      body(token, token.front().second - task_[token_].begin);
    });
  }

  Index token_;
  IterationDomain task_;
  FactorReader reader_;
};

}  // namespace

void write_matrix_product(Workspace& workspace, const BlockProduct& product,
                          const Activations& activations) {
  MatrixWriter(workspace, product, activations).write();
}

}  // namespace quorem::codegen
