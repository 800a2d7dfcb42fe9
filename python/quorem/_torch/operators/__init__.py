"""ATen's operators in Quorem's public ops. Each module adds one family to the table."""

from quorem._torch.operators import (  # noqa: F401
    attention,
    creation,
    elementwise,
    indexing,
    normalization,
    products,
    reductions,
    spatial,
    strided,
    views,
)
from quorem._torch.operators.spectral import takes_complex
from quorem._torch.operators.table import Call, UnsupportedError, lowering_of

__all__ = ["Call", "UnsupportedError", "lowering_of", "takes_complex"]
