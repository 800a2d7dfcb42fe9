#include "core/ir/routines.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/ir/sizes.h"

namespace quorem::graph {
namespace {

enum class Form : uint8_t { Square, Tall, Any };

struct RoutineTraits {
  Routine routine;
  std::string_view name;
  Form form;
  size_t operands = 1;
};

constexpr auto kRoutines = std::to_array<RoutineTraits>({
    {Routine::Solve, "solve", Form::Square, 2},
    {Routine::SolveLower, "solve_lower", Form::Square, 2},
    {Routine::SolveUpper, "solve_upper", Form::Square, 2},
    {Routine::Determinant, "det", Form::Square},
    {Routine::LogDeterminant, "slogdet", Form::Square},
    {Routine::Adjugate, "adjugate", Form::Square},
    {Routine::Eigenvalues, "eigvals", Form::Square},
    {Routine::Eigenvectors, "eig", Form::Square},
    {Routine::Cholesky, "cholesky", Form::Square},
    {Routine::HermitianEigenvalues, "eigvalsh", Form::Square},
    {Routine::HermitianEigenvectors, "eigh", Form::Square},
    {Routine::Qr, "qr", Form::Tall},
    {Routine::FullQr, "full_qr", Form::Tall},
    {Routine::SingularValues, "svdvals", Form::Tall},
    {Routine::Svd, "svd", Form::Tall},
    {Routine::FullSvd, "full_svd", Form::Tall},
    {Routine::LeastSquares, "lstsq", Form::Any, 3},
});

const RoutineTraits& traits_of(Routine routine) {
  return *std::ranges::find(kRoutines, routine, &RoutineTraits::routine);
}

/// `columns` are those of the last matrix that has as many rows as A.
std::pair<Index, Index> result_matrix(Routine routine, const Index& m, const Index& n,
                                      const Index& columns) {
  using enum Routine;
  switch (routine) {
    case Determinant:
      return {1, 1};
    case LogDeterminant:
      return {1, 2};
    case Eigenvalues:
    case HermitianEigenvalues:
    case SingularValues:
      return {1, n};
    case Eigenvectors:
    case HermitianEigenvectors:
      return {n + 1, n};
    case Qr:
      return {n + m, n};
    case FullQr:
      return {n + m, m};
    case Svd:
      return {n + m + 1, n};
    case FullSvd:
      return {n + m + 1, m};
    default:
      return {n, columns};
  }
}

}  // namespace

std::string_view to_string(Routine routine) { return traits_of(routine).name; }

Shape result_shape(Routine routine, std::span<const Shape> operands) {
  const RoutineTraits& traits = traits_of(routine);
  if (operands.size() != traits.operands || operands[0].size() < 2) return {};
  Shape shape = operands[0];
  const Index m = shape.end()[-2];
  const Index n = shape.back();
  if (traits.form == Form::Square && !provably_equal(m, n)) return {};
  if (traits.form == Form::Tall && !provably_at_most(n, m)) return {};
  if (operands.size() > 1 && !operands[1].empty()) shape.back() = operands[1].back();
  if (operands.size() > 1 && !provably_equal(shape, operands[1])) return {};
  const auto [rows, columns] = result_matrix(routine, m, n, shape.back());

  shape.end()[-2] = shape.back() = 1;
  if (operands.size() > 2 && !provably_equal(shape, operands[2])) return {};
  shape.end()[-2] = rows;
  shape.back() = columns;
  return shape;
}

}  // namespace quorem::graph
