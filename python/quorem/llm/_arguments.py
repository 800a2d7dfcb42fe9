"""Refusing an argument of the wrong type where it is given, and not where it is first used."""

from typing import Any


def require(operation: str, name: str, value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise TypeError(f"{operation}: {name} must be {wanted}, not {type(value).__name__}")
