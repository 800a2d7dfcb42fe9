"""Running a network: its cache, its jitted steps, and generation."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

import quorem as qm
from quorem import Tensor
from quorem.llm._config import Config
from quorem.llm._networks import Gpt2, Llama, Network, cached_attention
from quorem.llm._sampling import Sampler
from quorem.llm._tokenizer import Tokenizer
from quorem.llm._weights import Weights

#: The most tokens that go through the layers together.
_CHUNK = 256


class ContextError(ValueError):
    """More tokens than the model's context holds."""


class Cache:
    """The keys and values of the tokens that a model has read. `Model.cache` makes one."""

    def __init__(self, config: Config, device: qm.Device) -> None:
        self._config = config
        self._device = device
        self._length = 0
        #: Of the slots, those that hold a token. A window lets the earliest tokens go.
        self._filled = 0
        self._slots = 0
        self._layers: list[tuple[Tensor, ...]] = [() for _ in range(config.layers)]

    def __len__(self) -> int:
        """How many tokens have been read."""
        return self._length

    def _make_room(self, count: int) -> None:
        """The copy is made on the host, so that it compiles nothing."""
        if self._filled + count <= self._slots:
            return
        config = self._config
        kept = min(self._filled, (config.window or config.context) - 1)
        slots = min(kept + max(kept // 2, count + _CHUNK // 4), config.context)

        def grown(old: Tensor | None) -> Tensor:
            new = np.zeros((slots, config.kv_heads, config.d_head), np.float32)
            if old is not None:
                new[:kept] = old.numpy()[self._filled - kept : self._filled]
            return qm.asarray(new, device=self._device).named("s kv d")

        self._layers = [tuple(map(grown, pair or (None, None))) for pair in self._layers]
        self._filled, self._slots = kept, slots


class _Steps:
    """A network, jitted for `t` tokens at a time.

    Each layer is a function of its own. Those that are alike find the same plan, so a deep model
    takes no longer to compile than a shallow one.
    """

    def __init__(self, network: Network, layers: list[Weights], t: int | qm.Dim) -> None:
        config = network.config
        past, spare = qm.Dim("past", 0, config.context - 1), qm.Dim("spare", 0, config.context)
        cache = (past + t + spare, -1, -1)

        def layer(
            weights: Weights,
            x: Tensor,
            positions: Tensor,
            keys: Tensor,
            values: Tensor,
            sizes: Tensor,
        ) -> tuple[Tensor, Tensor, Tensor]:
            attend = functools.partial(
                cached_attention,
                keys=keys,
                values=values,
                past=sizes.shape[0],
                window=config.window,
            )
            return network.layer(x, positions, weights, attend), keys, values

        jit = functools.partial(qm.jit, shapes=[(t, -1), (t,), cache, cache, (past, spare, 0)])
        self.embed = qm.jit(network.embed, shapes=[(t,), (t,)])
        self.layers = [jit(functools.partial(layer, weights)) for weights in layers]
        self.logits = qm.jit(network.logits, shapes=[(t, -1)])


class Model:
    """A language model. `load` makes one. Threads may share it, but not a Cache."""

    def __init__(
        self,
        config: Config,
        weights: Weights,
        layers: list[Weights],
        read_tokenizer: Callable[[], Tokenizer],
    ) -> None:
        self.config = config
        self.device = weights["token_embd.weight"].device
        self._read_tokenizer = read_tokenizer
        network = (Gpt2 if config.architecture == "gpt2" else Llama)(config, weights)
        self._one = _Steps(network, layers, 1)
        self._several = _Steps(network, layers, qm.Dim("t", 2, _CHUNK))

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """Read on first use, so that token ids need neither it nor its packages."""
        return self._read_tokenizer()

    def cache(self) -> Cache:
        """An empty cache, which grows as it is used."""
        return Cache(self.config, self.device)

    def __call__(self, tokens: Sequence[int], cache: Cache | None = None) -> Tensor:
        """The logits, (t, vocab), of what follows each token. They go after those in `cache`."""
        cache = self.cache() if cache is None else cache
        if cache._config is not self.config:
            raise ValueError("the cache belongs to another model; make one with this one's cache()")
        checked = self._check(tokens, len(cache))
        logits = [steps.logits(x) for steps, x in self._read(checked, cache)]
        return qm.concat(logits) if len(logits) > 1 else logits[0]

    def generate(
        self,
        prompt: Sequence[int],
        *,
        max_tokens: int | None = None,
        sampler: Callable[[Tensor], int] | None = None,
        stop_tokens: Collection[int] | None = None,
    ) -> Iterator[int]:
        """The tokens that continue a prompt: the likeliest, unless a `sampler` chooses them.

        They end after `max_tokens`, when the context is full, or before one of `stop_tokens`,
        which default to the model's own.
        """
        tokens = self._check(prompt, 0)
        if max_tokens is not None and max_tokens < 0:
            raise ValueError(f"generate: max_tokens is {max_tokens}; it must be 0 or more")
        room = self.config.context + 1 - len(tokens)
        return self._continue(
            tokens,
            room if max_tokens is None else min(room, max_tokens),
            sampler or Sampler(0),
            self.config.stop_tokens if stop_tokens is None else stop_tokens,
        )

    def _continue(
        self,
        tokens: NDArray[np.int64],
        count: int,
        sampler: Callable[[Tensor], int],
        stop_tokens: Collection[int],
    ) -> Iterator[int]:
        cache = self.cache()
        for _ in range(count):
            # The prompt's last token goes alone, as every later one will, so that decoding has
            # nothing left to compile. No other needs its logits.
            self._read(tokens[:-1], cache)
            ((steps, x),) = self._read(tokens[-1:], cache)
            token = sampler(np.asarray(steps.logits(x))[0])
            if token in stop_tokens:
                return
            yield token
            tokens = np.array([token])

    def _check(self, tokens: Sequence[int], earlier: int) -> NDArray[np.int64]:
        config = self.config
        array = np.asarray(tokens)
        if array.shape == (0,):
            raise ValueError("the prompt is empty; give at least one token")
        if array.ndim != 1 or array.dtype.kind not in "iu":
            raise TypeError("expected one sequence of token ids; tokenizer.encode makes it of text")
        if earlier + len(array) > config.context:
            after = f", after the {earlier} in the cache" if earlier else ""
            raise ContextError(
                f"the prompt has {len(array)} tokens{after}, but the model's context holds "
                f"{config.context}; shorten it"
            )
        if len(outside := array[(array < 0) | (array >= config.vocab)]):
            raise ValueError(f"token {outside[0]} is outside the vocabulary of {config.vocab}")
        return array.astype(np.int64)

    def _read(self, tokens: NDArray[np.int64], cache: Cache) -> list[tuple[_Steps, Tensor]]:
        """Adds the tokens to the cache. Gives the last layer's output for each chunk of them."""
        outputs = []
        for start in range(0, len(tokens), _CHUNK):
            chunk = tokens[start : start + _CHUNK]
            count = len(chunk)
            cache._make_room(count)
            steps = self._one if count == 1 else self._several
            positions = qm.asarray(np.arange(count) + len(cache), device=self.device)
            # It has no cells: its shape gives the Dims their values.
            shape = (cache._filled, cache._slots - cache._filled - count, 0)
            sizes = qm.asarray(np.empty(shape), device=self.device)
            x = steps.embed(qm.asarray(chunk, device=self.device), positions)
            for number, layer in enumerate(steps.layers):
                x, *cache._layers[number] = layer(x, positions, *cache._layers[number], sizes)
            cache._filled += count
            cache._length += count
            outputs.append((steps, x))
        return outputs
