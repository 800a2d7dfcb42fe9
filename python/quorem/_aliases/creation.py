"""Other ways to make a tensor. Tables of constants come from NumPy itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quorem import _core as qm
from quorem._aliases import operands
from quorem._aliases.operands import disagree, spread
from quorem._core import DType, ShapeError, Tensor
from quorem._interchange import asarray, from_dlpack

if TYPE_CHECKING:
    from quorem._core import _Device, _DType, _Scalar, _Tensor

s_, ndindex, euler_gamma = np.s_, np.ndindex, np.euler_gamma


def array(
    obj: object,
    dtype: _DType | None = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    device: _Device | None = None,
) -> Tensor:
    """`asarray`, but a tensor is copied too."""
    x = asarray(obj, dtype, device=device, copy=copy)
    return x if x.ndim >= ndmin else x.reshape(*[1] * (ndmin - x.ndim), *x.shape)


def tensor(data: object, dtype: _DType | None = None, device: _Device | None = None) -> Tensor:
    """A copy that no gradient passes through, as in PyTorch."""
    return qm._stop_gradient(array(data, dtype, device=device))


def as_tensor(data: object, dtype: _DType | None = None, device: _Device | None = None) -> Tensor:
    if isinstance(data, Tensor):
        return data.astype(dtype or data.dtype, copy=False, device=device)
    return asarray(data, dtype, device=device)


def ascontiguousarray(a: object, dtype: _DType | None = None) -> Tensor:
    return array(a, dtype, copy=None, ndmin=1)


def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """Shares the array's memory."""
    return from_dlpack(ndarray)


def clone(x: _Tensor) -> Tensor:
    return operands.as_tensor(x).copy()


def _typed_constructor(dtype: DType) -> Callable[..., Tensor]:
    def construct(*data: Any) -> Tensor:
        """Of nested lists or an array, or else of sizes."""
        if all(isinstance(each, int) for each in data):
            return qm.zeros(data or 0, dtype)
        (values,) = data
        return array(values, dtype)

    return construct


FloatTensor, DoubleTensor = map(_typed_constructor, (DType.float32, DType.float64))
IntTensor, LongTensor = map(_typed_constructor, (DType.int32, DType.int64))


def new_full(
    x: Tensor,
    size: Sequence[int],
    fill_value: _Scalar,
    dtype: _DType | None = None,
    device: _Device | None = None,
) -> Tensor:
    return qm.full(size, fill_value, dtype or x.dtype, device=device or x.device)


def _new_filled(value: int) -> Callable[..., Tensor]:
    def new(
        x: Tensor,
        *sizes: Any,
        size: Sequence[int] = (),
        dtype: _DType | None = None,
        device: _Device | None = None,
    ) -> Tensor:
        return new_full(x, spread(sizes) or size, value, dtype, device)

    return new


new_zeros, new_ones = map(_new_filled, (0, 1))


def new_tensor(
    x: Tensor, data: object, dtype: _DType | None = None, device: _Device | None = None
) -> Tensor:
    return tensor(data, dtype or x.dtype, device or x.device)


def identity(n: int, dtype: _DType | None = None, *, device: _Device | None = None) -> Tensor:
    return qm.eye(n, dtype=dtype, device=device)


def tri(N: int, M: int | None = None, k: int = 0, dtype: _DType | None = None) -> Tensor:  # noqa: N803
    return qm.tril(qm.ones((N, N if M is None else M), dtype), k)


def indices(dimensions: Sequence[int], dtype: _DType = DType.int64) -> Tensor:
    return qm.stack(qm.meshgrid(*map(qm.arange, dimensions), indexing="ij")).astype(dtype)


def fromfunction(
    function: Callable[..., Any], shape: Sequence[int], *, dtype: _DType = DType.float32
) -> Any:
    return function(*indices(shape, dtype))


def ix_(*args: _Tensor) -> tuple[Tensor, ...]:
    lines = [qm.flatnonzero(x) if x.dtype is DType.bool else x for x in operands.as_tensors(args)]
    return tuple(
        (line.astype(DType.int64) if len(line) == 0 else line).reshape(
            [len(line) if axis == k else 1 for axis in range(len(lines))]
        )
        for k, line in enumerate(lines)
    )


def vander(x: _Tensor, N: int | None = None, increasing: bool = False) -> Tensor:  # noqa: N803
    x = operands.as_tensor(x)
    if x.ndim != 1:
        raise ShapeError(f"vander: takes a vector, not shape {x.shape}")
    count = x.shape[0] if N is None else N
    repeated = x[:, None].expand(-1, max(count - 1, 0))
    powers = qm.cumulative_prod(repeated, 1, include_initial=True)[:, :count]
    return powers if increasing else powers.flip(1)


