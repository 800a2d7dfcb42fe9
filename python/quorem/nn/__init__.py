"""Neural network functions, named as in `torch.nn.functional`, and optimisers.

Half types compute in float32 and round once.
"""

from quorem._core._nn import *  # noqa: F403
from quorem.nn._optimizers import SGD, AdamW

__all__ = [name for name in dir() if not name.startswith("_")]
