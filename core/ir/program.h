#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "codegen/ir/operation.h"
#include "quorem/block_format.h"
#include "quorem/symbolic/movement.h"

namespace quorem::graph {

using symbolic::Index;
using symbolic::Shape;

struct Origin;
struct Program;

/// A contiguous buffer that a run is given.
struct Input {
  int number = -1;
  /// Nothing else can see the buffer, so the run may write over it.
  bool donated = false;
  /// Most runs are given the same contents, so what is derived from them alone is worth keeping.
  bool frozen = false;
  bool operator==(const Input&) const = default;
};

/// A 0-d value that is compiled in.
struct Constant {
  codegen::Literal literal;
  bool operator==(const Constant&) const = default;
};

/// A 0-d value that a run is given, so that changing it compiles nothing.
struct Parameter {
  int slot = -1;
  bool operator==(const Parameter&) const = default;
};

/// The 1-d int64 tensor `start, start + 1, ...`.
struct Iota {
  Index start;
  bool operator==(const Iota&) const = default;
};

/// A movement that pads has a second operand: the 0-d value of the padding.
struct Move {
  symbolic::Movement movement;
  bool operator==(const Move&) const = default;
};

/// Every operand has the result's shape. core/ir/complex.h says which take complex numbers.
struct Elementwise {
  codegen::Operation operation = codegen::Operation::Add;
  bool operator==(const Elementwise&) const = default;
};

/// A reduction by Add, Multiply, Maximum or Minimum, in the operand's dtype, which for the first
/// two is neither bool nor a half type. The axes are sorted, and stay with size 1. An empty
/// reduction gives the identity.
struct Reduce {
  codegen::Operation operation = codegen::Operation::Add;
  std::vector<int> axes;
  bool operator==(const Reduce&) const = default;
};

/// NumPy's take_along_axis of (source, indices). The indices are int64 and have the result's shape,
/// and so has the source off `axis`. Negative ones count from the end. The source has elements.
struct Gather {
  int axis = 0;
  /// Whether an index out of range fails the run. If not, it stands for the nearer end.
  bool checked = true;
  bool operator==(const Gather&) const = default;
};

/// NumPy's put_along_axis of (base, indices, values): the base, with each value put where a Gather
/// would take it from. The indices have the values' shape, and neither is empty. Of equal indices
/// the last wins.
struct Scatter {
  int axis = 0;
  bool checked = true;
  /// Whether every value is added to its element instead. The dtype then has 32 or 64 bits.
  bool adds = false;
  bool operator==(const Scatter&) const = default;
};

/// An inclusive prefix scan along `axis`, by Add, Multiply, Maximum or Minimum, in the operand's
/// dtype, which is neither bool nor a half type.
struct Scan {
  codegen::Operation operation = codegen::Operation::Add;
  int axis = 0;
  bool operator==(const Scan&) const = default;
};

/// A stable argsort of unsigned integers along `axis`, in ascending order. The positions are int64.
struct Argsort {
  int axis = 0;
  bool operator==(const Argsort&) const = default;
};

/// A stable sort along `axis`, in ascending order, of any dtype but bool. NaN is the largest value,
/// and the two zeros are equal.
struct Sort {
  int axis = 0;
  bool operator==(const Sort&) const = default;
};

struct Concat {
  int axis = 0;
  bool operator==(const Concat&) const = default;
};

/// A slice assignment of (base, values), which have one rank: the base, with `values[i]` at `starts
/// + steps*i`. Steps are positive.
struct Update {
  std::vector<Index> starts;
  std::vector<int64_t> steps;
  bool operator==(const Update&) const = default;
};

/// The operand, given a buffer of its own.
struct Contiguous {
  bool operator==(const Contiguous&) const = default;
};

/// The float32 elements that the blocks along the last axis of a uint8 operand encode. They are
/// decoded wherever they are read.
struct Decode {
  BlockFormat format = BlockFormat::Q8_0;
  bool operator==(const Decode&) const = default;
};

/// The complex numbers whose real and imaginary parts are the two operands.
struct Complex {
  bool operator==(const Complex&) const = default;
};

/// The real or the imaginary part of a complex operand.
struct Part {
  bool is_imaginary = false;
  bool operator==(const Part&) const = default;
};

/// The discrete Fourier transform of (values, twiddle factors) along `axis`, unscaled. The values
/// are complex. core/ir/fourier.h has the lengths that it takes, and the table of factors.
struct Fourier {
  int axis = 0;
  int64_t length = 0;
  /// Whether the exponent is positive.
  bool inverse = false;
  bool operator==(const Fourier&) const = default;
};

/// The operands side by side: they fill `axes` in row-major order, and have size 1 there. Unlike
/// the pieces of a Concat they are computed together, so they share work. Only lowering makes one.
struct Stack {
  std::vector<int> axes;
  bool operator==(const Stack&) const = default;
};

/// Listed in core/ir/routines.h.
enum class Routine : uint8_t;

/// A routine of a library on the host, for each matrix in the last two axes of the operands. They
/// and the result share their dtype and their other axes.
struct LibraryCall {
  Routine routine{};
  bool operator==(const LibraryCall&) const = default;
};

/// Structured control flow. A body is a program whose Input `k` stands for operand `k`; it need not
/// read them all, and has no Parameter. The step itself is a 0-d bool that only Results may use.
///
/// A loop's operands are the first values of its carries, then those that it slices, and then those
/// that every step reads whole. Its body returns the next carries, and then values to stack.
struct Control {
  enum class Kind : uint8_t {
    /// Takes `length` steps. Step `t` reads row `t` of each sliced operand, and gives row `t` of
    /// each stacked result.
    Scan,
    /// Steps while its first carry, a 0-d bool, holds. It slices and stacks nothing.
    While,
    /// Runs the first of two bodies if its first operand, a 0-d bool, holds, and else the second.
    Cond,
  };

