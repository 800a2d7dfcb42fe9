#include "core/ir/lapack/drivers.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>
#include <numeric>

#include "core/ir/lapack/fortran.h"
#include "core/ir/lapack/matrix.h"
#include "core/ir/message.h"
#include "symbolic/process/interruption.h"
#include "symbolic/process/locks.h"

namespace quorem::lapack {
namespace {

using graph::Routine;

/// Matrices of about this many elements in all are taken between two looks for Ctrl-C or a fork.
constexpr int64_t kElementsInARun = 1 << 14;

/// By a float's bits, so that the loop is vectorised.
template <class T>
bool all_finite(const T* elements, int64_t count) {
  using Real = RealOf<T>;
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  constexpr auto kExponent = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());
  constexpr auto kOne = std::bit_cast<Bits>(std::numeric_limits<Real>::min());
  const auto* parts = reinterpret_cast<const Real*>(elements);
  Bits carries = 0;
  for (int64_t k = 0; k < count * (std::is_floating_point_v<T> ? 1 : 2); ++k) {
    carries |= (std::bit_cast<Bits>(parts[k]) & kExponent) + kOne;
  }
  return carries >> (8 * sizeof(Bits) - 1) == 0;
}

/// Runs one routine on matrix after matrix of one shape, with the same workspaces.
template <class T>
class Driver {
 public:
  using Real = RealOf<T>;

  /// The operands and then the result. Returns whether it succeeded.
  bool run(Routine routine, std::span<const Block<T>> blocks) {
    using enum Routine;
    const Block<T>& a = blocks.front();
    out_ = blocks.back();
    m_ = static_cast<int>(a.rows);
    n_ = static_cast<int>(a.columns);
    if (!is_finite(routine, a)) return false;
    if (m_ == 0 || n_ == 0) return of_nothing(routine);
    switch (routine) {
      case Solve:
        return solve(a, blocks[1]);
      case SolveLower:
      case SolveUpper:
        return solve_triangular(a, blocks[1], routine == SolveUpper);
      case Determinant:
      case LogDeterminant:
        return determinant(a, routine == LogDeterminant);
      case Adjugate:
        return adjugate(a);
      case Eigenvalues:
      case Eigenvectors:
        return eigen(a, routine == Eigenvectors);
      case Cholesky:
        return cholesky(a);
      case HermitianEigenvalues:
      case HermitianEigenvectors:
        return hermitian_eigen(a, routine == HermitianEigenvectors);
      case Qr:
      case FullQr:
        return qr(a);
      case SingularValues:
        return svd(a, "N");
      case Svd:
      case FullSvd:
        return svd(a, routine == Svd ? "S" : "A");
      case LeastSquares:
        break;
    }
    return least_squares(a, blocks[1], std::real(blocks[2](0, 0)));
  }

 private:
  static constexpr bool kIsComplex = !std::is_floating_point_v<T>;

  /// LAPACK's iterations may never end on a NaN.
  bool is_finite(Routine routine, const Block<T>& a) const {
    using enum Routine;
    const bool is_lower = routine == SolveLower || routine == Cholesky ||
                          routine == HermitianEigenvalues || routine == HermitianEigenvectors;
    if (!is_lower && routine != SolveUpper) return all_finite(a.data, a.rows * a.columns);
    for (int row = 0; row < m_; ++row) {
      if (!all_finite(&a(row, is_lower ? 0 : row), is_lower ? row + 1 : n_ - row)) return false;
    }
    return true;
  }

  void clear() const { std::fill_n(out_.data, out_.rows * out_.columns, T()); }

  /// The determinant of no elements is 1, and any basis will do for their complement.
  bool of_nothing(Routine routine) const {
    clear();
    if (routine == Routine::Determinant || routine == Routine::LogDeterminant) out_(0, 0) = 1;
    if (routine != Routine::FullQr && routine != Routine::FullSvd) return true;
    for (int k = 0; k < m_; ++k) out_(out_.rows - m_ + k, k) = 1;
    return true;
  }

  /// Returns whether no pivot is zero.
  bool factorize(const Block<T>& a) {
    a_.assign(a);
    integers_.resize(n_);
    return call<T, "getrf">(n_, n_, a_, n_, integers_) == 0;
  }

  bool solve(const Block<T>& a, const Block<T>& b) {
    a_.assign(a);
    b_.assign(b);
    integers_.resize(n_);
    if (call<T, "gesv">(n_, static_cast<int>(b.columns), a_, n_, integers_, b_, n_) != 0) {
      return false;
    }
    b_.store(out_);
    return true;
  }

