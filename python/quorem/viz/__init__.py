"""Shows how a program's views became the addresses in its kernels. See docs/visualizer.md."""

from quorem.viz._trace import Trace, load, trace

__all__ = ["Trace", "load", "trace"]
