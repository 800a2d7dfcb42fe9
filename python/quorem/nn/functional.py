"""`quorem.nn` under PyTorch's name for it, for `import quorem.nn.functional as F`."""

from quorem.nn import *  # noqa: F403
