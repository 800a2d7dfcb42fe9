"""Type checks of public arguments, so that a wrong type fails at the call and not later."""

from typing import Any


def require(operation: str, name: str, value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise TypeError(f"{operation}: {name} must be {wanted}, not {type(value).__name__}")
