"""The KV cache: the attention keys and values of past tokens."""

import contextlib
import threading
from collections.abc import Iterator

import numpy as np

import quorem as qm
from quorem import Tensor
from quorem.llm._config import Config

#: The minimum number of free slots after the cache grows.
_SPARE = 64


class Cache:
    """The keys and values of the tokens that a model has read. `Model.cache` makes one.

    `copy.copy` and `copy.deepcopy` each give a cache that goes on apart from this one.
    """

    __module__ = "quorem.llm"

    def __init__(self, config: Config, dtype: type[np.floating], device: qm.Device) -> None:
        self._config = config
        self._dtype = dtype
        self._device = device
        self._lock = threading.Lock()
        self._length = 0
        #: The slots in use. Fewer than `_length` once a sliding window has evicted tokens.
        self._filled = 0
        self._slots = 0
        empty = qm.asarray(np.empty((config.kv_heads, 0, config.d_head), dtype), device=device)
        #: Each layer's keys, and then its values.
        self._tensors = [empty] * (2 * config.layers)

    def __len__(self) -> int:
        """How many tokens have been read."""
        return self._length

    def __copy__(self) -> "Cache":
        other = Cache(self._config, self._dtype, self._device)
        with self._lock:
            other._tensors = self._copy_latest(self._filled, self._slots)
            other._length, other._filled, other._slots = self._length, self._filled, self._slots
        return other

    def __deepcopy__(self, memo: object) -> "Cache":
        return self.__copy__()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        """Locks the cache, and rolls it back if the block raises."""
        with self._lock:
            # A step writes only past the filled slots, so a rollback needs no copy of the data.
            before = self._tensors, self._length, self._filled, self._slots
            try:
                yield
            except BaseException:
                self._tensors, self._length, self._filled, self._slots = before
                raise

    def _make_room(self, count: int, coming: int) -> None:
        """Grows the cache if the next `count` tokens, of `coming` in all, do not fit."""
        if self._filled + count <= self._slots:
            return
        config = self._config
        kept = min(self._filled, (config.window or config.context) - 1)
        wanted = count if config.window else coming
        slots = min(kept + max(kept, wanted + _SPARE), config.context)
        self._tensors = self._copy_latest(kept, slots)
        self._filled, self._slots = kept, slots

    def _copy_latest(self, count: int, slots: int) -> list[Tensor]:
        """New tensors that begin with the latest tokens. The host copies, so nothing compiles."""

        def copied(old: Tensor) -> Tensor:
            new = np.zeros((self._config.kv_heads, slots, self._config.d_head), self._dtype)
            new[:, :count] = old.numpy()[:, self._filled - count : self._filled]
            return qm.asarray(new, device=self._device)

        return list(map(copied, self._tensors))
