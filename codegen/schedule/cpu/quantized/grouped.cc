#include <algorithm>
#include <iterator>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/cpu/quantized/multiply.h"
#include "codegen/schedule/cpu/quantized/tile_writer.h"

namespace quorem::codegen {
namespace {

/// The most vectors that a task looks through for those that pick its matrix.
constexpr double kMostRouted = 2048;
/// The rows of a task, which are enough to hide that search.
constexpr int64_t kGroupRows = 256;

/// The loops of the batch that change the weights only by picking another matrix.
std::vector<Index> routing_loops(const BlockProduct& product) {
  std::vector<Index> loops;
  std::ranges::copy_if(product.batch, std::back_inserter(loops), [&](const Index& loop) {
    return product.selection->operands[0]->depends_on(loop) && !product.weights->depends_on(loop);
  });
  return loops;
}

/// A task has some rows of one matrix. Its tokens are the vectors that pick that matrix.
class GroupedWriter final : TileWriter {
 public:
  GroupedWriter(Workspace& workspace, const BlockProduct& product, const Activations& activations)
      : TileWriter(workspace, product, activations),
        routes_(routing_loops(product)),
        matrix_(workspace.pool().loop("e", extent(product.selection->indices[0]))),
        task_(workspace.distribute(task_tiles())),
        most_(static_cast<int64_t>(task_.volume(routes_))),
        members_(workspace.memory(workspace.scratch(DType::Int64, most_ * std::ssize(routes_)))),
        count_(workspace.pool().variable("n", 0, most_)),
        reader_(workspace, product, activations, fixed_values()) {}

  /// Stores each sum at `address`, which uses the definition's loops and is contiguous along rows.
  void write(int array, const Index& address) {
    list_members();
    const auto keep = [&](const symbolic::Substitution& token, const Index& first,
                          const Index& begin, Value sums) {
      builder_.store({workspace_.memory(array), reader_.at(substitute(address, token), first),
                      LaneRange{begin - first, width()}},
                     sums);
    };
    workspace_.when(less(0, count_), [&] { multiply(reader_, task_, most_, keep); });
  }

 private:
  bool is_route(const Index& loop) const { return std::ranges::count(routes_, loop) != 0; }

  Tiling task_tiles() const {
    Tiling tiles = unit_tiles(product_.batch);
    std::erase_if(tiles, [&](const Tile& tile) { return is_route(tile.loop); });
    std::ranges::copy(grow(unit_tiles(routes_), {}, kMostRouted), std::back_inserter(tiles));
    tiles.insert(tiles.end(), {{matrix_, 1}, {product_.row, kGroupRows}});
    return tiles;
  }

  symbolic::Substitution fixed_values() const {
    symbolic::Substitution values{{product_.selection->indices[0], task_[matrix_].begin}};
    for (const Index& loop : product_.batch) {
      if (!is_route(loop)) values.emplace_back(loop, task_[loop].begin);
    }
    return values;
  }

  Location member(const Index& place, int route) const {
    return {members_, place * std::ssize(routes_) + route};
  }

  /// Notes the values of the routing loops for each token, and binds `count_`.
  void list_members() {
    const Location count{workspace_.memory(workspace_.scratch(DType::Int64, 1)), 0};
    builder_.store(count, builder_.index(0));
    for_each(workspace_, task_, routes_, [&](const symbolic::Substitution& token) {
      const Value is_member = builder_.apply(
          Opcode::Equal, {reader_.selected(task_, token), builder_.index(task_[matrix_].begin)});
      const auto add = [&] {
        const Index place = workspace_.pool().loop("n", most_);
        builder_.bind(place, builder_.load(count));
        for (int route = 0; route < std::ssize(routes_); ++route) {
          builder_.store(member(place, route), builder_.index(substitute(routes_[route], token)));
        }
        builder_.store(count, builder_.index(place + 1));
        return Values();
      };
      builder_.branch(is_member, add, nullptr);
    });
    builder_.bind(count_, builder_.load(count));
  }

  void for_tokens(const TokenBody& body) override {
    const Index place = workspace_.pool().loop("i", count_);
    workspace_.loop(place, [&] {
      symbolic::Substitution token;
      for (int route = 0; route < std::ssize(routes_); ++route) {
        const Index& loop = routes_[route];
        token.emplace_back(loop, workspace_.pool().loop("g", extent(loop)));
        builder_.bind(token.back().second, builder_.load(member(place, route)));
      }
      body(token, place);
    });
  }

  std::vector<Index> routes_;
  Index matrix_;
  IterationDomain task_;
  /// The most tokens that a task can have, the scratch that lists them, and how many it has.
  int64_t most_;
  int members_;
  Index count_;
  FactorReader reader_;
};

}  // namespace

bool repeats_matrices(const BlockProduct& product) {
  return product.selection != nullptr &&
         iterations(routing_loops(product)) > iterations(product.selection->indices);
}

std::optional<Definition> write_grouped_product(Workspace& workspace, const BlockProduct& product,
                                                const Activations& activations) {
  GroupedWriter writer(workspace, product, activations);
  return write_sums(workspace, product,
                    [&](int array, const Index& address) { writer.write(array, address); });
}

}  // namespace quorem::codegen
