"""A loaded model: its logits, and generation."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Unpack

import numpy as np

import quorem as qm
from quorem import Tensor
from quorem.llm._arguments import require, token_id
from quorem.llm._cache import Cache, Tokens
from quorem.llm._config import Config, Specification
from quorem.llm._constraints import Constraint, Matcher, Vocabulary
from quorem.llm._continuation import Choose, Continuation, Options, Output
from quorem.llm._generation import Generation
from quorem.llm._networks import Network
from quorem.llm._penalties import Penalties
from quorem.llm._sampling import Sampler
from quorem.llm._steps import Steps
from quorem.llm._stop_strings import StopStrings
from quorem.llm._tokenizer import Detokenizer, Tokenizer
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
        cache = self._own("model", cache)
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
        sampler: Choose | None = None,
        stop_tokens: Collection[int] | None = None,
        penalties: Penalties | None = None,
        constraint: Constraint | None = None,
        cache: Cache | None = None,
    ) -> Iterator[int]:
        """The tokens that continue a prompt: the likeliest, unless a `sampler` chooses them.

        They end after `max_tokens`, when the context is full, or before one of `stop_tokens`.
        Both default to the model's own. The penalties and the forbidden tokens that its files ask
        for are applied to the logits before a token is chosen, with `penalties` and `constraint`.

        The prompt is always the whole text. Its prefix that `cache` holds is not read again, and
        whatever else the cache holds is replaced.
        """
        outputs = self.stream(
            prompt,
            cache=cache,
            max_tokens=max_tokens,
            sampler=sampler,
            stop_tokens=stop_tokens,
            penalties=penalties,
            constraint=constraint,
            text=False,
        )
        return (output.token for output in outputs if output.token is not None)

    def stream(
        self, prompt: Sequence[int], *, cache: Cache | None = None, **options: Unpack[Options]
    ) -> Iterator[Output]:
        """As `generate`, but gives an Output with the text of each token, and one for the end.

        It has four more options. The text ends before the first of the strings `stop`. `logprobs=n`
        gives each token's log-probability and the n likeliest. `after` is as in `Tokenizer.stream`.
        With `text=False` there is no text, and no need of a tokenizer.
        """
        return self._outputs(self._continuation(prompt, **options), self._own("generate", cache))

    def _outputs(self, continuation: Continuation, cache: Cache) -> Iterator[Output]:
        yield from continuation.begin()
        while not continuation.is_finished:
            logits = self._steps.logits_after(cache, continuation.tokens)
            yield from continuation.advance(logits.numpy()[0])

    def _continuation(
        self,
        prompt: Sequence[int],
        *,
        max_tokens: int | None = None,
        sampler: Choose | None = None,
        stop_tokens: Collection[int] | None = None,
        penalties: Penalties | None = None,
        constraint: Constraint | None = None,
        stop: str | Sequence[str] = (),
        logprobs: int | None = None,
        after: Sequence[int] = (),
        text: bool = True,
    ) -> Continuation:
        tokens, generation = self._check(prompt, 0), self._generation
        for name, count in (("max_tokens", max_tokens), ("logprobs", logprobs)):
            require("generate", name, count, Integral | None, "an int")
            if count is not None and count < 0:
                raise ValueError(f"generate: {name} is {count}; it must be 0 or more")
        require("generate", "sampler", sampler, Callable | None, "a Sampler, or a function")
        require("generate", "penalties", penalties, Penalties | None, "a Penalties")
        require("generate", "constraint", constraint, Constraint | None, "a Constraint")
        require("generate", "stop", stop, Sequence, "a string, or a list of them")
        strings = [stop] if isinstance(stop, str) else list(stop)
        for string in strings:
            require("generate", "each of stop", string, str, "a string")
        if not all(strings) or (strings and not text):
            raise ValueError("generate: a stop string must not be empty, and needs text=True")

        if max_tokens is None:
            max_tokens = generation.max_tokens(len(tokens))
        room = self.config.context + 1 - len(tokens)
        if penalties:
            generation = generation.with_penalties(penalties, self.config.vocab)
        if constraint:  # A space that begins the text is part of what the constraint matched.
            after = tokens.tolist()
        return Continuation(
            tokens=tokens,
            max_tokens=room if max_tokens is None else min(room, max_tokens),
            generation=generation,
            sampler=Sampler(0) if sampler is None else sampler,
            stop_tokens=self.config.stop_tokens
            if stop_tokens is None
            else self._stops(stop_tokens),
            matcher=Matcher(constraint, self._vocabulary) if constraint else None,
            detokenizer=Detokenizer(self.tokenizer, after) if text else None,
            stop_strings=StopStrings(strings),
            logprobs=logprobs,
        )

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokenizer, self.config.vocab)

    def _own(self, operation: str, cache: Cache | None) -> Cache:
        if cache is None:
            return self.cache()
        require(operation, "cache", cache, Cache, "what the model's cache() gives")
        if cache._specification is not self._specification:
            raise ValueError("the cache belongs to another model; make one with this one's cache()")
        return cache

    def _stops(self, given: Collection[int]) -> frozenset[int]:
        if isinstance(given, str | bytes | bytearray) or not isinstance(given, Iterable):
            raise TypeError(
                f"generate: stop_tokens must be a set of token ids, not {type(given).__name__}"
            )
        return frozenset(token_id(each, "each of stop_tokens", self.config.vocab) for each in given)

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
