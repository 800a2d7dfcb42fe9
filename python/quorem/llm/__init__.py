"""Language models, written on Quorem's public API. See docs/models.md."""

from quorem.llm._batch import Batch
from quorem.llm._cache import Cache
from quorem.llm._config import Config
from quorem.llm._constraints import Constraint
from quorem.llm._continuation import Output
from quorem.llm._loading import load
from quorem.llm._model import ContextError, Model
from quorem.llm._penalties import Penalties
from quorem.llm._sampling import Sampler
from quorem.llm._tokenizer import Tokenizer

__all__ = [
    "Batch",
    "Cache",
    "Config",
    "Constraint",
    "ContextError",
    "Model",
    "Output",
    "Penalties",
    "Sampler",
    "Tokenizer",
    "load",
]
