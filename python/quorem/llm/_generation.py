"""A model's generation settings: length limits, and the logits processors of transformers."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from quorem.llm._arguments import token_id
from quorem.llm._fields import Fields
from quorem.llm._penalties import Penalties

_Tokens = tuple[int, ...]

#: The generation options that are not implemented, each with the value that turns it off.
_OFF = {
    "num_beams": 1,
    "dola_layers": None,
    "constraints": None,
    "force_words_ids": None,
    "guidance_scale": 1,
    "encoder_repetition_penalty": 1,
    "encoder_no_repeat_ngram_size": 0,
    "exponential_decay_length_penalty": None,
    "watermarking_config": None,
    "token_healing": False,
    "stop_strings": None,
    "max_time": None,
}


@dataclass(frozen=True, kw_only=True)
class Generation:
    """The fields are named as in generation_config.json. Sampling is left to the Sampler."""

    max_length: int | None = None
    max_new_tokens: int | None = None
    min_length: int = 0
    min_new_tokens: int | None = None
    sequence_bias: tuple[tuple[_Tokens, float], ...] = ()
    repetition_penalty: float = 1.0
    #: The repetition penalty covers this many recent tokens, or all if None. Only GGUF has it.
    penalty_last_n: int | None = None
    no_repeat_ngram_size: int = 0
    bad_words_ids: tuple[_Tokens, ...] = ()
    forced_bos_token_id: _Tokens = ()
    forced_eos_token_id: _Tokens = ()
    suppress_tokens: _Tokens = ()
    begin_suppress_tokens: _Tokens = ()
    #: These two are the caller's alone.
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0

    def with_penalties(self, penalties: Penalties, vocab: int) -> "Generation":
        biases = [
            ((token_id(t, "each key of bias", vocab),), b) for t, b in penalties._bias.items()
        ]
        changed = replace(
            self,
            sequence_bias=(*self.sequence_bias, *biases),
            frequency_penalty=penalties._frequency,
            presence_penalty=penalties._presence,
        )
        if penalties._repetition is None:
            return changed
        return replace(changed, repetition_penalty=penalties._repetition, penalty_last_n=None)

    def max_tokens(self, prompt: int) -> int | None:
        """The default limit on new tokens after a prompt of `prompt` tokens."""
        if self.max_new_tokens is not None or self.max_length is None:
            return self.max_new_tokens
        if prompt >= self.max_length:
            raise ValueError(
                f"generate: the prompt has {prompt} tokens, and the model's max_length is "
                f"{self.max_length}; give max_tokens"
            )
        return self.max_length - prompt

    def adjust(
        self,
        logits: NDArray[np.float32],
        tokens: NDArray[np.int64],
        new: int,
        is_last: bool,
        stop_tokens: Collection[int],
    ) -> NDArray[np.float32]:
        """Applies the logits processors. The last `new` of `tokens` were generated."""
        scores = logits.copy()

        def would_complete(sequence: _Tokens) -> bool:
            return tuple(tokens[max(0, len(tokens) + 1 - len(sequence)) :]) == sequence[:-1]

        def forbid(banned: Iterable[int]) -> None:
            scores[np.fromiter(banned, np.int64)] = -np.inf

        # The processors run in the same order as in transformers.
        for sequence, bias in self.sequence_bias:
            if would_complete(sequence):
                scores[sequence[-1]] += bias
        if (penalty := self.repetition_penalty) != 1:
            seen = tokens[-(self.penalty_last_n or len(tokens)) :]
            scores[seen] = np.where(
                scores[seen] < 0, scores[seen] * penalty, scores[seen] / penalty
            )
        if self.frequency_penalty or self.presence_penalty:
            seen, counts = np.unique(tokens[len(tokens) - new :], return_counts=True)
            scores[seen] -= self.frequency_penalty * counts + self.presence_penalty
        if 0 < (size := self.no_repeat_ngram_size) <= len(tokens):
            ngrams = sliding_window_view(tokens, size)
            forbid(ngrams[(ngrams[:, :-1] == tokens[len(tokens) + 1 - size :]).all(axis=1), -1])
        forbid(
            words[-1]
            for words in self.bad_words_ids
            if would_complete(words) and not (len(words) == 1 and words[0] in stop_tokens)
        )
        prompt = len(tokens) - new
        if new < (self.min_length - prompt if self.min_new_tokens is None else self.min_new_tokens):
            forbid(stop_tokens)
        for is_due, forced in (
            (len(tokens) == 1, self.forced_bos_token_id),
            (is_last, self.forced_eos_token_id),
        ):
            if is_due and forced:
                scores[:] = -np.inf
                scores[list(forced)] = 0
        forbid(self.suppress_tokens)
        if new == (1 if self.forced_bos_token_id and prompt == 1 else 0):
            forbid(self.begin_suppress_tokens)
        return scores


def _ids(fields: Fields, key: str) -> list[int]:
    """The token ids of a field that is one id, a list of ids, or absent."""
    if fields.raw(key) is None or type(fields.raw(key)) is list:
        return fields.list_of(key, int, [])
    return [fields.get(key, int)]


def known_ids(fields: Fields, key: str, vocab: int) -> _Tokens:
    """A field's token ids, without those outside the vocabulary, which are never generated."""
    return tuple(token for token in _ids(fields, key) if 0 <= token < vocab)


