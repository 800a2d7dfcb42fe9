#pragma once

#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/ir/program.h"

namespace quorem::graph {

/// Builds a program step by step, with common subexpression elimination.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(std::vector<Index> sizes) { program_.sizes = std::move(sizes); }

  /// Valid until the next step is added.
  const Step& operator[](int number) const { return program_.steps[number]; }

  int add(Step step);
  /// A step of another program, whose step `k` is `numbers[k]` here.
  int copy(Step step, std::span<const int> numbers);
  /// An Input with the type of `like`.
  int input(Input input, const Step& like);
  /// A 0-d constant, broadcast to `shape`.
  int constant(const codegen::Literal& literal, const Shape& shape = {});
  int move(int source, const symbolic::Movement& movement);
  /// Any operation but a cast.
  int elementwise(codegen::Operation operation, std::vector<int> operands);

  /// Leaves out the steps that no output needs.
  Program finish(std::vector<int> outputs) &&;

 private:
  Program program_;
  std::unordered_multimap<size_t, int> by_hash_;
};

}  // namespace quorem::graph
