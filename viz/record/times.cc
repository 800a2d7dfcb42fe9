#include "viz/record/times.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <variant>

#include "codegen/ir/stage/analysis.h"

namespace quorem::viz {
namespace {

/// An estimate, in instructions.
double cost_of_step(const graph::Program& program, const graph::Step& step,
                    const symbolic::Substitution& sizes) {
  if (step.operands.empty() || std::holds_alternative<graph::Move>(step.primitive)) return 0;
  const graph::Step& last = program.steps[step.operands.back()];
  const bool is_concat = std::holds_alternative<graph::Concat>(step.primitive);
  double count = 1;
  for (const symbolic::Index& size : is_concat ? step.shape : last.shape) {
    count *= static_cast<double>(codegen::largest(substitute(size, sizes)));
  }
  const auto* elementwise = std::get_if<graph::Elementwise>(&step.primitive);
  return elementwise != nullptr ? count * cost(elementwise->operation, last.dtype) : count;
}

}  // namespace

record::Kernel describe_kernel(const Sighting& sighting, std::span<const int> numbers) {
  record::Kernel kernel{.name = sighting.plan->kernels()[numbers.front()].name,
                        .source = sighting.plan->source(numbers.front())};
  for (const int number : sighting.times.empty() ? std::span<const int>() : numbers) {
    const Sighting::Time& time = sighting.times[number];
    kernel.launches += time.launches;
    kernel.total_seconds += time.total;
    if (time.best) kernel.seconds = std::min(*time.best, kernel.seconds.value_or(*time.best));
  }
  return kernel;
}

void add_kernels(const Sighting& sighting, const planning::Section& section,
                 std::span<const int> kernels, std::span<const int> steps,
                 const symbolic::Substitution& sizes, Ledger& ledger, record::Stage& stage) {
  // How far each use's kernels are from those of the first.
  std::vector<int> shifts = {0};
  for (const auto& repeat : section.repeats) {
    shifts.push_back(repeat.first_kernel - section.kernels.front());
  }
  for (const int kernel : kernels) {
    std::vector<int> numbers = shifts;
    for (int& number : numbers) number += kernel;
    stage.kernels.push_back(describe_kernel(sighting, numbers));
  }

  const graph::Program& program = section.program;
  std::vector<double> costs;
  costs.reserve(steps.size());
  for (const int step : steps) costs.push_back(cost_of_step(program, program.steps[step], sizes));
  if (std::ranges::max(costs) == 0) costs.back() = 1;
  const double total = std::reduce(costs.begin(), costs.end());
  std::map<std::optional<int>, double> shares;
  for (const Sighting::Caller& caller : sighting.callers) {
    for (size_t use = 0; use < shifts.size() && !caller.seconds.empty(); ++use) {
      double seconds = 0;
      for (const int kernel : kernels) seconds += caller.seconds[kernel + shifts[use]];
      for (size_t k = 0; k < steps.size(); ++k) {
        if (seconds * costs[k] == 0) continue;
        const graph::Provenance& provenance = use == 0
                                                  ? program.steps[steps[k]].provenance
                                                  : section.repeats[use - 1].provenances[steps[k]];
        shares[ledger.number(origin_of(provenance, caller.origins))] += seconds * costs[k] / total;
      }
    }
  }
  for (const auto& [origin, seconds] : shares) stage.shares.push_back({origin, seconds});
}

}  // namespace quorem::viz
