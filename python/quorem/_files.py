"""`load` and `save`. The formats and the checks are in C++."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from quorem import _core
from quorem._core import Device, Tensor
from quorem._interchange import asarray

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _encode(text: object, what: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a string, not {type(text).__name__}")
    return text.encode(errors="surrogateescape")


def _encode_globs(globs: Iterable[str], what: str) -> list[bytes]:
    return [_encode(glob, what) for glob in ([globs] if isinstance(globs, str) else globs)]


class Checkpoint(Mapping[str, Tensor]):
    """The tensors of a model's files by name, in the files' order. `load` makes one.

    The files are mapped, and read only as their tensors are used. Tensors may outlive it.
    """

    __module__ = "quorem"

    class Entry(NamedTuple):
        """What the header says of one tensor."""

        dtype: str
        """A dtype's name, or else the file's own word: `float32`, `Q4_K`, `F8_E4M3`."""
        shape: tuple[int, ...]
        nbytes: int | None
        """None for a GGUF type that is too new to be known."""

    def __init__(self, path: str | os.PathLike[str], *, device: Device | str | None = None) -> None:
        self._path = os.fsdecode(path)
        self._files = _core._Checkpoint(os.fsencode(path), Device(device))
        self._entries = {name: self.Entry(*fields) for name, *fields in self._files.entries()}

    @property
    def format(self) -> str:
        """`gguf` or `safetensors`."""
        return self._files.format()

    @property
    def entries(self) -> Mapping[str, Entry]:
        """The dtype, shape and bytes of each tensor, also of those that cannot be decoded."""
        return MappingProxyType(self._entries)

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        """GGUF's keys with their numbers, strings and lists, or the strings of safetensors."""
        return self._files.metadata()

    def expect(
        self,
        weights: Mapping[str, str],
        /,
        sizes: Mapping[str, int] | None = None,
        *,
        optional: Iterable[str] = (),
        ignore: Iterable[str] = (),
    ) -> dict[str, Tensor]:
        """The declared weights, with their roles. Computes nothing.

        `weights` gives each name its roles and dtype as in a `contract`: `vocab d_model: float`.
        A role that is not in `sizes` takes its size from the first weight that has it. `optional`
        has names or globs of weights that may be absent, and `ignore` of others that may be there.
        One FormatError lists every tensor that is missing, extra, misshapen or of the wrong dtype.
        """
        return self._files.expect(
            {
                _encode(name, "expect: a name"): _encode(pattern, f"expect: the roles of {name}")
                for name, pattern in weights.items()
            },
            dict(sizes or {}),
            _encode_globs(optional, "expect: each of `optional`"),
            _encode_globs(ignore, "expect: each of `ignore`"),
        )

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._entries:
            raise KeyError(name)
        return self._files.tensor(_encode(name, "a name"))

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    # Mapping's `__eq__` would compare tensors, whose `==` is elementwise and not a bool.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Checkpoint is a set of open files, and cannot be pickled; "
            "pickle its path, or dict(checkpoint) for the tensors"
        )

    def __repr__(self) -> str:
        return f"Checkpoint({self._path!r}, format={self.format!r}, tensors={len(self)})"


def load(path: str | os.PathLike[str], /, *, device: Device | str | None = None) -> Checkpoint:
    """Opens a model's files as a mapping of names to tensors, and reads only their headers.

    `path` is a GGUF file or any part of a split one, a safetensors file, an index of shards, or a
    folder with one of these. On the CPU a tensor is the file's own memory; for another device it
    is copied when it is taken from the mapping. A file that is damaged raises FormatError.
    """
    return Checkpoint(path, device=device)


def _to_tensor(name: str, value: object) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not (hasattr(value, "__array__") or isinstance(value, int | float | list | tuple)):
        raise TypeError(f"save: {name!r} must be a tensor or an array, not {type(value).__name__}")
    return asarray(value, device="cpu")


def save(
    path: str | os.PathLike[str],
    tensors: Mapping[str, Tensor | ArrayLike],
    /,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes a safetensors file, atomically, even over the one that the tensors came from.

    Roles are not stored, and a quantised tensor is stored as its float32 values. `metadata`
    defaults to that of `tensors`, if they are a Checkpoint of safetensors.
    """
    if not isinstance(tensors, Mapping):
        raise TypeError(
            "save: expected a path and then a mapping of names to tensors, "
            f"not {type(tensors).__name__}"
        )
    if metadata is None and isinstance(tensors, Checkpoint) and tensors.format == "safetensors":
        metadata = tensors.metadata
    _core._save(
        os.fsencode(path),
        {_encode(name, "save: a name"): _to_tensor(name, value) for name, value in tensors.items()},
        {
            _encode(key, "save: a metadata key"): _encode(value, f"save: the metadata {key!r}")
            for key, value in (metadata or {}).items()
        },
    )
