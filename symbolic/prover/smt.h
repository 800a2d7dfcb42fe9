#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

/// Terms of SMT-LIB, as text.
namespace quorem::symbolic::smt {

inline std::string number(int64_t value) {
  const std::string digits = absl::StrCat(value);
  return value < 0 ? "(- " + digits.substr(1) + ")" : digits;
}

inline std::string call(const std::string& function, const std::vector<std::string>& arguments) {
  return absl::StrCat("(", function, " ", absl::StrJoin(arguments, " "), ")");
}

inline std::string all(const std::vector<std::string>& formulas) {
  return formulas.empty() ? "true" : call("and", formulas);
}

inline std::string implies(const std::string& premise, const std::string& conclusion) {
  return call("=>", {premise, conclusion});
}

inline std::string equal(const std::string& left, const std::string& right) {
  return call("=", {left, right});
}

inline std::string declaration(const std::string& symbol) {
  return "(declare-const " + symbol + " Int)\n";
}

inline std::string assertion(const std::string& formula) { return "(assert " + formula + ")\n"; }

/// `quotient` is the floor of `numerator / divisor`, for a positive divisor. Z3 does much better
/// with this than with its own `div` by an unknown.
inline std::string is_quotient(const std::string& quotient, const std::string& numerator,
                               const std::string& divisor) {
  const std::string multiple = call("*", {divisor, quotient});
  return call("<=", {multiple, numerator, call("+", {multiple, divisor, number(-1)})});
}

/// The same for a divisor of any sign. Division by zero gives zero.
inline std::string is_signed_quotient(const std::string& quotient, const std::string& numerator,
                                      const std::string& divisor) {
  const std::string mirrored = is_quotient(quotient, call("-", {numerator}), call("-", {divisor}));
  return call("or", {all({call(">=", {divisor, "1"}), is_quotient(quotient, numerator, divisor)}),
                     all({call("<=", {divisor, number(-1)}), mirrored}),
                     all({equal(divisor, "0"), equal(quotient, "0")})});
}

}  // namespace quorem::symbolic::smt
