#include "core/compiler/fusion/streams.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "core/compiler/recomputation/families.h"

namespace quorem::fusion {
namespace {

/// The most stages on a path from the first contraction to the last reduction.
constexpr int kLongestPath = 12;

class StreamFinder {
 public:
  StreamFinder(const codegen::Pipeline& pipeline, const std::vector<bool>& kept)
      : pipeline_(pipeline),
        kept_(kept),
        writers_(pipeline.arrays.size()),
        readers_(pipeline.arrays.size()) {
    for (size_t stage = pipeline.stages.size(); stage-- > 0;) {
      const std::vector<codegen::Definition>& definitions = pipeline.stages[stage].definitions;
      if (definitions.size() == 1 && !is_read(definitions[0].array)) continue;
      live_.push_back(stage);
      for (const codegen::Definition& definition : definitions) {
        writers_[definition.array].push_back(stage);
        for (const codegen::Expression load : loads_of(definition)) {
          readers_[load->number].insert(stage);
        }
      }
    }
  }

  std::vector<StreamedStages> run() && {
    std::vector<StreamedStages> found;
    for (const size_t last : live_) {
      const codegen::Definition& definition = definition_of(last);
      const codegen::Expression reduction = reduction_of(definition);
      if (pipeline_.stages[last].definitions.size() > 1 || reduction == nullptr ||
          definition.value->is_ordered()) {
        continue;
      }
      const std::optional<codegen::Product> product = product_of(reduction);
      // One side is enough, since the other's loop may be merged with the heads'.
      const bool contracts =
          product && std::ranges::any_of(definition.loops, [&](const codegen::Index& loop) {
            return product->factors[0]->depends_on(loop) != product->factors[1]->depends_on(loop);
          });
      for (const codegen::Expression term :
           contracts ? std::vector{product->factors[0], product->factors[1]}
                     : reduction->operands) {
        if (auto stream = ending_in(last, term, contracts)) found.push_back(*std::move(stream));
      }
    }
    return found;
  }

 private:
  bool is_read(int array) const { return kept_[array] || !readers_[array].empty(); }

  const codegen::Definition& definition_of(size_t stage) const {
    return pipeline_.stages[stage].definitions.front();
  }

  bool is_matrix(size_t stage) const {
    return codegen::iterations(definition_of(stage).loops) == elements_;
  }

  /// Whether `value` follows from a contraction that makes a matrix. Notes the stages on the way.
  bool follows_seed(codegen::Expression value, bool finds_seeds, int depth = 0) {
    bool follows = false;
    for (const codegen::Expression node : nodes_of(value)) {
      if (node->kind != codegen::ExpressionNode::Kind::Load || writers_[node->number].size() != 1) {
        continue;
      }
      const size_t stage = writers_[node->number].front();
      const codegen::Definition& definition = definition_of(stage);
      if (!visited_.contains(stage)) {
        const bool may_join = pipeline_.stages[stage].definitions.size() == 1 &&
                              !definition.value->is_ordered() && depth < kLongestPath;
        const bool joins =
            may_join &&
            (factors_of(definition) ? finds_seeds && is_matrix(stage)
                                    : follows_seed(definition.value, finds_seeds, depth + 1));
        visited_[stage] = joins;
      }
      follows = follows || visited_[stage];
    }
    return follows;
  }

  /// A softmax between contractions is always worth streaming. Other matrices are only if they are
  /// large.
  bool justifies_stream(size_t stage, bool contracts) const {
    const codegen::Expression reduction = reduction_of(definition_of(stage));
    return reduction != nullptr &&
           ((contracts && reduction->operation == codegen::Operation::Maximum) ||
            recomputation::is_worth_recomputing(definition_of(stage)));
  }

  std::optional<StreamedStages> ending_in(size_t last, codegen::Expression term, bool contracts) {
    elements_ = 0;
    for (const codegen::Expression node : nodes_of(term)) {
      if (node->kind != codegen::ExpressionNode::Kind::Load || writers_[node->number].empty()) {
        continue;
      }
      elements_ = std::max(elements_, codegen::largest_count(pipeline_.arrays[node->number].shape));
    }
    visited_.clear();
    if (!follows_seed(term, true)) return std::nullopt;
    // The epilogue may read more statistics of the same matrices.
    follows_seed(definition_of(last).value, false);
    std::erase_if(visited_, [](const auto& entry) { return !entry.second; });
    StreamedStages stream{.last = last};
    bool is_justified = false;
    for (const auto& [stage, joins] : visited_) {
      const int array = definition_of(stage).array;
      std::set<size_t> others = readers_[array];
      std::erase_if(others,
                    [&](size_t reader) { return reader == last || visited_.contains(reader); });
      const bool is_saved = kept_[array] || !others.empty();
      if ((is_saved && is_matrix(stage)) || (!others.empty() && *others.begin() < last)) {
        return std::nullopt;
      }
      stream.producers.push_back({stage, is_saved});
      is_justified = is_justified || justifies_stream(stage, contracts);
    }
    return is_justified ? std::optional(std::move(stream)) : std::nullopt;
  }

  const codegen::Pipeline& pipeline_;
  const std::vector<bool>& kept_;
  /// The stages that something needs, the latest first, and which of them write and read each
  /// array.
  std::vector<size_t> live_;
  std::vector<std::vector<size_t>> writers_;
  std::vector<std::set<size_t>> readers_;
  /// For the candidate at hand: the size of its matrices, and whether each stage seen is part of
  /// it.
  double elements_ = 0;
  std::map<size_t, bool, std::greater<>> visited_;
};

}  // namespace

std::vector<StreamedStages> find_streams(const codegen::Pipeline& pipeline,
                                         const std::vector<bool>& kept) {
  return StreamFinder(pipeline, kept).run();
}

}  // namespace quorem::fusion
