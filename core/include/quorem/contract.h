#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "quorem/tensor.h"

namespace quorem {

/// The ranks, sizes, roles and dtypes that a function takes and gives:
/// `b t m: float, m (h d) -> b h t d`. A name has one size throughout a call.
class Contract {
 public:
  /// Throws RoleError if the text is malformed. `name` is the function's, for errors.
  explicit Contract(std::string_view text, NamedSizes sizes = {}, std::string_view name = "");

  /// Gives the arguments their roles, and returns the sizes that they bind. Both of these throw
  /// ShapeError, RoleError or DTypeError.
  NamedSizes check_arguments(std::vector<Tensor>& arguments) const;
  void check_results(std::vector<Tensor>& results, NamedSizes sizes) const;

 private:
  struct Terms;
  std::shared_ptr<const Terms> terms_;
};

/// `function`, with its arguments and results checked at each call. It takes tensors, and returns a
/// tensor or a vector of them.
template <class Function>
auto contract(std::string_view text, NamedSizes sizes, Function function) {
  return [terms = Contract(text, std::move(sizes)),
          function = std::move(function)](const std::same_as<Tensor> auto&... tensors) {
    std::vector<Tensor> arguments = {tensors...};
    NamedSizes bound = terms.check_arguments(arguments);
    const auto returned = [&]<size_t... Positions>(std::index_sequence<Positions...>) {
      return function(arguments[Positions]...);
    }(std::make_index_sequence<sizeof...(tensors)>());
    std::vector<Tensor> results{returned};
    terms.check_results(results, std::move(bound));
    if constexpr (std::same_as<decltype(returned), const Tensor>) {
      return results.front();
    } else {
      return results;
    }
  };
}

template <class Function>
auto contract(std::string_view text, Function function) {
  return contract(text, {}, std::move(function));
}

}  // namespace quorem
