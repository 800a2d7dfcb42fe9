#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/graph/flatten.h"
#include "core/runtime/plan_cache.h"
#include "quorem/jit.h"

namespace quorem::runtime {

/// What a traced function returned.
struct Traced {
  std::vector<Tensor> results;
  /// How a front end nests the results.
  std::shared_ptr<const void> layout;
};

/// One signature of a jitted function, ready to replay.
class Trace {
 public:
  /// `dims` are the variables in the placeholders' shapes.
  Trace(std::span<const Tensor> placeholders, std::span<const Size> dims,
        std::span<const size_t> donated, Traced traced);

  /// Whether the arguments have the placeholders' dtypes, devices, constant sizes and roles. Roles
  /// may choose what the function does; a trace for other roles still finds the same plan.
  bool serves(std::span<const Tensor> arguments) const;
  /// May write over a donated argument, if `arguments` is all that can see it.
  std::vector<Tensor> replay(std::span<const Tensor> arguments,
                             std::span<const uint64_t> dim_values) const;
  const void* layout() const { return layout_.get(); }

 private:
  struct Type {
    DType dtype;
    Shape shape;
    const backends::Device* device;
    std::shared_ptr<const roles::Roles> roles;
    std::optional<BlockFormat> format;
  };
  static Type type_of(const Tensor& tensor);

  std::vector<Type> arguments_;
  std::vector<Type> results_;
  std::shared_ptr<const void> layout_;
  /// Null if there are no results.
  PlanPointer plan_;
  /// For each input of the plan, the argument that it is, or -1 and a buffer that was captured.
  std::vector<int> input_arguments_;
  std::vector<backends::BufferPointer> captured_;
  /// The inputs that the plan may write over.
  std::vector<size_t> donated_inputs_;
  std::vector<uint64_t> parameters_;
  /// The plan's sizes, and which of the function's Dims each one is.
  std::vector<Size> sizes_;
  std::vector<size_t> size_dims_;
  std::vector<Size> dims_;
};

/// What a caller is left with in place of a tensor that it donated: its type, and no value.
Tensor spent(const Tensor& donated);

/// The traces of one function. Thread-safe.
class TraceCache {
 public:
  using Function = std::function<Traced(std::span<const Tensor>)>;

  struct Call {
    std::shared_ptr<const Trace> trace;
    std::vector<uint64_t> dim_values;
  };

  /// Throws ShapeError if a Dim is nowhere a whole size, so that no call could give it a value.
  /// `donated` has the positions of the arguments that callers give up.
  explicit TraceCache(ArgumentShapes shapes, std::vector<size_t> donated = {});

  const ArgumentShapes& shapes() const { return shapes_; }
  std::span<const size_t> donated() const { return donated_; }

  /// Whether a call is part of a function that is being traced or differentiated, and so must add
  /// to its graph.
  static bool is_nested(std::span<const Tensor> arguments);

  /// Checks the arguments against the shapes, and traces `function` if no trace serves them.
  Call prepare(std::span<const Tensor> arguments, const Function& function);

 private:
  std::vector<uint64_t> bind_dims(std::span<const Tensor> arguments) const;
  std::shared_ptr<const Trace> trace(std::span<const Tensor> arguments,
                                     const Function& function) const;

  ArgumentShapes shapes_;
  std::vector<size_t> donated_;
  std::vector<Size> dims_;
  /// The argument and the axis that give each Dim its value.
  std::vector<std::pair<size_t, size_t>> dim_sources_;
  /// The most recently used comes first.
  std::vector<std::shared_ptr<const Trace>> traces_;
};

}  // namespace quorem::runtime
