"""One text as it is generated: from each step's logits to its next token, its text and its end."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from quorem.llm._arguments import token_id
from quorem.llm._cache import Tokens
from quorem.llm._constraints import Constraint, Matcher
from quorem.llm._generation import Generation
from quorem.llm._penalties import Penalties
from quorem.llm._stop_strings import StopStrings
from quorem.llm._tokenizer import Detokenizer

Choose = Callable[[NDArray[np.float32]], int]


class Options(TypedDict, total=False):
    """The options of `Model.stream` and `Batch.add`."""

    max_tokens: int | None
    sampler: Choose | None
    stop_tokens: Collection[int] | None
    penalties: Penalties | None
    constraint: Constraint | None
    stop: str | Sequence[str]
    logprobs: int | None
    after: Sequence[int]
    text: bool


@dataclass(frozen=True, kw_only=True)
class Output:
    """A generated token, or else the end of a generation, which has a `finish_reason`.

    `text` is what can now be shown, so it may lag behind the tokens. The log-probabilities are the
    model's own, before any penalty or sampling, and `top_logprobs` has the likeliest first.
    """

    __module__ = "quorem.llm"

    token: int | None = None
    text: str = ""
    logprob: float | None = None
    top_logprobs: Mapping[int, float] = field(default_factory=dict)
    #: "stop" at a stop token or string, or where a constraint ends; "length" at `max_tokens` or a
    #: full context; "error" if a sequence of a Batch raised `error`.
    finish_reason: Literal["stop", "length", "error"] | None = None
    error: Exception | None = None


@dataclass(kw_only=True)
class Continuation:
    #: The prompt, and then the generated tokens.
    tokens: Tokens
    max_tokens: int
    generation: Generation
    sampler: Choose
    stop_tokens: frozenset[int]
    matcher: Matcher | None
    detokenizer: Detokenizer | None
    stop_strings: StopStrings
    logprobs: int | None
    generated: int = 0
    is_finished: bool = False

    def begin(self) -> list[Output]:
        """The end, if that needs no logits."""
        return [] if self.max_tokens else [self._finish("length")]

    def advance(self, logits: NDArray[np.float32]) -> list[Output]:
        """Given the logits after `tokens`: the next token, or the end, or both."""
        is_last = self.generated == self.max_tokens - 1
        scores = self.generation.adjust(
            logits, self.tokens, self.generated, is_last, self.stop_tokens
        )
        if self.matcher and not self.matcher.mask(scores, self.stop_tokens):
            return [self._finish("stop")]
        token = token_id(self.sampler(scores), "what the sampler gives", len(logits))
        if token in self.stop_tokens:
            return [self._finish("stop")]
        if self.matcher:
            self.matcher.consume(token)
        self.tokens = np.append(self.tokens, token)
        self.generated += 1

        text = self.stop_strings.push(self.detokenizer.push(token)) if self.detokenizer else ""
        logprob, top = (
            (None, {}) if self.logprobs is None else _logprobs(logits, token, self.logprobs)
        )
        outputs = [Output(token=token, text=text, logprob=logprob, top_logprobs=top)]
        if self.stop_strings.is_found or (self.matcher and self.matcher.is_finished):
            outputs.append(self._finish("stop"))
        elif is_last:
            outputs.append(self._finish("length"))
        return outputs

    def _finish(self, reason: Literal["stop", "length"]) -> Output:
        self.is_finished, stops, text = True, self.stop_strings, ""
        if self.detokenizer and not stops.is_found:
            text = stops.push(self.detokenizer.flush())
        if stops.is_found:
            return Output(text=text, finish_reason="stop")
        return Output(text=text + stops.held, finish_reason=reason)


def _logprobs(
    logits: NDArray[np.float32], token: int, count: int
) -> tuple[float, dict[int, float]]:
    shifted = logits.astype(np.float64) - logits.max()
    all_logprobs = shifted - np.log(np.exp(shifted).sum())
    count = min(count, len(logits))
    top = np.sort(np.argpartition(-logits, count - 1)[:count])
    top = top[np.argsort(-logits[top], kind="stable")]
    return float(all_logprobs[token]), {int(each): float(all_logprobs[each]) for each in top}
