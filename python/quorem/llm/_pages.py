"""A paged cache, as in vLLM's PagedAttention, and the step that decodes many texts over it.

Attention works page by page and then combines each text's pages, as Flash-Decoding does. So a step
costs the sum of the texts' lengths, and none is padded to the longest. `t` counts the texts, and
`n` their pages. A Mamba's text has one page, which holds its states.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import quorem as qm
from quorem import Tensor
from quorem.llm._attention import Attention
from quorem.llm._cache import Cache, state_shapes
from quorem.llm._networks import History, Recurrence
from quorem.llm._steps import Steps

#: The tokens in a page.
PAGE = 32


@dataclass
class Text:
    """A text in the pool: how many tokens it has there, and the page for each PAGE of them."""

    length: int
    pages: dict[int, int] = field(default_factory=dict)


class _Table(NamedTuple):
    #: For each text, the position of its new token and the page that it goes to.
    positions: Tensor
    current: Tensor
    #: Each page in use, the text that it belongs to, and the position of its first token.
    pages: Tensor
    owners: Tensor
    starts: Tensor


class _PagedHistory(History):
    def __init__(self, pair: Sequence[Tensor], table: _Table) -> None:
        self._pair, self._table = pair, table
        self.positions, self.lengths = table.positions, table.positions + 1

    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        positions, current, pages, owners, starts = self._table
        for pool, new in zip(self._pair, (k, v), strict=True):
            pool[current, :, positions % PAGE] = new.unnamed().transpose(1, 0, 2).astype(pool.dtype)
        keys, values = (pool[pages][:, :, None] for pool in self._pair)
        queries = q.unnamed().transpose(2, 0, 1, 3)
        places = positions[owners][:, None], starts[:, None] + qm.arange(PAGE, device=q.device)
        scores = attention.scores(
            queries[owners][:, :, :, None], keys, *(each[:, None, None, None] for each in places)
        )

        is_own = qm.arange(queries.shape[0], device=q.device)[:, None] == owners
        peaks = qm.where(is_own[:, :, None, None, None], scores.max(-1), -math.inf).max(1)
        weights = qm.exp(scores - peaks[owners][..., None])

        def by_text(parts: Tensor) -> Tensor:
            zeros = qm.zeros((queries.shape[0], *parts.shape[1:]), device=q.device)
            rows = qm.broadcast_to(owners[:, None, None, None], parts.shape)
            return qm.scatter_add(zeros, rows, parts, axis=0)

        mixed = by_text((weights @ values.astype(qm.float32))[:, :, :, 0]) / by_text(
            weights.sum(-1)
        )
        return mixed.transpose(1, 2, 0, 3)

    def recent(self, x: Tensor) -> list[Tensor]:
        pool, current = self._pair[0], self._table.current
        inputs = qm.concat([pool[current], x[:, None]], axis=1)
        pool[current] = inputs[:, 1:]
        return [inputs[:, tap] for tap in range(inputs.shape[1])]

    def recur(self, step: Recurrence, inputs: Sequence[Tensor]) -> Tensor:
        pool, current = self._pair[1], self._table.current
        pool[current], outputs = step(pool[current], inputs)
        return outputs


class Pool:
    """The pages of up to `size` texts. It doubles when it is full."""

    def __init__(self, steps: Steps, dtype: type[np.floating], size: int) -> None:
        network = steps.network
        config = self._config = network.config
        self._device = network.device
        self._is_recurrent = bool(network.specification.state_space)
        shapes: Sequence[tuple[int, ...]] = [(config.kv_heads, PAGE, config.d_head)] * 2
        if self._is_recurrent:
            shapes, dtype = state_shapes(network.specification), np.float32
        #: An empty page of each of the pool's tensors, which are two for each layer.
        self._blanks = [np.zeros((1, *shape), dtype) for shape in shapes] * config.layers
        self._tensors = [self._tensor(blank) for blank in self._blanks]
        self._free = [0]

        def decode(pools: list[Tensor], tokens: Tensor, *columns: Tensor) -> Tensor:
            table = _Table(*columns)
            x = network.embed(tokens, table.positions)
            for number, (weights, kind) in enumerate(steps.layers):
                history = _PagedHistory(pools[2 * number : 2 * number + 2], table)
                x = network.layer(x, history, weights, kind)
            return network.logits(x)

        def store(pool: Tensor, pages: Tensor, contents: Tensor) -> None:
            pool[pages] = contents

        most = size * (1 if self._is_recurrent else config.context // PAGE + 1)
        n, rest = qm.Dim("n", 1, max(most, 2)), (-1,) * len(shapes[0])
        pools: Any = (qm.Dim("capacity", 1, 2 * most), *rest)

        def jit(t: int | qm.Size) -> Any:
            return qm.jit(decode, shapes=[pools, *[(t,)] * 3, *[(n,)] * 3], donate_argnums=0)

        # One text has a plan of its own, since matrix-vector products have quicker kernels.
        self._decode_one, self._decode_many = jit(1), jit(qm.Dim("t", 2, max(size, 3)))
        self._store = qm.jit(store, shapes=[pools, (n,), (n, *rest)], donate_argnums=0)

    def admit(self, cache: Cache) -> Text:
        """Copies the text that a cache holds into pages."""
        text = Text(len(cache))
        if self._is_recurrent:
            self._write(text, [0], [tensor.numpy()[None] for tensor in cache._tensors])
            return text
        # A window may have evicted tokens. Their slots stay zero, and no later token sees them.
        first, skipped = divmod(len(cache) - cache._filled, PAGE)
        count = -(-(skipped + cache._filled) // PAGE)

        def paged(tensor: Tensor) -> NDArray[np.floating]:
            padding = (skipped, count * PAGE - skipped - cache._filled)
            slots = np.pad(tensor.numpy()[:, : cache._filled], ((0, 0), padding, (0, 0)))
            return slots.reshape(len(slots), count, PAGE, -1).swapaxes(0, 1)

        if count:
            self._write(text, range(first, first + count), list(map(paged, cache._tensors)))
        return text

    def release(self, text: Text) -> None:
        self._free += text.pages.values()
        text.pages.clear()

    def decode(self, texts: Sequence[Text], tokens: Sequence[int]) -> NDArray[np.float32]:
        """Adds a token to each text, and gives the logits after each."""
        current = list(map(self._page_for_next, texts))
        used = [
            (page, owner, number * PAGE)
            for owner, text in enumerate(texts)
            for number, page in text.pages.items()
        ]
        columns = (tokens, [text.length for text in texts], current, *zip(*used, strict=True))
        step = self._decode_one if len(texts) == 1 else self._decode_many
        logits = step(self._tensors, *(self._tensor(np.array(each, np.int64)) for each in columns))
        for text in texts:
            text.length += 1
        return np.asarray(logits.numpy())

    def _page_for_next(self, text: Text) -> int:
        if self._is_recurrent:
            return text.pages[0]
        if window := self._config.window:
            for number in [n for n in text.pages if (n + 1) * PAGE + window - 1 <= text.length]:
                self._free.append(text.pages.pop(number))
        if (number := text.length // PAGE) not in text.pages:
            # A page is cleared, since a weight of 0 would not hide a NaN of its last owner's.
            self._write(text, [number], self._blanks)
        return text.pages[number]

    def _write(self, text: Text, numbers: Sequence[int], contents: Sequence[NDArray[Any]]) -> None:
        """Gives a text new pages, with what each of the pool's tensors has in them."""
        if (missing := len(numbers) - len(self._free)) > 0:
            capacity = len(self._tensors[0])
            added = max(capacity, missing)
            widths = [(0, added)] + [(0, 0)] * (self._tensors[0].ndim - 1)
            self._tensors = [self._tensor(np.pad(each.numpy(), widths)) for each in self._tensors]
            self._free += range(capacity, capacity + added)
        pages = self._free[-len(numbers) :]
        indices = self._tensor(np.array(pages, np.int64))
        for tensor, content in zip(self._tensors, contents, strict=True):
            self._store(tensor, indices, self._tensor(np.ascontiguousarray(content)))
        del self._free[-len(numbers) :]
        text.pages.update(zip(numbers, pages, strict=True))

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return qm.asarray(array, device=self._device, copy=True)
