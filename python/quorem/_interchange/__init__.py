"""Tensors to and from other libraries and processes."""

from quorem._interchange.arrays import asarray
from quorem._interchange.dlpack import from_dlpack
from quorem._interchange.pickling import restore

__all__ = ["asarray", "from_dlpack", "restore"]
