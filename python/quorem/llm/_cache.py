"""The cache of one text: attention's keys and values (a KV cache), or Mamba's states."""

import contextlib
import threading
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

import quorem as qm
from quorem import Tensor, nn
from quorem.llm._attention import Attention
from quorem.llm._config import Specification
from quorem.llm._networks import History, Recurrence

#: The minimum number of free slots after the cache grows.
_SPARE = 64

Tokens = NDArray[np.int64]


def state_shapes(specification: Specification) -> list[tuple[int, int]]:
    """Of a Mamba layer: the latest inputs of its convolution, and the state of its recurrence."""
    d_hidden, sizes = specification.config.d_hidden, specification.state_space
    return [(sizes["tap"] - 1, d_hidden), (d_hidden, sizes["state"])]


class Cache:
    """The keys and values of the tokens that a model has read. `Model.cache` makes one.

    `copy.copy` and `copy.deepcopy` each give a cache that goes on apart from this one.
    """

    __module__ = "quorem.llm"

    def __init__(
        self, specification: Specification, dtype: type[np.floating], device: qm.Device
    ) -> None:
        self._specification = specification
        self._is_recurrent = bool(specification.state_space)
        self._dtype = dtype
        self._device = device
        self._lock = threading.RLock()
        self._clear()

    def __len__(self) -> int:
        """How many tokens have been read."""
        return len(self._tokens)

    def __copy__(self) -> "Cache":
        other = Cache(self._specification, self._dtype, self._device)
        with self._lock:
            other._tensors = self._copy_latest(self._filled, self._slots)
            other._tokens, other._filled, other._slots = self._tokens, self._filled, self._slots
            other._is_long = self._is_long
        return other

    def __deepcopy__(self, memo: object) -> "Cache":
        return self.__copy__()

    def _clear(self, is_long: bool = False) -> None:
        config = self._specification.config
        #: Each layer's two tensors.
        self._tensors: list[Tensor]
        if self._is_recurrent:
            shapes = state_shapes(self._specification) * config.layers
            self._tensors = [self._tensor(np.zeros(shape, np.float32)) for shape in shapes]
        else:
            empty = self._tensor(np.empty((config.kv_heads, 0, config.d_head), self._dtype))
            self._tensors = [empty] * (2 * config.layers)
        self._tokens: Tokens = np.empty(0, np.int64)
        #: The slots in use. Fewer than the tokens once a sliding window has evicted some.
        self._filled = 0
        self._slots = 0
        #: Whether the tokens were read with LongRoPE's long frequencies.
        self._is_long = is_long

    def _tensor(self, array: NDArray[np.floating]) -> Tensor:
        return qm.asarray(array, device=self._device)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        """Locks the cache, and rolls it back if the block raises."""
        with self._lock:
            # A step writes only past the filled slots, so keys and values need no copy.
            before = vars(self).copy()
            try:
                if self._is_recurrent:
                    self._tensors = self._copy_latest(0, 0)
                yield
            except BaseException:
                vars(self).update(before)
                raise

    def _shared(self, tokens: Tokens) -> int:
        """How many of the first of `tokens` it holds, and could go on from."""
        count = min(len(tokens), len(self))
        differing = np.flatnonzero(tokens[:count] != self._tokens[:count])
        count = int(differing[0]) if len(differing) else count
        if count == len(self):
            return count
        # A state cannot be wound back, nor a window to tokens that it has evicted.
        config = self._specification.config
        needed = min(count, (config.window or config.context) - 1)
        return 0 if self._is_recurrent or self._filled - (len(self) - count) < needed else count

    def _rewind(self, tokens: Tokens, length: int) -> None:
        """Keeps only the prefix that it shares with `tokens`, which begin a text of `length`."""
        is_long = length > self._specification.short_context
        count = self._shared(tokens) if is_long == self._is_long else 0
        if count == 0:
            self._clear(is_long)
        else:
            self._filled, self._tokens = self._filled - (len(self) - count), self._tokens[:count]

    def _make_room(self, count: int, coming: int) -> None:
        """Grows the cache if the next `count` tokens, of `coming` in all, do not fit."""
        if self._filled + count <= self._slots:
            return
        config = self._specification.config
        kept = min(self._filled, (config.window or config.context) - 1)
        wanted = count if config.window else coming
        slots = min(kept + max(kept, wanted + _SPARE), config.context)
        self._tensors, self._filled, self._slots = self._copy_latest(kept, slots), kept, slots

    def _copy_latest(self, count: int, slots: int) -> list[Tensor]:
        """New tensors that begin with the latest tokens. The host copies, so nothing compiles."""

        def copied(old: Tensor) -> Tensor:
            if self._is_recurrent:
                return self._tensor(old.numpy().copy())
            new = np.zeros((old.shape[0], slots, old.shape[2]), self._dtype)
            new[:, :count] = old.numpy()[:, self._filled - count : self._filled]
            return self._tensor(new)

        return list(map(copied, self._tensors))


class CachedHistory(History):
    """A layer's two tensors of a Cache, as new tokens that follow its first `past` slots see it."""

    def __init__(
        self, pair: Sequence[Tensor], past: int, positions: Tensor, lengths: Tensor
    ) -> None:
        self._pair, self._past = pair, past
        self.positions, self.lengths = positions, lengths

    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        keys, values = self._pair
        past, end = self._past, self._past + k.shape[1]
        keys[:, past:end] = k.rename("kv s d").astype(keys.dtype)
        values[:, past:end] = v.rename("kv s d").astype(values.dtype)
        if attention.is_plain:
            return nn.scaled_dot_product_attention(
                q,
                keys[:, None, :end],
                values[:, None, :end],
                is_causal=True,
                scale=attention.scale,
                query_offset=past,
                window=attention.window,
            )
        # Slots differ from positions only with a window, and then only their distances count.
        slots = (
            qm.arange(k.shape[1], device=q.device)[:, None] + past,
            qm.arange(end, device=q.device),
        )
        scores = attention.scores(q.unnamed(), keys[:, None, :end].unnamed(), *slots)
        return nn.softmax(scores) @ values[:, None, :end].unnamed().astype(qm.float32)

    def recent(self, x: Tensor) -> list[Tensor]:
        latest, count = self._pair[0], x.shape[0]
        inputs = qm.concat([latest, x])
        latest[...] = inputs[count:]
        return [inputs[tap : tap + count] for tap in range(latest.shape[0] + 1)]

    def recur(self, step: Recurrence, inputs: Sequence[Tensor]) -> Tensor:
        state = self._pair[1]
        if type(count := inputs[0].shape[0]) is int and count == 1:
            last, output = step(state, [each[0] for each in inputs])
            outputs = output[None]
        else:
            last, outputs = qm.scan(step, state, inputs)
        state[...] = last
        return outputs
