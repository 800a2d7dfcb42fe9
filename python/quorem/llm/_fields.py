"""Type-checked access to a model's GGUF metadata and JSON files."""

import json
import math
import reprlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import quorem as qm

T = TypeVar("T")


class Fields:
    """GGUF metadata or a JSON object. Each error names the file and the key."""

    def __init__(self, values: Mapping[str, Any], file: Path, prefix: str = "") -> None:
        self._values = values
        self._prefix = prefix
        self.file = file

    @classmethod
    def from_json(cls, file: Path) -> Self:
        """Reads a JSON object. A missing file gives no fields."""
        try:
            values = json.loads(file.read_text(encoding="utf-8-sig")) if file.exists() else {}
        except (ValueError, RecursionError) as error:
            raise qm.FormatError(f"{file}: not JSON ({error}); download it again") from None
        if not isinstance(values, dict):
            raise qm.FormatError(f"{file}: expected a JSON object; download it again")
        return cls(values, file)

    def within(self, key: str) -> "Fields":
        """The fields of a nested object, or those whose keys start with `key` and a dot."""
        nested = self.raw(key)
        if isinstance(nested, dict):
            values = {f"{self._prefix}{key}.{name}": value for name, value in nested.items()}
            return Fields(values, self.file, f"{self._prefix}{key}.")
        if nested is not None:
            raise self.error(key, "expected an object")
        return Fields(self._values, self.file, f"{self._prefix}{key}.")

    def entries(self) -> dict[str, Any]:
        """Each key, without the prefix, and its value."""
        return {
            key.removeprefix(self._prefix): value
            for key, value in self._values.items()
            if key.startswith(self._prefix)
        }

    def raw(self, key: str) -> Any:
        return self._values.get(self._prefix + key)

    def updated(self, values: Mapping[str, Any]) -> "Fields":
        changes = {self._prefix + key: value for key, value in values.items()}
        return Fields({**self._values, **changes}, self.file, self._prefix)

    def error(self, key: str, problem: str) -> qm.FormatError:
        found = "missing" if self.raw(key) is None else reprlib.repr(self.raw(key))
        return qm.FormatError(f"{self.file}: {self._prefix}{key} is {found}; {problem}")

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = default if self.raw(key) is None else self.raw(key)
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind:
            raise self.error(key, f"expected a value of type {kind.__name__}")
        return value

    def count(self, key: str, default: int | None = None) -> int:
        if not 0 < (value := self.get(key, int, default)) < 2**31:
            raise self.error(key, "expected a positive size")
        return value

    def positive(self, key: str, default: float | None = None) -> float:
        if not 0 < (value := self.get(key, float, default)) < math.inf:
            raise self.error(key, "it must be finite, and above 0")
        return value

    def list_of(self, key: str, kind: type[T], default: list[T] | None = None) -> list[T]:
        values: list[T] = self.get(key, list, default)
        if not set(map(type, values)) <= {kind}:
            raise self.error(key, f"expected a list of {kind.__name__}")
        return values

    def choice(self, key: str, implemented: Collection[T], default: T | None = None) -> T:
        """The value of `key`. Raises FormatError unless it is one of `implemented`."""
        value: T = default if self.raw(key) is None else self.raw(key)  # type: ignore[assignment]
        if value not in list(implemented):
            raise self.error(key, f"Quorem implements only {', '.join(map(repr, implemented))}")
        return value

    def require(self, values: Mapping[str, object]) -> None:
        """Raises FormatError unless each key is absent or has the given value."""
        for key, value in values.items():
            self.choice(key, [value], value)
