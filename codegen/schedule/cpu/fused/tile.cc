#include "codegen/schedule/cpu/fused/tile.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/common/loop_nest.h"
#include "codegen/schedule/common/prefetch.h"
#include "codegen/schedule/cpu/fused/hidden_chunks.h"
#include "codegen/schedule/cpu/fused/online_softmax.h"
#include "codegen/schedule/cpu/fused/row_fetcher.h"
#include "codegen/schedule/cpu/fused/tile_product.h"
#include "codegen/schedule/cpu/strategies/blocking.h"
#include "codegen/schedule/cpu/strategies/strategy.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// A stream's totals are stored row-major if that fills this share of their vectors' lanes. They
/// then need no transpose, and a causal mask can end the sums of a few rows at a time.
constexpr double kFullEnough = 0.9;

class TileWriter {
 public:
  TileWriter(Workspace& workspace, const Stage& stage, const FusedLayout& layout,
             const IterationDomain& tile)
      : workspace_(workspace),
        stage_(stage),
        layout_(layout),
        tile_(tile),
        loops_(stage.shared),
        rows_(static_cast<int64_t>(tile.volume(stage.shared))) {
    std::ranges::stable_partition(loops_, [&](const Index& loop) { return tile[loop].size == 1; });
    for (const auto& [array, elements] : layout.elements) {
      const DType dtype = workspace.pipeline().arrays[array].dtype;
      auto count = static_cast<int64_t>(elements);
      if (const int lanes = workspace.target().vector_bytes / itemsize(dtype);
          is_total(array) && occupancy(count, lanes) >= kFullEnough) {
        count = row_strides_[array] = round_up(count, lanes);
      }
      scratch_[array] = workspace.scratch(dtype, std::max<int64_t>(count * rows_, 1));
    }
  }

  void write_whole() const {
    Stage stage = stage_;
    for (Definition& definition : stage.definitions) definition = placed(definition, tile_);
    const std::optional<RowFetcher> fetcher =
        rows_ == 1 ? choose_row_fetcher(workspace_, stage, tile_) : std::nullopt;
    for (const Definition& definition : stage.definitions) {
      if (fetcher && fetcher->original == &definition) {
        write_loop_nest(workspace_, fetcher->normalised, tile_, fetcher->blocking);
      } else {
        write_definition(workspace_, definition, tile_);
      }
    }
  }

  void write_stream(const Stream& stream) const {
    write_each(stream.before, tile_);
    const Tile chunks{stream.loop, layout_.chunk};
    const Index number = visible_tiles(workspace_, tile_, chunks, stream.guard);
    const IterationDomain chunk = tile_.narrowed(chunks, number);
    // The factor that all chunks share, which is attention's queries, is packed once.
    std::vector<Definition> scoring;
    scoring.reserve(stream.scoring.size());
    for (const Definition& definition : stream.scoring) {
      scoring.push_back(
          with_invariants_packed(workspace_, placed(definition, chunk), chunk, stream.loop));
    }
    const auto write_chunk = [&] {
      for (const Definition& definition : scoring) write_on_tile(workspace_, definition, chunk);
      if (std::optional<OnlineSoftmax> softmax = stream.softmax) {
        for (Expression* elements :
             {&softmax->scores, &softmax->running_max, &softmax->rescale, &softmax->chunk_sum}) {
          *elements = placed(*elements, chunk);
        }
        write_online_softmax(workspace_, *softmax, loops_, stream.loop, chunk, fetches(stream));
      }
      for (const Definition& definition : stream.summing) {
        write_on_tile(workspace_, placed(definition, chunk), chunk);
      }
    };
    const bool has_choice = rows_ > 1 && !chunk.is_whole(stream.loop);
    const Expression may_weigh = has_choice ? may_have_weight(workspace_.pool(), stream) : nullptr;
    workspace_.loop(number, [&] {
      if (may_weigh == nullptr) return write_chunk();
      unless_hidden(workspace_, placed(may_weigh, chunk), stream.softmax.value().guard,
                    {loops_.begin(), loops_.end() - 1}, {loops_.back(), stream.loop}, chunk,
                    write_chunk);
    });
    write_each(stream.after, tile_);
  }