def _sequence(fields: Fields, key: str, tokens: Sequence[object], vocab: int) -> _Tokens:
    ids = tuple(token for token in tokens if type(token) is int and 0 <= token < vocab)
    if len(ids) != len(tokens):
        raise fields.error(key, f"expected ids in the vocabulary of {vocab}")
    return ids


def from_transformers(fields: Fields, vocab: int) -> Generation:
    fields.require(_OFF)
    # With top_k above 1 and no sampling, penalty_alpha selects contrastive search.
    if fields.get("top_k", int, 50) > 1 and not fields.get("do_sample", bool, False):
        fields.require({"penalty_alpha": 0})
    if fields.raw("cache_implementation") == "quantized":
        raise fields.error("cache_implementation", "Quorem does not implement it")

    def optional(key: str) -> int | None:
        return None if fields.raw(key) is None else fields.count(key)

    def sequence(key: str, tokens: Sequence[object] | None = None) -> _Tokens:
        return _sequence(fields, key, _ids(fields, key) if tokens is None else tokens, vocab)

    biases = {}
    for pair in fields.list_of(key := "sequence_bias", list, []):
        match pair:
            case [[_, *_] as tokens, float() | int() as bias]:
                biases[sequence(key, tokens)] = bias
            case _:
                raise fields.error(key, "expected pairs of a list of token ids and a number")
    bad_words = fields.list_of(key := "bad_words_ids", list, [])
    has_min_new = fields.raw("min_new_tokens") is not None
    return Generation(
        max_length=optional("max_length"),
        max_new_tokens=optional("max_new_tokens"),
        min_length=fields.get("min_length", int, 0),
        min_new_tokens=fields.get("min_new_tokens", int) if has_min_new else None,
        sequence_bias=tuple(biases.items()),
        repetition_penalty=fields.positive("repetition_penalty", 1),
        no_repeat_ngram_size=fields.get("no_repeat_ngram_size", int, 0),
        bad_words_ids=tuple(sequence(key, words) for words in bad_words if words),
        forced_bos_token_id=sequence("forced_bos_token_id"),
        forced_eos_token_id=sequence("forced_eos_token_id"),
        suppress_tokens=known_ids(fields, "suppress_tokens", vocab),
        begin_suppress_tokens=known_ids(fields, "begin_suppress_tokens", vocab),
    )


def from_gguf(metadata: Fields, vocab: int) -> Generation:
    # 0 turns the penalty off, and -1 applies it to every token.
    last = metadata.get("general.sampling.penalty_last_n", int, 64)
    return Generation(
        repetition_penalty=metadata.positive("general.sampling.penalty_repeat", 1) if last else 1,
        penalty_last_n=last if last > 0 else None,
        suppress_tokens=known_ids(metadata, "tokenizer.ggml.suppress_tokens", vocab),
    )
