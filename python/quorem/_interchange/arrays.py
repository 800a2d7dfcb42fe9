"""NumPy in and out."""

from __future__ import annotations

import functools
import sys
from collections import UserString
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quorem import _core
from quorem._core import Device, DType, DTypeError, FloatSize, ShapeError, Size, Tensor
from quorem._interchange.dlpack import from_dlpack

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


@functools.cache
def _hash_of(name: str) -> int:
    """The hash of NumPy's dtype. Quorem's compares equal to it, and so must hash alike."""
    if name != "bfloat16":
        return hash(np.dtype(name))
    try:
        from ml_dtypes import bfloat16
    except ImportError:
        return hash(name)
    return hash(np.dtype(bfloat16))


setattr(DType, "__hash__", lambda dtype: _hash_of(dtype._name_))  # noqa: B010

_TO_NUMPY: dict[DType, np.dtype[Any]] = {
    dtype: np.dtype(dtype.name) for dtype in DType if dtype is not DType.bfloat16
}
_FROM_NUMPY = {theirs: ours for ours, theirs in _TO_NUMPY.items()}
#: Sequences that hold no arrays.
_FLAT = str, bytes, bytearray, memoryview, range, UserString


def to_dtype(dtype: Any, operation: str) -> DType:
    """Takes Quorem's dtypes, NumPy's, their names, and Python's number types as NumPy does."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, np.dtype) and dtype in _FROM_NUMPY:
        return _FROM_NUMPY[dtype]
    if isinstance(dtype, str) and dtype in DType.__members__:
        return DType[dtype]
    try:
        name = "None" if dtype is None else np.dtype(dtype).name
    except TypeError:
        name = repr(dtype)
    if name not in DType.__members__:
        known = ", ".join(DType.__members__)
        raise DTypeError(f"{operation}: {name} is not a dtype of Quorem's; they are {known}")
    return DType[name]


def _numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """NumPy's dtype, which lets NumPy take this one in its place. bfloat16 needs ml_dtypes."""
    if dtype is not DType.bfloat16:
        return _TO_NUMPY[dtype]
    try:
        from ml_dtypes import bfloat16
    except ImportError:
        raise DTypeError(
            "numpy: NumPy has no bfloat16; install ml_dtypes, or cast with astype(quorem.float32)"
        ) from None
    found: np.dtype[Any] = np.dtype(bfloat16)
    return found


def _is_dtype(dtype: DType, other: object) -> Any:
    """A dtype equals whatever may be given in its place, as NumPy's do."""
    if not isinstance(other, DType | np.dtype | type | str):
        return NotImplemented
    if isinstance(other, np.dtype) and not other.isnative:
        return False
    try:
        return dtype is to_dtype(other, "==")
    except (TypeError, ValueError, SyntaxError):  # NumPy parses strings.
        return False


setattr(DType, "dtype", property(_numpy_dtype))  # noqa: B010
setattr(DType, "__eq__", _is_dtype)  # noqa: B010
setattr(DType, "_missing_", staticmethod(lambda dtype: to_dtype(dtype, "DType")))  # noqa: B010


def python_number(value: object) -> bool | int | float | complex | None:
    """The Python number in a NumPy scalar."""
    number = value.item() if isinstance(value, np.generic) else None
    return number if isinstance(number, bool | int | float | complex) else None


def pad_values(values: Any, ndim: int) -> Any:
    """A pair for each axis."""
    try:
        return np.broadcast_to(np.array(values, object), (ndim, 2)).tolist()
    except ValueError:
        raise ShapeError(
            f"pad: constant_values is {values}; give a number, a pair, or a pair for each of the "
            f"{ndim} axes"
        ) from None