def _constant(values: Any, dtype: _DType | None = None, device: _Device | None = None) -> Tensor:
    """NumPy's result, in Quorem's default dtypes."""
    usual = {"f": "float32", "c": "complex64"}.get(values.dtype.kind)
    return asarray(values, dtype or usual, device=device)


def fromiter(iterable: Iterable[Any], dtype: _DType, count: int = -1) -> Tensor:
    return asarray(np.fromiter(iterable, DType(dtype).dtype, count))


def frombuffer(
    buffer: Any, dtype: _DType = DType.float64, count: int = -1, offset: int = 0
) -> Tensor:
    return asarray(np.frombuffer(buffer, DType(dtype).dtype, count, offset))


def logspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: _DType | None = None,
    *,
    device: _Device | None = None,
) -> Tensor:
    if not isinstance(endpoint, bool | np.bool_):
        disagree("logspace", "takes endpoint fourth", "takes base fourth: give either by keyword")
    return _constant(np.logspace(start, stop, num, endpoint, base), dtype, device)


def geomspace(
    start: float, stop: float, num: int = 50, endpoint: bool = True, dtype: _DType | None = None
) -> Tensor:
    return _constant(np.geomspace(start, stop, num, endpoint), dtype)


def kaiser(M: int, beta: float) -> Tensor:  # noqa: N803
    return _constant(np.kaiser(M, beta))


def _windows(table: Callable[[int], Any]) -> tuple[Callable[[int], Tensor], Callable[..., Tensor]]:
    """NumPy's symmetric window, and PyTorch's periodic one."""

    def symmetric(M: int) -> Tensor:  # noqa: N803
        return _constant(table(M))

    def window(
        window_length: int,
        periodic: bool = True,
        *,
        dtype: _DType | None = None,
        device: _Device | None = None,
    ) -> Tensor:
        values = table(window_length + (periodic and window_length > 1))
        return _constant(values[:window_length], dtype, device)

    return symmetric, window


bartlett, bartlett_window = _windows(np.bartlett)
blackman, blackman_window = _windows(np.blackman)
hamming, hamming_window = _windows(np.hamming)
hanning, hann_window = _windows(np.hanning)


def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    return tuple(qm.arange(n) for _ in range(ndim))


def _triangle(find: Callable[..., Any]) -> Callable[..., Any]:
    def triangle(
        n: int, *sizes: int, k: int = 0, m: int | None = None, offset: int | None = None
    ) -> Any:
        if offset is not None and len(sizes) == 1:
            return asarray(np.stack(find(n, offset, sizes[0])))
        if sizes or offset is not None:
            disagree(
                find.__name__,
                "takes the diagonal second: write (rows, k=..., m=columns)",
                "takes the columns second: write (rows, columns, offset=...)",
            )
        return tuple(map(asarray, find(n, k, m)))

    return triangle


tril_indices, triu_indices = _triangle(np.tril_indices), _triangle(np.triu_indices)


def tril_indices_from(arr: _Tensor, k: int = 0) -> Any:
    rows, columns = operands.as_tensor(arr).shape
    return tril_indices(rows, k=k, m=columns)


def triu_indices_from(arr: _Tensor, k: int = 0) -> Any:
    rows, columns = operands.as_tensor(arr).shape
    return triu_indices(rows, k=k, m=columns)


class _Subscripted:
    """A function that is called with square brackets."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __getitem__(self, key: Any) -> Any:
        return self._function(key)


def _pieces(key: Any) -> list[Any]:
    """Numbers stay, so that they take the dtype of the tensors beside them."""
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in items):
        raise TypeError("r_ and c_ take no directives; use concat or stack")
    pieces = [_constant(np.r_[item]) if isinstance(item, slice) else item for item in items]
    tensors = operands.as_tensors(pieces)
    given = [
        item if type(item) in (int, float) else x for item, x in zip(pieces, tensors, strict=True)
    ]
    dtype = qm.result_type(*(given if any(map(_is_tensor, given)) else tensors))
    return [qm.atleast_1d(x.astype(dtype)) for x in tensors]


def _is_tensor(value: object) -> bool:
    return isinstance(value, Tensor)


def _open_grid(key: Any) -> Any:
    grid = np.ogrid[key]
    return tuple(map(_constant, grid)) if isinstance(key, tuple) else _constant(grid)


mgrid = _Subscripted(lambda key: _constant(np.mgrid[key]))
ogrid = _Subscripted(_open_grid)
r_ = _Subscripted(lambda key: qm.concat(_pieces(key)))
c_ = _Subscripted(
    lambda key: qm.concat([x[:, None] if x.ndim == 1 else x for x in _pieces(key)], -1)
)
