"""Complex numbers and Fourier transforms."""

from __future__ import annotations

from typing import Any, Literal

import quorem as qm
from quorem import Tensor
from quorem._torch.operators.table import computes, lowers

#: The lowerings that are right for complex numbers. The rest leave those to PyTorch.
_TAKE_COMPLEX = frozenset(
    """
    _fft_c2c _fft_c2r _fft_r2c abs angle complex conj_physical _conj_physical polar view_as_complex
    view_as_real add sub mul neg reciprocal exp log sqrt sin cos mm bmm sum mean cat clone
    _unsafe_view alias expand permute select slice squeeze t transpose unsqueeze view flip
    _to_copy copy detach zeros new_zeros slice_scatter select_scatter constant_pad_nd
    """.split()  # noqa: SIM905
)


def takes_complex(target: Any) -> bool:
    return target.name().removeprefix("aten::").partition(".")[0] in _TAKE_COMPLEX


lowers("abs")(qm.abs)  # Its result is real, so its operand must not be cast to that.
lowers("complex")(qm.complex)
computes("conj_physical _conj_physical")(qm.conj)
lowers("polar")(lambda length, angle: qm.complex(length * qm.cos(angle), length * qm.sin(angle)))
lowers("angle")(lambda x: qm.angle(x if qm.isdtype(x.dtype, "complex floating") else x + 0))
lowers("view_as_real")(lambda z: qm.stack([z.real, z.imag], -1))
lowers("view_as_complex")(lambda pairs: qm.complex(pairs[..., 0], pairs[..., 1]))

#: ATen numbers the divisor: none, the root of the length, and the length.
_FORWARD: tuple[Literal["backward", "ortho", "forward"], ...] = "backward", "ortho", "forward"


@lowers("_fft_c2c")
def complex_to_complex(x: Tensor, axes: list[int], divisor: int, forward: bool) -> Tensor:
    if forward:
        return qm.fft.fftn(x, None, axes, _FORWARD[divisor])
    return qm.fft.ifftn(x, None, axes, _FORWARD[2 - divisor])


@lowers("_fft_r2c")
def real_to_complex(x: Tensor, axes: list[int], divisor: int, onesided: bool) -> Tensor:
    return (qm.fft.rfftn if onesided else qm.fft.fftn)(x, None, axes, _FORWARD[divisor])


@lowers("_fft_c2r")
def complex_to_real(x: Tensor, axes: list[int], divisor: int, length: int) -> Tensor:
    return qm.fft.irfftn(x, [*[-1] * (len(axes) - 1), length], axes, _FORWARD[2 - divisor])
