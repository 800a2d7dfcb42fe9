"""`load` and `save`. The formats and the checks are in C++."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

from quorem import _core
from quorem._core import Device, Tensor
from quorem._interchange import asarray

#: The key of the metadata that says how a file's tensors were nested.
_OUTLINE = "quorem.tree"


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
        return {key: value for key, value in self._files.metadata().items() if key != _OUTLINE}

    @functools.cached_property
    def _outline(self) -> str | None:
        return self._files.metadata().get(_OUTLINE) if self.format == "safetensors" else None

    def restore(self, like: object = None) -> Any:
        """The nested state that `save` was given, with its numbers and strings.

        Containers of other classes come back as dicts, unless `like` is a pytree of the same
        structure. The result then has its classes, devices and roles, and any difference in keys,
        shapes or dtypes raises FormatError. A file from elsewhere fills `like` by dotted names.
        """
        from quorem._saved_trees import Restorer

        return Restorer(self, self._outline, self._path).restore(like)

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
            error = KeyError(name)
            if self._outline is not None:
                error.add_note("The file has nested state, which restore() gives.")
            raise error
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


def _named_arrays(tensors: object) -> tuple[Mapping[str, Any], str | None]:
    """And their outline, unless they are given by name already."""
    if isinstance(tensors, Checkpoint):
        return tensors, tensors._outline
    if isinstance(tensors, Mapping) and all(
        isinstance(name, str) and hasattr(value, "__array__") for name, value in tensors.items()
    ):
        return tensors, None
    from quorem._saved_trees import take_apart  # It needs optree, which is slow to import.

    return take_apart(tensors)


def save(
    path: str | os.PathLike[str], tensors: object, /, metadata: Mapping[str, str] | None = None
) -> None:
    """Writes a safetensors file, atomically, even over the one that the tensors came from.

    `tensors` maps names to tensors, or is any pytree, which `Checkpoint.restore` gives back. Roles
    are not stored, and a quantised tensor is stored as its float32 values. `metadata` defaults to
    that of `tensors`, if they are a Checkpoint of safetensors.
    """
    arrays, outline = _named_arrays(tensors)
    if metadata is None and isinstance(tensors, Checkpoint) and tensors.format == "safetensors":
        metadata = tensors.metadata
    if _OUTLINE in (metadata or {}):
        raise ValueError(f"save: the metadata key {_OUTLINE!r} is Quorem's own")
    texts = {**(metadata or {}), **({} if outline is None else {_OUTLINE: outline})}
    _core._save(
        os.fsencode(path),
        {
            _encode(name, "save: a name"): x if isinstance(x, Tensor) else asarray(x, device="cpu")
            for name, x in arrays.items()
        },
        {
            _encode(key, "save: a metadata key"): _encode(value, f"save: the metadata {key!r}")
            for key, value in texts.items()
        },
    )
