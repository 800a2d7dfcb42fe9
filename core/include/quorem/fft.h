#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "quorem/tensor.h"

/// Discrete Fourier transforms of any length, in O(n log n). float64 and complex128 keep their
/// precision, and every other dtype is transformed in single precision.
namespace quorem::fft {

/// Which of the two directions divides by the length. Ortho has both divide by its square root.
enum class Norm : uint8_t { Backward, Ortho, Forward };

// The axis is first cut to `n`, or padded with zeros. A length that depends on a Dim needs `n`.

Tensor fft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1,
           Norm norm = Norm::Backward);
Tensor ifft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1,
            Norm norm = Norm::Backward);
/// The first `n/2 + 1` frequencies of a real signal. The rest are their conjugates.
Tensor rfft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1,
            Norm norm = Norm::Backward);
/// The inverse of `rfft`. `n` is the result's length, by default the even one.
Tensor irfft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1,
             Norm norm = Norm::Backward);
/// The real spectrum of a Hermitian signal, of which `x` is the first half. `n` is as for `irfft`.
Tensor hfft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1,
            Norm norm = Norm::Backward);
/// The inverse of `hfft`.
Tensor ihfft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1,
             Norm norm = Norm::Backward);

/// A length for each axis, or -1 for the one that it has. Without axes, they are for the last ones.
using Lengths = std::optional<std::vector<int64_t>>;

Tensor fftn(const Tensor& x, const Lengths& lengths = {}, const Axes& axes = {},
            Norm norm = Norm::Backward);
Tensor ifftn(const Tensor& x, const Lengths& lengths = {}, const Axes& axes = {},
             Norm norm = Norm::Backward);
/// These two halve the last of `axes`, as `rfft` and `irfft` do.
Tensor rfftn(const Tensor& x, const Lengths& lengths = {}, const Axes& axes = {},
             Norm norm = Norm::Backward);
Tensor irfftn(const Tensor& x, const Lengths& lengths = {}, const Axes& axes = {},
              Norm norm = Norm::Backward);

/// The frequency of each element of `fft`, and of `rfft`, for `n` samples that are `spacing` apart.
Tensor fftfreq(int64_t n, double spacing = 1, DType dtype = DType::Float32,
               const Device& device = {});
Tensor rfftfreq(int64_t n, double spacing = 1, DType dtype = DType::Float32,
                const Device& device = {});

/// Views that move the zero frequency to the middle, and back.
Tensor fftshift(const Tensor& x, const Axes& axes = {});
Tensor ifftshift(const Tensor& x, const Axes& axes = {});

}  // namespace quorem::fft
