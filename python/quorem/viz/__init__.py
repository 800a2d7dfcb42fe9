"""Shows where a program's time goes, and how its views became addresses. See docs/visualizer.md."""

from quorem.viz._trace import Trace, load, trace

__all__ = ["Trace", "load", "trace"]
