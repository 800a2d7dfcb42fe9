#pragma once

#include <complex>
#include <cstdint>
#include <vector>

// The passes of a Fourier step, and its table of twiddle factors.

namespace quorem::graph {

/// Whether a Fourier step takes this length: it is 2 or more, and has no prime factor above 13.
bool is_smooth(int64_t length);

/// The radix of each pass, at most 16. Their product is `length`, which is smooth.
std::vector<int> radices_of(int64_t length);

/// `exp(-2πi k/n)`, which is exact on the axes.
std::complex<long double> root_of_unity(int64_t k, int64_t n);

/// Every `root_of_unity(k, n)`, as the product of two entries of tables of about `sqrt(n)`. They
/// are wider than `Float`, so a result is almost always correctly rounded.
template <class Float>
class RootsOfUnity {
 public:
  explicit RootsOfUnity(int64_t n);
  /// `k` is from 0 to `n - 1`.
  std::complex<Float> operator[](int64_t k) const;

 private:
  using Wide = std::conditional_t<sizeof(Float) == 4, double, long double>;

  int64_t n_;
  int shift_;
  std::vector<std::complex<Wide>> fine_;
  std::vector<std::complex<Wide>> coarse_;
};

/// The elements of a Fourier step's second operand, a vector of the real dtype. A pass of radix `r`
/// over transforms of `r*m` elements has, for each `k` from 1 below `r`, the real and then the
/// imaginary parts of `root_of_unity(k*p, r*m)` for all `p` below `m`.
template <class Float>
void write_twiddle_factors(int64_t length, Float* table);
int64_t count_twiddle_factors(int64_t length);

}  // namespace quorem::graph
