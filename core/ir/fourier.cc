#include "core/ir/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>

namespace quorem::graph {
namespace {

constexpr int kLargestRadix = 16;

/// The prime factors that have butterflies, largest first. Leaves the rest in `length`.
std::vector<int> take_small_primes(int64_t& length) {
  std::vector<int> factors;
  for (const int prime : {13, 11, 7, 5, 3, 2}) {
    for (; length % prime == 0; length /= prime) factors.push_back(prime);
  }
  return factors;
}

/// As few radices as will hold the factors, and about equal: each factor joins the least so far.
std::vector<int> balanced_radices(int64_t length) {
  const std::vector<int> factors = take_small_primes(length);
  for (size_t count = factors.empty() ? 0 : 1;; ++count) {
    std::vector<int> radices(count, 1);
    const bool fits = std::ranges::all_of(factors, [&](int factor) {
      return (*std::ranges::min_element(radices) *= factor) <= kLargestRadix;
    });
    if (!fits) continue;
    std::ranges::sort(radices, std::greater());
    return radices;
  }
}

}  // namespace

bool is_smooth(int64_t length) {
  if (length < 2) return false;
  take_small_primes(length);
  return length == 1;
}

std::vector<int> radices_of(int64_t length) {
  // Later passes run along a multiple of the first radix, which should fill whole vectors.
  for (const int first : {kLargestRadix, kLargestRadix / 2}) {
    if (length % first != 0 || length < first * kLargestRadix / 2) continue;
    std::vector<int> radices = balanced_radices(length / first);
    radices.insert(radices.begin(), first);
    return radices;
  }
  return balanced_radices(length);
}

std::complex<long double> root_of_unity(int64_t k, int64_t n) {
  k %= n;
  const int64_t quarters = ((4 * k) + (n / 2)) / n;
  const long double angle = std::numbers::pi_v<long double> / 2 *
                            static_cast<long double>((4 * k) - (quarters * n)) /
                            static_cast<long double>(n);
  std::complex<long double> root(std::cos(angle), 0 - std::sin(angle));
  for (int64_t turn = 0; turn < quarters; ++turn) root = {root.imag(), 0 - root.real()};
  return root;
}

template <class Float>
RootsOfUnity<Float>::RootsOfUnity(int64_t n)
    : n_(n), shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(n))) / 2) {
  for (int64_t k = 0; k < int64_t{1} << shift_; ++k) fine_.emplace_back(root_of_unity(k, n));
  for (int64_t k = 0; k < n; k += std::ssize(fine_)) coarse_.emplace_back(root_of_unity(k, n));
}

template <class Float>
std::complex<Float> RootsOfUnity<Float>::operator[](int64_t k) const {
  if (4 * k == n_ || 2 * k == n_ || 4 * k == 3 * n_) {
    return std::complex<Float>(root_of_unity(k, n_));
  }
  const std::complex<Wide>& a = coarse_[k >> shift_];
  const std::complex<Wide>& b = fine_[k & (std::ssize(fine_) - 1)];
  return {static_cast<Float>((a.real() * b.real()) - (a.imag() * b.imag())),
          static_cast<Float>((a.real() * b.imag()) + (a.imag() * b.real()))};
}

int64_t count_twiddle_factors(int64_t length) {
  int64_t count = 0;
  for (const int radix : radices_of(length)) {
    length /= radix;
    count += 2 * length * (radix - 1);
  }
  return count;
}

template <class Float>
void write_twiddle_factors(int64_t length, Float* table) {
  Float* row = table;
  for (const int radix : radices_of(length)) {
    const RootsOfUnity<Float> roots(length);
    length /= radix;
    for (int k = 1; k < radix; ++k, row += 2 * length) {
      for (int64_t p = 0; p < length; ++p) {
        const std::complex<Float> root = roots[k * p];
        row[p] = root.real();
        row[length + p] = root.imag();
      }
    }
  }
}

template class RootsOfUnity<float>;
template class RootsOfUnity<double>;
template void write_twiddle_factors(int64_t, float*);
template void write_twiddle_factors(int64_t, double*);

}  // namespace quorem::graph
