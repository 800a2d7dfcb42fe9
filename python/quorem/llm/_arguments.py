"""Checks of public arguments, so that a wrong one fails at the call and not later."""

import operator
from typing import Any

import numpy as np


def require(operation: str, name: str, value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise TypeError(f"{operation}: {name} must be {wanted}, not {type(value).__name__}")


def token_id(value: Any, name: str, vocab: int) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(
            f"generate: {name} must be a token id, not {type(value).__name__}; "
            "tokenizer.encode makes ids of text"
        )
    if not 0 <= (token := operator.index(value)) < vocab:
        raise ValueError(f"generate: {name} must be in the vocabulary of {vocab}, not {token}")
    return token
