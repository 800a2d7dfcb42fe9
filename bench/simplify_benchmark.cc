// The time from a chain of movements to its simplified address and validity.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "quorem/symbolic/index_map.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::symbolic {
namespace {

struct Chain {
  Shape source;
  std::vector<Movement> movements;
};

Movement make_movement(const std::string& name, const std::vector<int>& numbers) {
  if (name == "reshape") return Reshape{{numbers.begin(), numbers.end()}};
  if (name == "expand") return Expand{{numbers.begin(), numbers.end()}};
  if (name == "permute") return Permute{numbers};
  if (name == "flip") return Flip{numbers};
  std::vector<std::pair<Index, Index>> pairs;
  for (size_t k = 0; k + 1 < numbers.size(); k += 2) pairs.emplace_back(numbers[k], numbers[k + 1]);
  if (name == "pad") return Pad{pairs};
  return Shrink{pairs};
}

std::vector<Chain> read_chains() {
  std::ifstream file(std::filesystem::path(QUOREM_BENCH_FOLDER) / "index_chains.txt");
  std::vector<Chain> chains;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    Chain& chain = chains.emplace_back();
    std::istringstream fields(line.substr(line.find('|') + 1));
    for (std::string field; std::getline(fields, field, '|');) {
      std::istringstream words(field);
      std::string name;
      words >> name;
      const std::vector<int> numbers(std::istream_iterator<int>(words), {});
      if (name == "source") {
        chain.source.assign(numbers.begin(), numbers.end());
      } else {
        chain.movements.push_back(make_movement(name, numbers));
      }
    }
  }
  return chains;
}

/// Leaves out the time that other processes take.
double processor_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// No expression outlives its chain, so nothing is remembered from one to the next.
void corpus(benchmark::State& state) {
  const std::vector<Chain> chains = read_chains();
  if (chains.empty()) {
    state.SkipWithError("index_chains.txt could not be read");
    return;
  }
  std::vector<std::vector<double>> times(chains.size());
  while (state.KeepRunning()) {
    for (size_t k = 0; k < chains.size(); ++k) {
      const double start = processor_seconds();
      benchmark::DoNotOptimize(IndexMap(chains[k].source, chains[k].movements));
      times[k].push_back(processor_seconds() - start);
    }
  }
  std::vector<double> typical(times.size());
  std::ranges::transform(times, typical.begin(), median);
  state.counters["median_chain_s"] = median(typical);
  state.counters["slowest_chain_s"] = std::ranges::max(typical);
}
BENCHMARK(corpus)->Unit(benchmark::kMillisecond);

// What a loop schedule does for each access of a tile.
void tile_step(benchmark::State& state) {
  const Index n = Index::variable("n", 1, 4096);
  const Index row = Index::variable("row", 0, 63);
  const Index column = Index::variable("column", 0, n - 1);
  const Index tile = Index::variable("tile", 0, ceil_divide(n, 256) - 1);
  const Index inner = Index::variable("inner", 0, minimum(256, n - 256 * tile) - 1);
  const Substitution tiling = {{column, 256 * tile + inner}};
  const Index address = 4096 * row + column;
  const Predicate valid = less(column, n);
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(simplify(substitute(address, tiling)));
    benchmark::DoNotOptimize(simplify(substitute(valid, tiling)));
  }
}
BENCHMARK(tile_step)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace quorem::symbolic
