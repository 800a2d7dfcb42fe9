#include "core/ops/equations/recurrences/recurrence.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/ops/equations/lowering.h"
#include "core/ops/equations/recurrences/scan.h"
#include "core/tensor/control.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/elementwise.h"

namespace quorem::equations {
namespace {

/// Evaluates every piece over its whole tensor, with placeholders for the recursive reads. That
/// checks the pieces, and finds their reads and their dtypes.
class DryRun final : public Recursion {
 public:
  explicit DryRun(const Pieces& all) : values(all.pieces.size()), all_(all) {
    evaluate_all(false);
    // A piece's dtype depends on those that it reads, so they are promoted to a fixed point.
    for (std::vector<DType> found = promoted(); found != dtypes; found = promoted()) {
      dtypes = std::move(found);
      reads.clear();
      evaluate_all(true);
    }
  }

  bool is_read_by(const Syntax& syntax) const override { return all_.is_read_by(syntax); }

  Tensor read(const Syntax& access, const symbolic::Position& element,
              std::span<const Index> coordinates) override {
    reads.push_back({piece_, &access, element, {coordinates.begin(), coordinates.end()}});
    return control::placeholder(dtypes[all_.tensor_of(access)], Shape(coordinates.size(), 1),
                                all_.setting.device);
  }

  Tensor bring_in(const Tensor& value) override { return value; }

  /// For each piece, and for each tensor.
  std::vector<std::optional<Operand>> values;
  std::vector<DType> dtypes;
  std::vector<Read> reads;

 private:
  void evaluate_all(bool recursive_ones) {
    for (piece_ = 0; piece_ < std::ssize(all_.pieces); ++piece_) {
      const Piece& piece = all_.pieces[piece_];
      if (piece.is_recursive != recursive_ones) continue;
      values[piece_] = evaluate(all_.setting, *piece.scope, piece.equation.right,
                                piece.frame(piece.coordinates, piece.coordinates), this);
    }
  }

  /// A number takes the dtype of the tensors among the pieces, unless it is of a higher kind.
  std::vector<DType> promoted() const {
    std::vector<std::optional<DType>> found(dtypes.begin(), dtypes.end());
    found.resize(all_.tensors.size());
    for (const bool of_numbers : {false, true}) {
      for (size_t k = 0; k < values.size(); ++k) {
        if (!values[k] || (values[k]->scalar() != nullptr) != of_numbers) continue;
        std::optional<DType>& dtype = found[all_.pieces[k].tensor];
        if (!of_numbers) {
          const DType own = values[k]->tensor()->dtype();
          dtype = ops::promote("let", dtype.value_or(own), own);
          continue;
        }
        const DType own = ops::default_dtype(*values[k]->scalar());
        if (dtype && ops::kind_rank(own) <= ops::kind_rank(*dtype)) continue;
        dtype = is_floating(own) ? all_.setting.floats : own;
        if (is_complex(own)) dtype = complex_dtype(all_.setting.floats);
      }
    }
    std::vector<DType> result;
    result.reserve(found.size());
    for (const std::optional<DType>& dtype : found) result.push_back(dtype.value_or(DType::Int64));
    return result;
  }

  const Pieces& all_;
  int piece_ = 0;
};

}  // namespace

std::vector<Tensor> evaluate_pieces(const Setting& setting, std::span<const Equation> statements,
                                    const Arguments& known, std::span<const Equation> all) {
  const Pieces pieces(setting, statements, known, all);
  const DryRun dry(pieces);
  std::vector<Tensor> tensors;
  tensors.reserve(pieces.tensors.size());
  for (size_t k = 0; k < pieces.tensors.size(); ++k) {
    tensors.push_back(primitives::broadcast(
        primitives::constant({.dtype = dry.dtypes[k]}, setting.device), pieces.tensors[k].shape));
  }
  for (size_t k = 0; k < pieces.pieces.size(); ++k) {
    const Piece& piece = pieces.pieces[k];
    if (piece.is_recursive) continue;
    Tensor& tensor = tensors[piece.tensor];
    tensor = where(truth_of(piece.contains(piece.coordinates), piece.coordinates, setting.device),
                   ops::to_tensor("let", *dry.values[k], tensor.dtype(), setting.device), tensor);
  }
  if (std::ranges::any_of(pieces.pieces, &Piece::is_recursive)) {
    tensors = scan_in_order(pieces, dry.reads, find_order(pieces, dry.reads), tensors);
  }
  for (size_t k = 0; k < tensors.size(); ++k) {
    std::vector<roles::Axis> axes = pieces.tensors[k].axes;
    for (roles::Axis& axis : axes) axis.history.record("named");
    tensors[k] = roles::with_roles(tensors[k], std::move(axes));
  }
  return tensors;
}

}  // namespace quorem::equations