 private:
  bool is_total(int array) const {
    return layout_.stream && !layout_.stream->chunked.contains(array) &&
           std::ranges::count(layout_.stream->summing, array, &Definition::array) != 0;
  }

  /// Redirects an access to the tile's scratch, if its array is an intermediate.
  void place(int& array, Index& address, const IterationDomain& domain) const {
    const auto found = scratch_.find(array);
    if (found == scratch_.end()) return;
    if (layout_.stream && layout_.stream->chunked.contains(array)) {
      address = address - domain[layout_.stream->loop].begin;
    }
    if (rows_ > 1) {
      const Index row = loops_.back() - domain[loops_.back()].begin;
      const auto stride = row_strides_.find(array);
      address =
          stride == row_strides_.end() ? address * rows_ + row : address + row * stride->second;
    }
    array = found->second;
  }

  Expression placed(Expression root, const IterationDomain& domain) const {
    return workspace_.pool().rewrite(root, [&](ExpressionNode& node) {
      if (node.kind == ExpressionNode::Kind::Load) place(node.number, node.indices[0], domain);
    });
  }

  Definition placed(Definition definition, const IterationDomain& domain) const {
    place(definition.array, definition.coordinates[0], domain);
    definition.value = placed(definition.value, domain);
    return definition;
  }

  void write_each(std::span<const Definition> definitions, const IterationDomain& domain) const {
    for (const Definition& definition : definitions) {
      write_definition(workspace_, placed(definition, domain), domain);
    }
  }

  /// Memory is idle during the online softmax, so it prefetches for the sums that follow
  /// (attention's values), and for the next chunk's scores (its keys) where their GEMM would not.
  std::vector<Fetch> fetches(const Stream& stream) const {
    std::vector<Fetch> found;
    const auto add = [&](const Definition& definition, int64_t ahead) {
      for (const Expression load : loads_of(definition)) {
        const Index& address = load->indices[0];
        std::vector<Index> own = variables(address);
        std::erase_if(own, [&](const Index& loop) {
          return workspace_.is_size(loop) || (loop != stream.loop && tile_[loop].size == 1);
        });
        if (layout_.elements.contains(load->number) || std::erase(own, stream.loop) == 0 ||
            own.size() != 1 || own[0] == loops_.back() || part_with(address, own[0]) != own[0]) {
          continue;
        }
        const int64_t run = largest(extent(own[0]));
        const int64_t bytes = itemsize(load->dtype);
        const bool is_dense = stride_of(address, stream.loop).step == run;
        if ((is_dense && ahead > 0) || run * bytes > workspace_.target().prefetch_bytes ||
            !is_uncached(workspace_, load->number)) {
          continue;
        }
        const Index start = substitute(address - own[0], {{stream.loop, stream.loop + ahead}});
        for (int64_t element = 0; element < run; element += kLineBytes / bytes) {
          found.push_back({load->number, start + element});
        }
        if (ahead == 0) workspace_.set_fetched(load->number);
      }
    };
    for (const Definition& definition : stream.summing) add(definition, 0);
    for (const Definition& definition : stream.scoring) add(definition, layout_.chunk);
    return found;
  }

  Workspace& workspace_;
  const Stage& stage_;
  const FusedLayout& layout_;
  const IterationDomain& tile_;
  /// The shared loops, with the tiled one last.
  std::vector<Index> loops_;
  int64_t rows_;
  std::map<int, int> scratch_;
  /// The row stride of each row-major array of scratch. In the others the tiled loop is innermost.
  std::map<int, int64_t> row_strides_;
};

}  // namespace

void write_tile(Workspace& workspace, const Stage& stage, const FusedLayout& layout,
                const IterationDomain& tile) {
  const TileWriter writer(workspace, stage, layout, tile);
  if (layout.stream) {
    writer.write_stream(*layout.stream);
  } else {
    writer.write_whole();
  }
}

}  // namespace quorem::codegen
