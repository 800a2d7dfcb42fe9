"""A model's file and its external data, as protobuf messages and tensors."""

from __future__ import annotations

import contextlib
import math
import mmap
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

import quorem as qm
from quorem import Device, FormatError, Tensor, _core
from quorem.onnx._errors import UnsupportedError
from quorem.onnx._values import DTYPES, Known, dtype_like, is_small
from quorem.onnx._wire import without_large_tensors

#: The types of fewer than 8 bits, and the floats of 8, by the start of their names. Constants of
#: these are widened, which is exact.
_WIDENED = {"INT": np.int8, "UINT": np.uint8, "FLOAT": np.float32}


def _mapped(path: Path) -> memoryview:
    """The mapping ends with its last view."""
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:  # It is empty, or a pipe.
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))


def _release_pages(data: memoryview) -> None:
    """Pages that have been read would otherwise count as memory of this process."""
    if isinstance(data.obj, mmap.mmap):
        data.obj.madvise(mmap.MADV_DONTNEED)


def type_name(data_type: int) -> str:
    """As ONNX writes it: `float`, `int64`, `string`."""
    with contextlib.suppress(ValueError):
        if data_type:
            return str(onnx.TensorProto.DataType.Name(data_type)).lower()
    raise FormatError(f"there is no type {data_type}")


class Files:
    """Reads one model. Each tensor is copied once, from the file to its device."""

    def __init__(self, source: Path | bytes, device: Device, copies_weights: bool = True) -> None:
        """Without `copies_weights`, large tensors are checked and then taken to be zeros."""
        self.device = device
        self._copies_weights = copies_weights
        self._path = source if isinstance(source, Path) else None
        self._data = {"": _mapped(source) if isinstance(source, Path) else memoryview(source)}

    def model(self) -> Any:
        try:
            model = onnx.ModelProto.FromString(without_large_tensors(self._data[""]))
        except DecodeError as error:
            raise FormatError(f"it is not an ONNX model: {error}") from None
        _release_pages(self._data[""])
        if not model.HasField("graph") or not model.opset_import:
            raise FormatError("it is not an ONNX model: it lacks a graph or an opset")
        return model

    def tensor(self, proto: Any) -> Tensor | Known:
        try:
            array = self._array(proto)
        except FormatError:
            raise
        except (ValueError, TypeError, OverflowError, IndexError) as error:
            raise FormatError(f"the tensor {proto.name!r} is damaged: {error}") from None
        value = self.constant(array)
        if proto.data_location == proto.EXTERNAL:
            _release_pages(self._data[self._entries(proto).get("location", "")])
        return value

    def sparse_tensor(self, proto: Any) -> Tensor | Known:
        try:
            values, indices = self._array(proto.values), self._array(proto.indices)
            dense = np.zeros(tuple(proto.dims), values.dtype)
            (dense if indices.ndim == 2 else dense.reshape(-1))[tuple(np.atleast_2d(indices.T))] = (
                values
            )
        except (ValueError, TypeError, IndexError) as error:
            raise FormatError(f"the tensor {proto.values.name!r} is damaged: {error}") from None
        return self.constant(dense)

    def constant(self, array: Any) -> Tensor | Known:
        dtype = dtype_like(array)
        if dtype is qm.bool:
            array = np.asarray(array.view(np.uint8) != 0)
        if is_small(array.shape, dtype):
            return Known(array.copy(), dtype)
        if not self._copies_weights:
            return qm.zeros(array.shape, dtype, device=self.device)
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return _core._from_buffer(data, array.shape, dtype, self.device, False)

    def _array(self, proto: Any) -> Any:
        name, shape = type_name(proto.data_type).upper(), tuple(proto.dims)
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**59:
            raise ValueError(f"its shape is {shape}")
        is_external = proto.data_location == proto.EXTERNAL
        if proto.data_type in DTYPES:
            if not is_external:
                return onnx.numpy_helper.to_array(proto)
            dtype = DTYPES[proto.data_type].dtype
            data = self._external(proto, math.prod(shape) * dtype.itemsize)
            return np.frombuffer(data, dtype).reshape(shape)
        wide = next((wide for start, wide in _WIDENED.items() if name.startswith(start)), None)
        if wide is None:
            raise UnsupportedError(f"tensors of {name.lower()}")
        if is_external:
            data = self._external(proto, None)
            proto = onnx.TensorProto(dims=shape, data_type=proto.data_type, raw_data=bytes(data))
        return onnx.numpy_helper.to_array(proto).astype(wide)

    @staticmethod
    def _entries(proto: Any) -> dict[str, str]:
        return {entry.key: entry.value for entry in proto.external_data}

    def _external(self, proto: Any, length: int | None) -> memoryview:
        entries = self._entries(proto)
        location = entries.get("location", "")
        if location not in self._data:
            self._data[location] = self._open(location)
        data, offset = self._data[location], int(entries.get("offset", 0))
        length = int(entries.get("length", 0)) or (len(data) - offset if length is None else length)
        if not 0 <= offset <= offset + length <= len(data):
            raise ValueError(f"bytes {offset} to {offset + length} are not all in {location!r}")
        return data[offset : offset + length]

    def _open(self, location: str) -> memoryview:
        if self._path is None:
            raise FormatError(f"its data is in the file {location!r}, so load it by its path")
        path = Path(os.path.realpath(self._path.parent / location))
        # A hub's cache links both files into one other folder.
        folders = self._path.parent.resolve(), self._path.resolve().parent
        is_inside = path.is_relative_to(folders[0]) or (
            path.parent == folders[1] and ".." not in Path(location).parts
        )
        if Path(location).is_absolute() or not is_inside:
            raise FormatError(f"the external data {location!r} is not in the model's folder")
        if not path.is_file():
            raise FormatError(f"the external data {location!r} is missing")
        return _mapped(path)
