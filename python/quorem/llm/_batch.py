"""Continuous batching: sequences join and leave between steps, and decode together."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Unpack

from quorem.llm._arguments import require
from quorem.llm._cache import Cache, Tokens
from quorem.llm._continuation import Continuation, Options, Output
from quorem.llm._model import Model
from quorem.llm._pages import Pool, Text
from quorem.llm._steps import CHUNK


@dataclass(eq=False)
class _Sequence:
    key: Hashable
    continuation: Continuation
    #: The cache that its prompt is being read into.
    cache: Cache | None = None


_Outputs = list[tuple[_Sequence, Output]]


class Batch:
    """Generates up to `size` sequences at once, each as `Model.stream` would, up to rounding.

    More wait their turn. The latest `prompts` prompts are kept, and a prefix that a new one shares
    with one of them is not read again. Any thread may add and remove while another one steps.
    """

    __module__ = "quorem.llm"

    def __init__(self, model: Model, size: int = 8, *, prompts: int = 1) -> None:
        require("Batch", "model", model, Model, "what load gives")
        for name, count in (("size", size), ("prompts", prompts)):
            require("Batch", name, count, Integral, "an int")
            if not 1 <= count <= 1024:
                raise ValueError(f"Batch: {name} is {count}; it must be from 1 to 1024")
        self._model, self._size = model, size
        self._short_context = model._specification.short_context
        self._lock = threading.Lock()
        self._sequences: dict[Hashable, _Sequence] = {}
        #: Only the thread that holds this touches what follows.
        self._stepping = threading.Lock()
        self._pool = Pool(model._steps, model._cache_dtype, int(size))
        self._running: dict[_Sequence, Text] = {}
        #: The least recently used comes first.
        self._caches = [model.cache() for _ in range(prompts)]

    def __len__(self) -> int:
        """How many sequences are running or waiting."""
        return len(self._sequences)

    def __iter__(self) -> Iterator[Hashable]:
        """Their keys."""
        with self._lock:
            return iter(list(self._sequences))

    def add(self, key: Hashable, prompt: Sequence[int], **options: Unpack[Options]) -> None:
        """Adds a sequence under a key of the caller's. The options are those of `Model.stream`."""
        sequence = _Sequence(key, self._model._continuation(prompt, **options))
        with self._lock:
            if self._sequences.setdefault(key, sequence) is not sequence:
                raise ValueError(f"Batch.add: the batch already has the key {key!r}")

    def remove(self, key: Hashable) -> None:
        """Drops a sequence, unless it has ended and so left already."""
        with self._lock:
            self._sequences.pop(key, None)

    def step(self) -> list[tuple[Hashable, Output]]:
        """Reads a chunk of the waiting prompts, and gives each running sequence's next outputs.

        A sequence that raises ends with an Output that has the error, and the others go on.
        """
        with self._stepping:
            with self._lock:
                sequences = dict.fromkeys(self._sequences.values())
            for sequence, text in list(self._running.items()):
                # Past LongRoPE's short context, a text is read again with other frequencies.
                if sequence not in sequences or text.length == self._short_context:
                    self._pool.release(self._running.pop(sequence))
            outputs = self._admit([each for each in sequences if each not in self._running])
            outputs += self._decode() if self._running else []
            with self._lock:
                outputs = [pair for pair in outputs if self._sequences.get(pair[0].key) is pair[0]]
                for sequence, output in outputs:
                    if output.finish_reason:
                        del self._sequences[sequence.key]
        return [(sequence.key, output) for sequence, output in outputs]

    def _admit(self, waiting: Sequence[_Sequence]) -> _Outputs:
        """Reads one chunk in all, so that a long prompt does not stall the running sequences."""
        outputs: _Outputs = []
        budget = CHUNK
        for sequence in waiting:
            if ending := sequence.continuation.begin():
                outputs += [(sequence, output) for output in ending]
            elif budget and len(self._running) < self._size:
                try:
                    budget -= self._read(sequence, budget)
                except Exception as error:
                    outputs.append((sequence, Output(finish_reason="error", error=error)))
        return outputs

    def _read(self, sequence: _Sequence, most: int) -> int:
        """Reads on in a prompt, and says how far. Its last token is left to the decode step."""
        tokens = sequence.continuation.tokens
        if sequence.cache is None:
            sequence.cache = self._cache_for(tokens[:-1])
        cache = sequence.cache
        cache._rewind(tokens[:-1], len(tokens))
        chunk = tokens[len(cache) : -1][:most]
        self._model._steps.prefill(cache, chunk, len(tokens))
        if len(cache) == len(tokens) - 1:
            self._running[sequence] = self._pool.admit(cache)
        return len(chunk)

    def _cache_for(self, tokens: Tokens) -> Cache:
        best = max(self._caches, key=lambda cache: cache._shared(tokens))
        # A cache that would lose most of its text is more likely another conversation's.
        cache = best if 2 * best._shared(tokens) >= max(len(best), 1) else self._caches[0]
        self._caches.remove(cache)
        self._caches.append(cache)
        return cache

    def _decode(self) -> _Outputs:
        tokens = [int(sequence.continuation.tokens[-1]) for sequence in self._running]
        rows = self._pool.decode(list(self._running.values()), tokens)
        outputs: _Outputs = []
        for sequence, logits in zip(list(self._running), rows, strict=True):
            try:
                own = sequence.continuation.advance(logits)
            except Exception as error:
                own = [Output(finish_reason="error", error=error)]
            if own[-1].finish_reason:
                self._pool.release(self._running.pop(sequence))
            outputs += [(sequence, output) for output in own]
        return outputs