  Kind kind = Kind::Scan;
  std::vector<std::shared_ptr<const Program>> bodies;
  int carries = 0;
  int sliced = 0;
  Index length;
  /// Whether `t` counts down.
  bool reverse = false;
  /// Compares the bodies by structure.
  bool operator==(const Control& other) const;
};

/// One result of its operand, a Control: a last carry, a stack of rows, or what a branch returned.
struct Result {
  int number = 0;
  bool operator==(const Result&) const = default;
};

/// The operand, through which no derivative passes. Only bodies have it, since transforms replay
/// them.
struct StopGradient {
  bool operator==(const StopGradient&) const = default;
};

using Primitive =
    std::variant<Input, Constant, Parameter, Iota, Move, Elementwise, Reduce, Gather, Scatter, Scan,
                 Argsort, Sort, Concat, Update, Contiguous, Decode, Control, Result, StopGradient,
                 Complex, Part, Fourier, Stack, LibraryCall>;

/// Where a step came from, if known. It is no part of a program's structure. A pass may copy it to
/// the steps that it adds, or leave them without; see core/ir/provenance.h.
struct Provenance {
  const Origin* origin = nullptr;
  /// In a plan, which has no origins, the step's position among those that a run is given.
  int number = -1;
  bool operator==(const Provenance& /*other*/) const { return true; }
};

struct Step {
  Primitive primitive;
  DType dtype = DType::Float32;
  Shape shape;
  /// Earlier steps.
  std::vector<int> operands;
  Provenance provenance = {};
  bool operator==(const Step&) const = default;
};

/// The graph IR: a graph's steps in topological order, with no data. Plans are compiled from it,
/// and cached by it.
struct Program {
  /// Every step is one that some output depends on.
  std::vector<Step> steps;
  std::vector<int> outputs;
  /// The variables in the shapes. Size `k` is parameter slot `k`; Parameter steps come after them.
  std::vector<Index> sizes;
  bool operator==(const Program&) const = default;
};

/// The axis of a gather or a scatter whose indices are checked at run time.
std::optional<int> checked_axis(const Primitive& primitive);

/// Whether it checks indices at run time, itself or in a body.
bool may_fail(const Primitive& primitive);
bool has_control_flow(const Program& program);
/// Whether `test` holds for a step of the program, or of a body in it.
bool any_step(const Program& program, bool (*test)(const Step&));
/// The shape of a result, which has the dtype of that output of the bodies.
Shape result_shape(const Control& control, int number);

/// Equal values have equal hashes.
size_t hash(const Step& step);
size_t hash(const Program& program);

/// A primitive's text, without its operands: `permute(1, 0)`.
std::string to_string(const Primitive& primitive);

/// One line for each step: `%2: float32(3, 4) = add %0, %1`. Bodies follow their step, indented.
std::string to_string(const Program& program);

/// Throws std::logic_error if a step breaks the contract of its primitive.
void validate(const Program& program);

}  // namespace quorem::graph
