#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <complex>
#include <cstddef>
#include <limits>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "core/ir/lapack/library.h"
#include "quorem/errors.h"

// Calls of LAPACK by Fortran's conventions, for float, double and their complex types.

namespace quorem::lapack {

template <class T>
using RealOf = decltype(std::abs(T()));

/// A routine's name without its first letter, for real and for complex elements.
template <size_t N>
struct RoutineName {
  // NOLINTNEXTLINE(google-explicit-constructor): `call<T, "getrf">` converts.
  constexpr RoutineName(const char (&literal)[N]) { std::copy_n(literal, N, text); }
  char text[N]{};
};

/// Fortran takes every argument by its address. An array or a string has one already.
template <class Argument>
const void* address_of(const Argument& argument) {
  if constexpr (std::is_pointer_v<Argument> || std::is_array_v<Argument>) {
    return argument;
  } else if constexpr (requires { argument.data(); }) {
    return argument.data();
  } else {
    return &argument;
  }
}

/// Calls a routine with its arguments up to INFO, and returns that. A string's length, which
/// Fortran takes after the rest, is always 1.
template <class T, RoutineName kName, class... Arguments>
int call(Arguments&&... arguments) {
  static constinit std::atomic<void*> known = nullptr;
  if (known.load(std::memory_order_acquire) == nullptr) {
    const char* letters = std::is_floating_point_v<T> ? "sd" : "cz";
    known = find_routine(letters[sizeof(RealOf<T>) == 4 ? 0 : 1] + std::string(kName.text));
  }
  using Function = void (*)(decltype(address_of(arguments))..., int*, size_t, size_t, size_t);
  int info = 0;
  reinterpret_cast<Function>(known.load())(address_of(arguments)..., &info, 1, 1, 1);
  if (info < 0) {
    throw std::logic_error(std::string(kName.text) + " refused argument " + std::to_string(-info));
  }
  return info;
}

/// One of a routine's workspaces. Its size is -1, which asks for the size, until `allocate`.
template <class T>
class Workspace {
 public:
  T* data() { return elements_.data(); }
  const T* data() const { return elements_.data(); }
  int size() const { return size_; }

  /// Takes the size from the first element, where a float may have rounded it down.
  void allocate() {
    const double wanted = std::ceil(static_cast<double>(std::real(elements_[0])) * (1 + 0x1p-22));
    if (wanted > std::numeric_limits<int>::max()) {
      throw ShapeError("linalg: the matrix is too large for LAPACK's 32-bit sizes");
    }
    size_ = std::max(static_cast<int>(wanted), 1);
    elements_.resize(size_);
  }

 private:
  std::vector<T> elements_ = std::vector<T>(1);
  int size_ = -1;
};

/// Runs `routine` on workspaces, and at first once more to learn their sizes.
template <class First, class... Rest>
int with_workspaces(const auto& routine, Workspace<First>& first, Workspace<Rest>&... rest) {
  if (first.size() < 0) {
    routine();
    first.allocate();
    (rest.allocate(), ...);
  }
  return routine();
}

}  // namespace quorem::lapack
