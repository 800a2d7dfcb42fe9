#include "core/tensor/formula.h"

#include <cmath>
#include <complex>
#include <memory>
#include <variant>

#include "codegen/ir/overloaded.h"
#include "core/ir/message.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"

namespace quorem::ops {
namespace {

using FormulaPointer = std::shared_ptr<const Formula>;

Tensor evaluate_formula(const Formula& formula, DType dtype, const Device& device) {
  const auto evaluate = [&](const Scalar& scalar) {
    const auto* inner = std::get_if<FormulaPointer>(&scalar.value());
    return inner != nullptr ? evaluate_formula(**inner, dtype, device)
                            : to_tensor("Size", scalar, dtype, device);
  };
  if (formula.operation == codegen::Operation::Power &&
      formula.right.value() == Scalar::Value(0.5)) {
    return primitives::elementwise(codegen::Operation::SquareRoot, {evaluate(formula.left)});
  }
  return primitives::elementwise(formula.operation,
                                 {evaluate(formula.left), evaluate(formula.right)});
}

std::string formula_text(const Formula& formula) {
  using enum codegen::Operation;
  const std::string left = to_string(formula.left);
  const std::string right = to_string(formula.right);
  const codegen::Operation operation = formula.operation;
  if (operation == Minimum || operation == Maximum) {
    return message(operation == Minimum ? "min(" : "max(", left, ", ", right, ")");
  }
  const auto bracketed = [](const std::string& text) {
    return text.find_first_of(" *-") == std::string::npos ? text : "(" + text + ")";
  };
  const char* symbol = operation == Add        ? " + "
                       : operation == Subtract ? " - "
                       : operation == Multiply ? " * "
                       : operation == Divide   ? " / "
                                               : " ** ";
  return bracketed(left) + symbol + bracketed(right);
}

}  // namespace

Scalar formula(codegen::Operation operation, const Scalar& left, const Scalar& right) {
  return Scalar(std::make_shared<const Formula>(Formula{operation, left, right}));
}

bool depends_on_dim(const Scalar& scalar) {
  return std::holds_alternative<Size>(scalar.value()) ||
         std::holds_alternative<FormulaPointer>(scalar.value());
}

bool is_float(const Scalar& scalar) {
  return std::holds_alternative<double>(scalar.value()) ||
         std::holds_alternative<FormulaPointer>(scalar.value());
}

Tensor compute(const Formula& formula, DType dtype, const Device& device) {
  const bool is_wide = dtype == DType::Float64 || &device.backend() == &backends::cpu_device();
  const Tensor value = evaluate_formula(formula, is_wide ? DType::Float64 : DType::Float32, device);
  // Inlined, its float64 would halve the vectors of the kernel that reads it.
  return value.astype(dtype).contiguous();
}

std::string to_string(const Scalar& scalar) {
  return std::visit(Overloaded{
                        [](double value) {
                          return to_string(codegen::Literal::from_double(DType::Float64, value));
                        },
                        [](const FormulaPointer& formula) { return formula_text(*formula); },
                        [](std::complex<double> value) {
                          return message(to_string(value.real()),
                                         std::signbit(value.imag()) ? "-" : "+",
                                         to_string(std::abs(value.imag())), "j");
                        },
                        [](const auto& value) { return message(value); },
                    },
                    scalar.value());
}

}  // namespace quorem::ops
