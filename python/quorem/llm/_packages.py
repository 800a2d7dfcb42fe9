"""Importing the optional dependencies of the extras `llm` and `serve`."""

import importlib
from typing import Any


def optional_module(name: str, purpose: str, extra: str = "llm") -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {name}, which comes with Quorem's extra `{extra}`: "
            f"pip install 'quorem[{extra}]'"
        ) from error
