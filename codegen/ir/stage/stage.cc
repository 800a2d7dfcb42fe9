#include "codegen/ir/stage/stage.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

void append_loop(std::string* text, const Index& loop) {
  absl::StrAppend(text, loop.name(), " < ", to_string(loop.upper() + 1));
}

void validate(const Pipeline& pipeline, const Stage& stage, const Definition& definition) {
  const auto require = [&](bool holds, const char* fault) {
    if (!holds) throw std::logic_error(absl::StrCat(fault, " in ", to_string(definition)));
  };
  const auto require_fit = [&](int number, DType dtype, size_t rank) {
    require(number >= 0 && std::cmp_less(number, pipeline.arrays.size()), "unknown array");
    require(pipeline.arrays[number].dtype == dtype, "wrong dtype");
    require(pipeline.arrays[number].shape.size() == rank, "wrong rank");
  };
  const auto require_bound = [&](std::span<const Index> used) {
    for (const Index& variable : used) {
      if (definition.value->scatters() && variable == definition.value->indices[1]) continue;
      require(std::ranges::count(definition.loops, variable) +
                      std::ranges::count(pipeline.sizes, variable) ==
                  1,
              "unbound variable");
    }
  };
  require_fit(definition.array, definition.value->dtype, definition.coordinates.size());
  require(!definition.value->is_ordered() || stage.definitions.size() == 1, "a shared stage");
  require_bound(stage.shared);
  require_bound(definition.value->free);
  for (const Index& coordinate : definition.coordinates) require_bound(variables(coordinate));
  for (const Expression load : loads_of(definition)) {
    if (load->format) {
      require(pipeline.arrays.at(load->number).dtype == DType::UInt8, "blocks that are not bytes");
    } else if (load->dtype == DType::Int32 &&
               itemsize(pipeline.arrays.at(load->number).dtype) < 4) {
      // It reads words of narrow elements; see codegen/passes/layout/words.h.
      require(load->indices.size() == 1 && stage.definitions.size() == 1, "misplaced words");
    } else {
      require_fit(load->number, load->dtype, load->indices.size());
    }
    require(load->number != definition.array, "a read of the array being written");
  }
}

}  // namespace

Pipeline::Pipeline(std::vector<Index> symbolic_sizes)
    : sizes(std::move(symbolic_sizes)), pool(sizes) {}

int Pipeline::add_array(DType dtype, Shape shape) {
  arrays.push_back({dtype, std::move(shape), evicts});
  return static_cast<int>(arrays.size()) - 1;
}

Index address_of(const Array& array, const std::vector<Index>& coordinates,
                 const Predicate& valid) {
  if (coordinates.size() == 1) return coordinates[0];
  return simplify(symbolic::flatten(coordinates, array.shape), valid);
}

Definition substitute(ExpressionPool& pool, Definition definition,
                      const symbolic::Substitution& substitution) {
  if (substitution.empty()) return definition;
  for (Index& coordinate : definition.coordinates) {
    coordinate = simplify(substitute(coordinate, substitution));
  }
  definition.needed = simplify(substitute(definition.needed, substitution));
  definition.value = pool.substitute(definition.value, substitution);
  return definition;
}

std::vector<Expression> loads_of(const Definition& definition) {
  std::vector<Expression> loads = nodes_of(definition.value);
  std::erase_if(loads, [](Expression node) { return node->kind != ExpressionNode::Kind::Load; });
  return loads;
}

Expression reduction_of(const Definition& definition) {
  Expression found = nullptr;
  for (const Expression node : nodes_of(definition.value)) {
    if (node->kind == ExpressionNode::Kind::Reduce) found = node;
  }
  return found;
}

std::string to_string(const Definition& definition) {
  std::string text;
  if (!definition.loops.empty()) {
    text = absl::StrCat("for ", absl::StrJoin(definition.loops, ", ", append_loop));
    if (!definition.needed.is_true()) absl::StrAppend(&text, " if ", to_string(definition.needed));
    text += ": ";
  }
  return absl::StrCat(text, "a", definition.array, "[", join_indices(definition.coordinates),
                      "] = ", to_string(definition.value));
}

std::string to_string(const Stage& stage) {
  std::string text;
  if (!stage.shared.empty()) {
    text = absl::StrCat("sharing ", join_indices(stage.shared), "\n");
  }
  for (const Definition& definition : stage.definitions) text += to_string(definition) + "\n";
  return text;
}

void validate(const Pipeline& pipeline) {
  for (const Stage& stage : pipeline.stages) {
    for (const Definition& definition : stage.definitions) validate(pipeline, stage, definition);
  }
}

}  // namespace quorem::codegen
