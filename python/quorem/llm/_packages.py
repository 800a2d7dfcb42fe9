"""Importing the optional dependencies of the extra `llm`."""

import importlib
from typing import Any


def optional_module(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {name}, which comes with Quorem's extra `llm`: "
            "pip install 'quorem[llm]'"
        ) from error