  /// A row-major triangle is the other triangle of its transpose, so it needs no copy.
  bool solve_triangular(const Block<T>& a, const Block<T>& b, bool is_upper) {
    b_.assign(b);
    const int info = call<T, "trtrs">(is_upper ? "L" : "U", "T", "N", n_,
                                      static_cast<int>(b.columns), a.data, n_, b_, n_);
    b_.store(out_);
    return info == 0;
  }

  /// The product of the pivots as `first * 2**second`, which cannot overflow on the way.
  std::pair<T, int> scaled_determinant() const {
    std::pair<T, int> product(1, 0);
    const auto normalized = [&](T x) {
      int exponent = 0;
      std::frexp(std::max(std::abs(std::real(x)), std::abs(std::imag(x))), &exponent);
      product.second += exponent;
      return times_power_of_two(x, -exponent);
    };
    for (int k = 0; k < n_; ++k) {
      const T pivot = integers_[k] == k + 1 ? a_(k, k) : -a_(k, k);
      product.first = normalized(product.first * normalized(pivot));
    }
    return product;
  }

  static T times_power_of_two(T x, int exponent) {
    if constexpr (kIsComplex) {
      return {std::ldexp(x.real(), exponent), std::ldexp(x.imag(), exponent)};
    } else {
      return std::ldexp(x, exponent);
    }
  }

  bool determinant(const Block<T>& a, bool as_logarithm) {
    if (!factorize(a)) {
      out_(0, 0) = 0;
      if (as_logarithm) out_(0, 1) = -std::numeric_limits<Real>::infinity();
      return true;
    }
    const auto [fraction, exponent] = scaled_determinant();
    const Real length = std::abs(fraction);
    out_(0, 0) = as_logarithm ? fraction / length : times_power_of_two(fraction, exponent);
    if (as_logarithm) {
      out_(0, 1) = static_cast<Real>(std::log(2.0 * length) + ((exponent - 1) * std::numbers::ln2));
    }
    return true;
  }

  /// Stewart, "On the adjugate matrix": det(A)*inv(A) is accurate however ill-conditioned A is, if
  /// both come from one factorisation. So a zero pivot may be replaced by a tiny one.
  bool adjugate(const Block<T>& a) {
    if (!factorize(a)) {
      Real largest = 0;
      for (int k = 0; k < n_; ++k) {
        for (int row = 0; row <= k; ++row) largest = std::max(largest, std::abs(a_(row, k)));
      }
      if (largest == 0) {
        clear();
        if (n_ == 1) out_(0, 0) = 1;
        return true;
      }
      for (int k = 0; k < n_; ++k) {
        if (a_(k, k) == T()) a_(k, k) = largest * std::numeric_limits<Real>::epsilon() / 16;
      }
    }
    const auto [fraction, exponent] = scaled_determinant();
    b_.resize(n_, n_);
    std::ranges::fill(b_.elements(), T());
    for (int k = 0; k < n_; ++k) b_(k, k) = fraction;
    call<T, "getrs">("N", n_, n_, a_, n_, integers_, b_, n_);
    for (T& element : b_.elements()) element = times_power_of_two(element, exponent);
    b_.store(out_);
    return true;
  }

  /// In place in the result, whose lower triangle LAPACK sees as the upper one of the conjugate.
  bool cholesky(const Block<T>& a) const {
    for (int row = 0; row < n_; ++row) {
      std::fill_n(std::copy_n(&a(row, 0), row + 1, &out_(row, 0)), n_ - row - 1, T());
    }
    return call<T, "potrf">("U", n_, out_.data, n_) == 0;
  }

  bool qr(const Block<T>& a) {
    const auto width = static_cast<int>(out_.columns);
    a_.resize(m_, width);
    a_.load(a);
    b_.resize(n_, 1);
    with_workspaces([&] { return call<T, "geqrf">(m_, n_, a_, m_, b_, work_, work_.size()); },
                    work_);
    a_.store(out_.part(0, n_, n_));
    for (int row = 0; row < n_; ++row) {
      std::fill_n(&out_(row, 0), row, T());
      std::fill_n(&out_(row, 0) + n_, width - n_, T());
    }
    with_workspaces(
        [&] {
          return call<T, kIsComplex ? RoutineName("ungqr") : RoutineName("orgqr")>(
              m_, width, n_, a_, m_, b_, more_work_, more_work_.size());
        },
        more_work_);
    a_.store(out_.part(n_, m_, width));
    return true;
  }

