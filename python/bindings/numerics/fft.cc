#include "quorem/fft.h"

#include <pybind11/pybind11.h>

#include "python/bindings/arguments.h"
#include "python/bindings/bindings.h"
#include "python/bindings/numerics/numerics.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using NormLike = Hint<"Literal['backward', 'ortho', 'forward'] | None">;
using OptionalInts = Hint<"Sequence[int] | None">;

fft::Norm norm_of(const Arguments& read, py::handle norm) {
  if (norm.is_none()) return fft::Norm::Backward;
  return static_cast<fft::Norm>(read.choice("norm", norm, {"backward", "ortho", "forward"}));
}

void bind_transforms(py::module_& module) {
  const auto along_one = [&](const char* name, decltype(&fft::fft) transform, const char* doc) {
    module.def(
        name,
        [name, transform](TensorLike x, IntLike n, AxisLike axis, NormLike norm) {
          const Arguments read(name);
          const Tensor signal = read.tensor(x);
          return transform(signal, read.optional_integer(n), read.axis_of(signal, axis),
                           norm_of(read, norm));
        },
        "x"_a, py::pos_only(), or_none("n"), "axis"_a = -1, "norm"_a = "backward", doc);
  };
  along_one("fft", fft::fft, "The discrete Fourier transform, of the axis cut or padded to n.");
  along_one("ifft", fft::ifft, "The inverse of `fft`.");
  along_one("rfft", fft::rfft, "The first n//2 + 1 frequencies of a real signal.");
  along_one("irfft", fft::irfft,
            "The inverse of `rfft`. n is the result's length, by default the even one.");
  along_one("hfft", fft::hfft,
            "The real spectrum of a Hermitian signal, from its first half. n is as for `irfft`.");
  along_one("ihfft", fft::ihfft, "The inverse of `hfft`.");

  const auto along_many = [&](const char* name, decltype(&fft::fftn) transform,
                              const py::object& usual_axes, const char* doc) {
    module.def(
        name,
        [name, transform](TensorLike x, OptionalInts lengths, OptionalInts axes, NormLike norm) {
          const Arguments read(name);
          return transform(read.tensor(x),
                           lengths.is_none() ? fft::Lengths() : read.integers(lengths),
                           read.axes(axes), norm_of(read, norm));
        },
        "x"_a, py::pos_only(), or_none("s"), "axes"_a = usual_axes, "norm"_a = "backward", doc);
  };
  along_many("fftn", fft::fftn, py::none(),
             "`fft` along several axes, by default all, each cut or padded to its length in s.");
  along_many("ifftn", fft::ifftn, py::none(), "The inverse of `fftn`.");
  along_many("rfftn", fft::rfftn, py::none(),
             "`fftn` of a real signal, with the last axis halved.");
  along_many("irfftn", fft::irfftn, py::none(),
             "The inverse of `rfftn`. s is the result's lengths.");
  const py::tuple last_two = py::make_tuple(-2, -1);
  along_many("fft2", fft::fftn, last_two, "`fftn`, by default along the last two axes.");
  along_many("ifft2", fft::ifftn, last_two, "The inverse of `fft2`.");
  along_many("rfft2", fft::rfftn, last_two, "`rfftn`, by default along the last two axes.");
  along_many("irfft2", fft::irfftn, last_two, "The inverse of `rfft2`.");
}

}  // namespace

void bind_fft(py::module_& module) {
  py::module_ own = module.def_submodule("_fft");
  bind_transforms(own);

  const auto frequencies = [&](const char* name, decltype(&fft::fftfreq) make, const char* doc) {
    own.def(
        name,
        [name, make](IntLike n, FloatLike spacing, DTypeLike dtype, DeviceLike device) {
          const Arguments read(name);
          return make(read.integer(n), read.real(spacing),
                      read.optional_dtype(dtype).value_or(DType::Float32), read.device(device));
        },
        "n"_a, py::pos_only(), "d"_a = 1.0, py::kw_only(), or_none("dtype"), or_none("device"),
        doc);
  };
  frequencies("fftfreq", fft::fftfreq,
              "The frequency of each element of `fft`, for n samples that are d apart.");
  frequencies("rfftfreq", fft::rfftfreq, "The same for `rfft`.");

  const auto shift = [&](const char* name, decltype(&fft::fftshift) move, const char* doc) {
    own.def(
        name,
        [name, move](TensorLike x, IntsLike axes) {
          const Arguments read(name);
          return move(read.tensor(x), read.axes(axes));
        },
        "x"_a, py::pos_only(), or_none("axes"), doc);
  };
  shift("fftshift", fft::fftshift,
        "Moves the zero frequency to the middle of the axes, or of all.");
  shift("ifftshift", fft::ifftshift, "The inverse of `fftshift`.");
}

}  // namespace quorem::python
