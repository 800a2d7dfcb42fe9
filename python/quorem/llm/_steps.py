"""The jitted prefill and decode steps of one text. They update its cache in place."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import quorem as qm
from quorem import Tensor
from quorem.llm._cache import Cache, CachedHistory, Tokens
from quorem.llm._networks import Network
from quorem.llm._weights import Weights

#: The chunk size of prefill: the most prompt tokens that go through the layers together.
CHUNK = 128


class Steps:
    """The cache's length and capacity are symbolic, so one plan of each step serves them all."""

    def __init__(self, network: Network, layers: Sequence[Weights]) -> None:
        config = network.config
        past, spare = qm.Dim("past", 0, config.context - 1), qm.Dim("spare", 0, config.context)
        t = qm.Dim("t", 1, CHUNK)
        self.network = network
        #: Each layer's weights and its kind.
        self.layers = [(weights, network.kind_of(number)) for number, weights in enumerate(layers)]
        # Half of an expert's usual share of a chunk, which pads little and still shares its reads.
        tile = min(max(CHUNK * config.active_experts // (2 * config.experts or 1), 4), 16)

        def jit(function: Callable[..., Tensor], t: int | qm.Size, *shapes: Any) -> Any:
            cache = None if network.specification.state_space else (-1, past + t + spare, -1)
            return qm.jit(function, shapes=[cache, past, spare, *shapes], donate_argnums=0)

        def decode(cache: list[Tensor], past: int, _: int, x: Tensor, at: Tensor) -> Tensor:
            for number, (weights, kind) in enumerate(self.layers):
                history = CachedHistory(cache[2 * number : 2 * number + 2], past, at, at + 1)
                x = network.layer(x, history, weights, kind)
            return network.logits(x)

        def layer(
            pair: list[Tensor],
            past: int,
            _: int,
            x: Tensor,
            at: Tensor,
            lengths: Tensor,
            weights: Weights,
            kind: int,
        ) -> Tensor:
            return network.layer(x, CachedHistory(pair, past, at, lengths), weights, kind, tile)

        # Decoding jits all layers as one plan, since a call per layer would cost too much.
        self._decode = jit(decode, 1, None, None)
        # Prefill jits one layer of each kind and calls it for each, which is quicker to trace.
        self._layer = jit(layer, t, (t, -1), (t,), (t,), None, None)
        self._embed = qm.jit(network.embed, shapes=[(t,), (t,)])
        self.logits = qm.jit(network.logits, shapes=[(t, -1)])

    def decode(self, cache: Cache, token: Tokens) -> Tensor:
        """Adds one token to the cache, and gives the logits after it."""
        with cache._transaction():
            spare, x, at = self._begin(cache, token, 1)
            logits: Tensor = self._decode(cache._tensors, cache._filled, spare, x, at)
            self._finish(cache, token)
        return logits

    def read(self, cache: Cache, tokens: Tokens, length: int) -> Iterator[Tensor]:
        """Adds tokens of a text of `length`, and gives the last layer's output for each chunk."""
        for start in range(0, len(tokens), CHUNK):
            chunk = tokens[start : start + CHUNK]
            lengths = qm.asarray(np.full(len(chunk), length), device=self.network.device)
            with cache._transaction():
                spare, x, at = self._begin(cache, chunk, length - len(cache))
                for number, (weights, kind) in enumerate(self.layers):
                    pair = cache._tensors[2 * number : 2 * number + 2]
                    x = self._layer(pair, cache._filled, spare, x, at, lengths, weights, kind)
                self._finish(cache, chunk)
            yield x

    def prefill(self, cache: Cache, tokens: Tokens, length: int) -> None:
        for _ in self.read(cache, tokens, length):
            pass

    def logits_after(self, cache: Cache, text: Tokens) -> Tensor:
        """Makes the cache hold `text`, and reads only what follows the prefix that they share."""
        with cache._lock:
            # The last token takes the decode step, so that nothing is left to compile after it.
            cache._rewind(text[:-1], len(text))
            self.prefill(cache, text[len(cache) : -1], len(text))
            return self.decode(cache, text[-1:])

    def _begin(self, cache: Cache, chunk: Tokens, coming: int) -> tuple[int, Tensor, Tensor]:
        """The slots that will be spare after the chunk, its embeddings, and its positions."""
        cache._make_room(len(chunk), coming)
        positions = np.arange(len(cache), len(cache) + len(chunk))
        tokens, at = (qm.asarray(each, device=self.network.device) for each in (chunk, positions))
        return cache._slots - cache._filled - len(chunk), self._embed(tokens, at), at

    @staticmethod
    def _finish(cache: Cache, chunk: Tokens) -> None:
        cache._filled += len(chunk)
        cache._tokens = np.concatenate([cache._tokens, chunk])
