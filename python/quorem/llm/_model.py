"""A loaded model: its logits, and generation."""

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

import quorem as qm
from quorem import Tensor
from quorem.llm._arguments import require
from quorem.llm._cache import Cache, Tokens
from quorem.llm._config import Config, Specification
from quorem.llm._generation import Generation
from quorem.llm._networks import Network
from quorem.llm._sampling import Sampler
from quorem.llm._steps import Steps
from quorem.llm._tokenizer import Tokenizer
from quorem.llm._weights import Weights


class ContextError(ValueError):
    """More tokens than the model's context holds."""

    __module__ = "quorem.llm"


class Model:
    """A language model. `load` makes one. Threads may share it."""

    __module__ = "quorem.llm"

    def __init__(
        self,
        specification: Specification,
        generation: Generation,
        weights: Weights,
        layers: list[Weights],
        read_tokenizer: Callable[[], Tokenizer],
    ) -> None:
        network = Network(specification, weights)
        self._specification = specification
        self._generation = generation
        self._device = network.device
        self._read_tokenizer = read_tokenizer
        self._steps = Steps(network, layers)
        # Quantised weights round activations to Q8_0, so a float16 KV cache adds little error.
        is_quantised = any(weight.format for weight in layers[0].values())
        self._cache_dtype = np.float16 if is_quantised else np.float32

    def __deepcopy__(self, memo: object) -> "Model":
        # A model is immutable, and a cache that is copied along with it must still belong to it.
        return self

    @property
    def config(self) -> Config:
        """Its architecture and sizes."""
        return self._specification.config

    @property
    def device(self) -> qm.Device:
        """Where its weights lie."""
        return self._device

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """Read on first use, so that token ids need neither it nor its packages."""
        tokenizer = self._read_tokenizer()
        self._read_tokenizer = lambda: tokenizer  # Frees the metadata that it was read from.
        return tokenizer

    def cache(self) -> Cache:
        """An empty cache, which grows as it is used."""
        return Cache(self._specification, self._cache_dtype, self.device)

    def __call__(self, tokens: Sequence[int], cache: Cache | None = None) -> Tensor:
        """The logits, (t, vocab), of what follows each token. They go after those in `cache`."""
        cache = self.cache() if cache is None else cache
        require("model", "cache", cache, Cache, "what the model's cache() gives")
        if cache._specification is not self._specification:
            raise ValueError("the cache belongs to another model; make one with this one's cache()")
        with cache._transaction():
            checked = self._check(tokens, len(cache))
            earlier, length = cache._tokens, len(cache) + len(checked)
            cache._rewind(earlier, length)  # It loses them if they need other frequencies now.
            self._steps.prefill(cache, earlier[len(cache) :], length)
            if len(checked) == 1:
                return self._steps.decode(cache, checked)
            logits = list(map(self._steps.logits, self._steps.read(cache, checked, length)))
            return qm.concat(logits) if len(logits) > 1 else logits[0]

    def generate(
        self,
        prompt: Sequence[int],
        *,
        max_tokens: int | None = None,
        sampler: Callable[[NDArray[np.float32]], int] | None = None,
        stop_tokens: Collection[int] | None = None,
    ) -> Iterator[int]:
        """The tokens that continue a prompt: the likeliest, unless a `sampler` chooses them.

        They end after `max_tokens`, when the context is full, or before one of `stop_tokens`.
        Both default to the model's own. The penalties and the forbidden tokens that its files ask
        for are applied to the logits before a token is chosen.
        """
        tokens = self._check(prompt, 0)
        require("generate", "max_tokens", max_tokens, Integral | None, "an int")
        require("generate", "sampler", sampler, Callable | None, "a Sampler, or a function")
        stops = self.config.stop_tokens if stop_tokens is None else self._stops(stop_tokens)
        if max_tokens is None:
            max_tokens = self._generation.max_tokens(len(tokens))
        elif max_tokens < 0:
            raise ValueError(f"generate: max_tokens is {max_tokens}; it must be 0 or more")
        room = self.config.context + 1 - len(tokens)
        count = room if max_tokens is None else min(room, max_tokens)
        return self._continue(tokens, count, Sampler(0) if sampler is None else sampler, stops)

    def _continue(
        self,
        tokens: Tokens,
        count: int,
        sampler: Callable[[NDArray[np.float32]], int],
        stop_tokens: frozenset[int],
    ) -> Iterator[int]:
        cache = self.cache()
        for new in range(count):
            logits = self._steps.logits_after(cache, tokens)
            is_last = new == count - 1
            scores = self._generation.adjust(logits.numpy()[0], tokens, new, is_last, stop_tokens)
            token = self._token(sampler(scores), "what the sampler gives")
            if token in stop_tokens:
                return
            yield token
            tokens = np.append(tokens, token)

    def _stops(self, given: Collection[int]) -> frozenset[int]:
        if isinstance(given, str | bytes | bytearray) or not isinstance(given, Iterable):
            raise TypeError(
                f"generate: stop_tokens must be a set of token ids, not {type(given).__name__}"
            )
        return frozenset(self._token(token, "each of stop_tokens") for token in given)

    def _token(self, value: Any, name: str) -> int:
        if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
            raise TypeError(
                f"generate: {name} must be a token id, not {type(value).__name__}; "
                "tokenizer.encode makes ids of text"
            )
        if not 0 <= (token := operator.index(value)) < self.config.vocab:
            raise ValueError(
                f"generate: {name} must be in the vocabulary of {self.config.vocab}, not {token}"
            )
        return token

    def _check(self, tokens: Sequence[int], earlier: int) -> Tokens:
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