def asarray(
    obj: object,
    /,
    dtype: DType | DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor from an array, nested lists or a number.

    Arrays keep their dtype; Python's ints become int64, floats float32 and complex numbers
    complex64. The data is copied, unless `copy` is False: then the tensor shares the array's
    memory, and a NumPy array becomes read-only. Of a tensor, `copy=False` gives that same object.
    """
    wanted = None if dtype is None else to_dtype(dtype, "asarray")
    if isinstance(obj, Size | FloatSize):
        return _core.full((), obj, wanted, device=device)
    if isinstance(obj, Tensor):
        place = obj.device if device is None else Device(device)
        is_alike = (wanted or obj.dtype, place) == (obj.dtype, obj.device)
        if copy is None and is_alike:  # NumPy would give the array itself.
            return _core._as_view_of(obj, obj.to_device(place))
        if copy is not False:
            return obj.astype(wanted or obj.dtype).to_device(place)
        if not is_alike:
            raise ValueError(
                f"asarray: copy=False cannot make a {obj.dtype} tensor on {obj.device} into a "
                f"{wanted or obj.dtype} one on {place}; leave copy out"
            )
        return obj
    if isinstance(obj, np.ndarray):
        _refuse_masked(obj)
    elif hasattr(obj, "__dlpack__"):
        try:
            return _by_dlpack(obj, wanted, Device(device), copy)
        except (BufferError, TypeError):
            # Such as an array that is spread over devices, which NumPy's protocol gathers.
            if copy is False or not hasattr(obj, "__array__"):
                raise
    if copy is False:
        return _share(obj, wanted, Device(device))

    try:
        array = _to_array(obj, wanted)
    except RuntimeError:
        if not isinstance(obj, list | tuple):
            raise
        # It holds a tensor that jit or grad is tracing, which NumPy may not read.
        return asarray(_core.stack(obj), wanted, device=device)
    found = to_dtype(array.dtype, "asarray")
    # NumPy leaves a float beyond an integer's range undefined, and may have no bfloat16.
    if wanted is not None and wanted in _TO_NUMPY and _kind_rank(found) <= _kind_rank(wanted):
        with np.errstate(over="ignore"):
            array, found = array.astype(_TO_NUMPY[wanted], copy=False), wanted
    array = np.asarray(array, dtype=_TO_NUMPY.get(found), order="C")
    if found is DType.bool:
        array = np.asarray(array.view(np.uint8) != 0)  # Pillow's True, for one, is the byte 255.
    tensor = _core._from_buffer(_bytes_of(array), array.shape, found, device, False)
    return tensor if wanted is None else tensor.astype(wanted)


def _refuse_masked(obj: object) -> None:
    """Looks through nested sequences too, in which NumPy would drop the masks."""
    if type(obj) is np.ndarray or "numpy.ma" not in sys.modules:
        return
    pending, seen = [obj], set()
    while pending:
        item = pending.pop()
        if isinstance(item, np.ma.MaskedArray) and np.ma.is_masked(item):
            raise ValueError(
                "asarray: a tensor has no mask, so the masked values would count; "
                "choose what stands for them with the array's filled()"
            )
        if isinstance(item, _FLAT) or not isinstance(item, Sequence) or id(item) in seen:
            continue
        seen.add(id(item))  # A list may hold itself.
        if not set(map(type, item)) <= {bool, int, float, complex}:
            pending.extend(item)


def _by_dlpack(obj: object, wanted: DType | None, device: Device, copy: bool | None) -> Tensor:
    tensor = from_dlpack(obj, device=device, copy=copy is not False)
    if copy is False and wanted not in (None, tensor.dtype):
        raise ValueError(
            f"asarray: copy=False cannot share an array that is {tensor.dtype}, not {wanted}"
        )
    return tensor.astype(wanted or tensor.dtype, copy=False)


def _kind_rank(dtype: DType) -> int:
    return 2 if "complex" in dtype.name else int("float" in dtype.name)


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def _to_array(obj: object, wanted: DType | None) -> NDArray[Any]:
    """Python's numbers take Quorem's default dtypes, or else are checked against `wanted`."""
    if isinstance(obj, np.ndarray):
        return obj
    _refuse_masked(obj)
    first = obj
    for _ in range(64):  # A list may hold itself.
        if not isinstance(first, list | tuple | range):
            break
        first = first[0] if first else 0.0
    holds_arrays = isinstance(first, np.generic) or not isinstance(first, int | float | complex)
    is_exact = wanted is not None and "int" in wanted.name and not holds_arrays
    try:
        array = np.asanyarray(obj, dtype=wanted.name if wanted and is_exact else None)
    except OverflowError as error:
        raise DTypeError(f"asarray: {error}; ask for a dtype that holds it") from None
    except ShapeError:
        raise
    except TypeError as error:
        if not (is_exact and "complex" in str(error)):
            raise
        raise DTypeError(f"asarray: {wanted} cannot hold a complex number") from None
    except ValueError as error:
        if is_exact and "NaN" in str(error):
            raise DTypeError(f"asarray: {error}; ask for a float dtype") from None
        raise ShapeError(f"asarray: the lists do not form a rectangle: {error}") from None
    _refuse_masked(array)  # What an object's `__array__` gave.
    if holds_arrays or wanted is not None or array.dtype.kind not in "ufc":
        return array
    if isinstance(first, int) and all(isinstance(v, int) for v in np.asarray(obj, object).flat):
        raise DTypeError("asarray: an integer is out of range for int64; ask for another dtype")
    with np.errstate(over="ignore"):
        return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)


def _share(obj: object, wanted: DType | None, device: Device) -> Tensor:
    if not isinstance(obj, np.ndarray):
        try:
            buffer = memoryview(obj)  # type: ignore[arg-type]
        except TypeError:
            raise ValueError(
                f"asarray: copy=False needs an array or a buffer, not {type(obj).__name__}"
            ) from None
        return _share(np.asarray(buffer), wanted, device)
    found = to_dtype(obj.dtype, "asarray")
    obstacles = {
        f"is {found}, not {wanted}": wanted not in (None, found),
        f"is not on {device}": device != "cpu",
        "is not in row-major order; from_dlpack can": not obj.flags.c_contiguous,
        "is not aligned": not obj.flags.aligned,
        "has the other byte order": not obj.dtype.isnative,
    }
    for reason, holds in obstacles.items():
        if holds:
            raise ValueError(f"asarray: copy=False cannot share an array that {reason}")
    tensor = _core._from_buffer(_bytes_of(np.asarray(obj)), obj.shape, found, None, True)
    obj.flags.writeable = False
    return tensor


def _view(tensor: Tensor, dtype: DTypeLike) -> NDArray[Any]:
    array: NDArray[Any] = np.frombuffer(_core._Memory(tensor), dtype)  # type: ignore[call-overload]
    return array.reshape(tensor.shape)


def to_numpy(
    tensor: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None
) -> NDArray[Any]:
    if copy is False and (tensor.format or tensor.device != "cpu"):
        place = f"in {tensor.format}" if tensor.format else f"on {tensor.device}"
        raise ValueError(f"__array__: copy=False cannot share a tensor that is {place}")
    return np.asarray(_view(tensor, _numpy_dtype(tensor.dtype)), dtype=dtype, copy=copy)


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Reads the tensors first. Left to itself, `np.sum(x)` would call `x.sum(out=None)`."""

    def read(value: Any) -> Any:
        if isinstance(value, Tensor):
            return to_numpy(value)
        return type(value)(map(read, value)) if type(value) in (list, tuple) else value

    # The implementation, unlike the function, cannot come back here for a tensor that was missed.
    implementation = getattr(function, "_implementation", function)
    return implementation(*map(read, args), **{name: read(value) for name, value in kwargs.items()})


def to_numbers(tensor: Tensor) -> NDArray[Any]:
    """An array of the same values, in a dtype that NumPy has by itself."""
    if tensor.dtype is not DType.bfloat16:
        return _view(tensor, _TO_NUMPY[tensor.dtype])
    return np.asarray(_view(tensor, np.uint16).astype(np.uint32) << 16).view(np.float32)