  bool hermitian_eigen(const Block<T>& a, bool with_vectors) {
    a_.assign(a);
    values_.resize(n_);
    const char* job = with_vectors ? "V" : "N";
    const auto routine = [&] {
      if constexpr (kIsComplex) {
        return call<T, "heevd">(job, "L", n_, a_, n_, values_, work_, work_.size(), real_work_,
                                real_work_.size(), integer_work_, integer_work_.size());
      } else {
        return call<T, "syevd">(job, "L", n_, a_, n_, values_, work_, work_.size(), integer_work_,
                                integer_work_.size());
      }
    };
    if (with_workspaces(routine, work_, real_work_, integer_work_) != 0) return false;
    std::ranges::copy(values_, out_.data);
    if (with_vectors) a_.store(out_.part(1, n_, n_));
    return true;
  }

  bool svd(const Block<T>& a, const char* job) {
    const bool with_vectors = *job != 'N';
    const int64_t n = n_;
    a_.assign(a);
    b_.resize(m_, with_vectors ? out_.columns : 0);
    c_.resize(n_, with_vectors ? n_ : 0);
    values_.resize(n_);
    integers_.resize(8 * n);
    if (kIsComplex) reals_.resize(with_vectors ? n * std::max(5 * n + 7, 2 * (m_ + n) + 1) : 7 * n);
    const auto routine = [&] {
      if constexpr (kIsComplex) {
        return call<T, "gesdd">(job, m_, n_, a_, m_, values_, b_, m_, c_, n_, work_, work_.size(),
                                reals_, integers_);
      } else {
        return call<T, "gesdd">(job, m_, n_, a_, m_, values_, b_, m_, c_, n_, work_, work_.size(),
                                integers_);
      }
    };
    if (with_workspaces(routine, work_) != 0) return false;
    if (out_.columns > n_) std::fill_n(out_.data, (n + 1) * out_.columns, T());
    std::ranges::copy(values_, out_.data);
    if (!with_vectors) return true;
    c_.store(out_.part(1, n_, n_));
    b_.store(out_.part(n_ + 1, m_, out_.columns));
    return true;
  }

  bool least_squares(const Block<T>& a, const Block<T>& b, Real share) {
    if (std::isnan(share) || !all_finite(b.data, b.rows * b.columns)) return false;
    // LAPACK would take its own precision for a share outside the open interval from 0 to 1.
    if (share >= 1) {
      clear();
      return true;
    }
    if (share == 0) share = std::numeric_limits<Real>::min();
    const auto count = static_cast<int>(b.columns);
    a_.assign(a);
    b_.resize(std::max(m_, n_), count);
    if (n_ > m_) std::ranges::fill(b_.elements(), T());
    b_.load(b);
    values_.resize(std::min(m_, n_));
    int rank = 0;
    const auto routine = [&] {
      if constexpr (kIsComplex) {
        return call<T, "gelsd">(m_, n_, count, a_, m_, b_, b_.rows(), values_, share, &rank, work_,
                                work_.size(), real_work_, integer_work_);
      } else {
        return call<T, "gelsd">(m_, n_, count, a_, m_, b_, b_.rows(), values_, share, &rank, work_,
                                work_.size(), integer_work_);
      }
    };
    if (with_workspaces(routine, work_, real_work_, integer_work_) != 0) return false;
    b_.store(out_);
    return true;
  }

  bool eigen(const Block<T>& a, bool with_vectors) {
    if constexpr (kIsComplex) {
      const std::span<const T> elements(a.data, a.rows * a.columns);
      if (std::ranges::all_of(elements, [](T x) { return x.imag() == 0; })) {
        return real_eigen(a, with_vectors);
      }
      a_.assign(a);
      b_.resize(n_, with_vectors ? n_ : 0);
      reals_.resize(2 * int64_t{n_});
      const auto routine = [&] {
        return call<T, "geev">("N", with_vectors ? "V" : "N", n_, a_, n_, out_.data, b_, n_, b_, n_,
                               work_, work_.size(), reals_);
      };
      if (with_workspaces(routine, work_) != 0) return false;
      if (with_vectors) b_.store(out_.part(1, n_, n_));
    }
    return kIsComplex;
  }

