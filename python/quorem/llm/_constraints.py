"""Constrained decoding, by llguidance: only tokens that keep the text in a grammar are drawn."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from quorem.llm._arguments import require
from quorem.llm._packages import optional_module
from quorem.llm._tokenizer import Tokenizer

#: JSON is spaced as `json.dumps` does it. Free white space would let a model write it for ever.
SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def _library() -> Any:
    return optional_module("llguidance", "Constrained output")


class Constraint:
    """The texts that a generation may write. `json_schema`, `regex` and `grammar` make one."""

    __module__ = "quorem.llm"

    def __init__(self, kind: str, grammar: str) -> None:
        if error := _library().LLMatcher.validate_grammar(grammar):
            raise ValueError(f"Constraint.{kind}: {error.strip()}")
        self._grammar = grammar

    @classmethod
    def json_schema(cls, schema: Mapping[str, Any]) -> Self:
        """JSON that is valid by the schema, with properties in the schema's order."""
        require("Constraint.json_schema", "schema", schema, Mapping, "a dict")
        text = json.dumps(dict(schema), allow_nan=False)
        return cls("json_schema", _library().LLMatcher.grammar_from_json_schema(text, SPACING))

    @classmethod
    def regex(cls, pattern: str) -> Self:
        """What the pattern matches whole, in the syntax of Rust's `regex`."""
        require("Constraint.regex", "pattern", pattern, str, "a string")
        return cls("regex", _library().LLMatcher.grammar_from_regex(pattern))

    @classmethod
    def grammar(cls, text: str) -> Self:
        """The sentences of a context-free grammar, in Lark's syntax or llama.cpp's GBNF."""
        require("Constraint.grammar", "text", text, str, "a string")
        library = _library()
        try:
            grammar = library.grammar_from("grammar", text)
        except Exception as error:  # Its reader of GBNF raises no narrower type.
            raise ValueError(f"Constraint.grammar: {error}") from None
        return cls("grammar", grammar)


class Vocabulary:
    """A tokenizer in the form that llguidance takes. The attributes' names are that library's."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        spellings = list(map(tokenizer._token_bytes, range(size)))
        self._tokenizer, self._spellings = tokenizer, spellings
        self._byte_tokens = {data[0]: at for at, data in enumerate(spellings) if len(data) == 1}
        # The end of a text is one more token, since each generation has its own stop tokens.
        self.tokens = [data or b"<[%d]>" % at for at, data in enumerate([*spellings, b""])]
        self.special_token_ids = [at for at, data in enumerate([*spellings, b""]) if not data]
        self.eos_token_id, self.bos_token_id = size, None
        library = _library()
        self.trie = library.LLTokenizer(library.TokenizerWrapper(self))

    def __call__(self, data: bytes) -> list[int]:
        """Tokens for exactly these bytes, which a grammar forces."""
        # SentencePiece puts a space before a text, so there something else must take the space.
        for lead in ("", "\x02"):
            tokens = self._tokenizer.encode(lead + data.decode(), add_special_tokens=False)
            for rest in (tokens[start:] for start in range(3 if lead else 1)):
                if self._spell(rest) == data:
                    return rest
        return [self._byte_tokens[byte] for byte in data if byte in self._byte_tokens]

    def _spell(self, tokens: Sequence[int]) -> bytes | None:
        if not all(token < len(self._spellings) and self._spellings[token] for token in tokens):
            return None
        return b"".join(self._spellings[token] for token in tokens)


class Matcher:
    """Where one generation is in a Constraint."""

    def __init__(self, constraint: Constraint, vocabulary: Vocabulary) -> None:
        self._matcher = _library().LLMatcher(vocabulary.trie, constraint._grammar, log_level=0)
        self._check()

    @property
    def is_finished(self) -> bool:
        """Whether the text is whole, and nothing may follow it."""
        return bool(self._matcher.is_stopped())

    def mask(self, scores: NDArray[np.float32], stop_tokens: Collection[int]) -> bool:
        """Forbids the tokens that may not come next. Says whether any may."""
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        is_allowed = np.unpackbits(bits, count=len(scores), bitorder="little").view(bool)
        is_whole = self._matcher.is_accepting()
        if is_whole and not is_allowed.any():
            return False
        is_allowed[list(stop_tokens)] = is_whole
        scores[~is_allowed] = -np.inf
        if scores.max() == -np.inf:
            raise ValueError("generate: every token that the constraint allows is forbidden")
        return True

    def consume(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()

    def _check(self) -> None:
        if self._matcher.is_error():
            reason = self._matcher.get_error().strip().partition("\n")[0]
            raise ValueError(f"generate: the constraint failed: {reason}")
