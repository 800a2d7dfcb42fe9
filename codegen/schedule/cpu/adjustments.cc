#include "codegen/schedule/cpu/adjustments.h"

#include <array>

namespace quorem::codegen {

std::span<const Adjustment> adjustments() {
  static constexpr auto kAdjustments = std::to_array<Adjustment>({
      {"three_vectors", [](Target& target) { target.block_vectors = 3; }},
      {"two_vectors", [](Target& target) { target.block_vectors = 2; }},
      {"half_depth", [](Target& target) { target.contraction_depth = 256; }},
      {"less_cache", [](Target& target) { target.cached_share = 0.25; }},
      {"more_cache", [](Target& target) { target.cached_share = 0.75; }},
      {"one_term", [](Target& target) { target.terms_in_turn = 1; }},
      {"two_terms", [](Target& target) { target.terms_in_turn = 2; }},
      {"fewer_streams", [](Target& target) { target.streams = 4; }},
      {"more_streams", [](Target& target) { target.streams = 16; }},
      {"fetch_nearer", [](Target& target) { target.prefetch_bytes = 512; }},
      {"fetch_further", [](Target& target) { target.prefetch_bytes = 4096; }},
      {"longer_runs", [](Target& target) { target.run_bytes = 4096; }},
  });
  return kAdjustments;
}

}  // namespace quorem::codegen