  /// Real arithmetic is faster, and gives exactly real eigenvalues or conjugate pairs. LAPACK has
  /// the real part of a pair's vector in one column, and the imaginary part in the next.
  bool real_eigen(const Block<T>& a, bool with_vectors) {
    real_a_.resize(n_, n_);
    for (int row = 0; row < n_; ++row) {
      for (int column = 0; column < n_; ++column) real_a_(row, column) = a(row, column).real();
    }
    Matrix<Real>& vectors = real_b_;
    vectors.resize(n_, with_vectors ? n_ : 0);
    values_.resize(n_);
    reals_.resize(n_);
    const auto routine = [&] {
      return call<Real, "geev">("N", with_vectors ? "V" : "N", n_, real_a_, n_, values_, reals_,
                                vectors, n_, vectors, n_, real_work_, real_work_.size());
    };
    if (with_workspaces(routine, real_work_) != 0) return false;
    for (int k = 0; k < n_; ++k) {
      out_(0, k) = {values_[k], reals_[k]};
      for (int row = 0; with_vectors && row < n_; ++row) {
        out_(row + 1, k) = reals_[k] == 0  ? T(vectors(row, k))
                           : reals_[k] > 0 ? T(vectors(row, k), vectors(row, k + 1))
                                           : std::conj(out_(row + 1, k - 1));
      }
    }
    return true;
  }

  Block<T> out_;
  int m_ = 0;
  int n_ = 0;
  Matrix<T> a_;
  Matrix<T> b_;
  Matrix<T> c_;
  Matrix<Real> real_a_;
  Matrix<Real> real_b_;
  std::vector<Real> values_;
  std::vector<Real> reals_;
  std::vector<int> integers_;
  Workspace<T> work_;
  Workspace<T> more_work_;
  Workspace<Real> real_work_;
  Workspace<int> integer_work_;
};

template <class T>
void run_batch(Routine routine, const std::vector<Array>& arrays) {
  std::vector<Block<T>> blocks;
  int64_t elements = 1;
  for (const auto& [data, shape] : arrays) {
    blocks.push_back({static_cast<T*>(data), shape.end()[-2], shape.back(), shape.back()});
    elements += shape.end()[-2] * shape.back();
  }
  check_sizes(routine, blocks[0].rows, blocks[0].columns, blocks.back().columns);
  const Block<T>& result = blocks.back();
  const int64_t size = result.rows * result.columns;
  const std::vector<int64_t>& shape = arrays.back().shape;
  int64_t left =
      size == 0 ? 0 : std::reduce(shape.begin(), shape.end() - 2, int64_t{1}, std::multiplies());

  constexpr RealOf<T> kNan = std::numeric_limits<RealOf<T>>::quiet_NaN();
  Driver<T> driver;
  while (left > 0) {
    process::check_interruption();
    const process::ForkDelay delay;
    for (int64_t done = 0; done < kElementsInARun && left > 0; done += elements, --left) {
      if (!driver.run(routine, blocks)) std::fill_n(result.data, size, T(1) * T(kNan));
      for (Block<T>& block : blocks) block.data += block.rows * block.columns;
    }
  }
}

}  // namespace

void check_sizes(Routine routine, int64_t rows, int64_t columns, int64_t result_columns) {
  using enum Routine;
  // Past this, the workspaces of the divide-and-conquer routines overflow.
  constexpr int64_t kLargestSpectrum = 20'000;
  const bool divides = routine == HermitianEigenvectors || routine == Svd || routine == FullSvd;
  if (divides && std::min(rows, columns) > kLargestSpectrum) {
    throw ShapeError(message(to_string(routine), ": a matrix of ", rows, " by ", columns,
                             " is past the limit of ", kLargestSpectrum, " vectors"));
  }
  if (std::max({rows, columns, result_columns}) > std::numeric_limits<int>::max()) {
    throw ShapeError(
        message(to_string(routine), ": a side of a matrix is past the limit of 2**31 - 1"));
  }
}

void run(Routine routine, DType dtype, std::vector<Array> arrays) {
  const bool is_single = dtype == DType::Float32;
  const bool is_real = arrays.back().shape.back() == 1;
  for (Array& array : arrays) array.shape.pop_back();
  if (is_real) return (is_single ? run_batch<float> : run_batch<double>)(routine, arrays);
  (is_single ? run_batch<std::complex<float>> : run_batch<std::complex<double>>)(routine, arrays);
}

}  // namespace quorem::lapack
