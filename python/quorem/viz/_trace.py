"""Recording, saving and loading a trace."""

import html
import json
import linecache
import operator
import os
from pathlib import Path
from typing import Self, SupportsIndex

from quorem import _core
from quorem.viz import _profile, _text
from quorem.viz._wording import Record


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


class Trace:
    """The plans that a program used. `trace` and `load` make one."""

    __module__ = "quorem.viz"

    def __init__(self, source: _core._Recorder | Record) -> None:
        self._source = source
        self._is_stopped = not isinstance(source, _core._Recorder)

    def __enter__(self) -> Self:
        if self._is_stopped:
            raise RuntimeError("this trace is not recording; start a new one with viz.trace()")
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Stops recording. The end of a `with` block does this."""
        if isinstance(self._source, _core._Recorder):
            self._source.stop()
        self._is_stopped = True

    def json(self) -> str:
        """The trace in its saved format."""
        return json.dumps(self._records(), separators=(",", ":"))

    def html(self) -> str:
        """One page, which needs no server and no network."""
        return _core._page_for(self.json())

    def text(self, *, color: bool = False) -> str:
        """The graphs and the diffs, for a terminal."""
        return _text.render(self._records(), color)

    def profile(self, *, rows: int = 10) -> str:
        """Tables of the slowest kernels, lines, callers and named scopes, for a terminal."""
        if operator.index(rows) < 1:
            raise ValueError(f"profile: rows must be at least 1, not {rows}")
        return _profile.render(self._records(), rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON if the name ends in `.json`, and else the page."""
        path = Path(path)
        path.write_text(self.json() if is_json(path) else self.html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        # Inside a div, since IPython warns of a bare iframe.
        return (
            '<div><iframe title="Quorem trace" sandbox="allow-scripts" '
            'style="width: 100%; height: 760px; border: 1px solid #8884; border-radius: 8px" '
            f'srcdoc="{html.escape(self.html())}"></iframe></div>'
        )

    def _records(self) -> Record:
        if not isinstance(self._source, _core._Recorder):
            return self._source
        records: Record = json.loads(self._source.json())
        for line in records["lines"]:
            # Only Python knows the text of a notebook's cell.
            line["code"] = line["code"] or linecache.getline(line["file"], line["line"]).strip()
        if self._is_stopped:
            self._source = records
        return records


def trace(*, max_kernels: int = _core._Recorder.DEFAULT_MAX_KERNELS) -> Trace:
    """Starts recording the plans that any thread makes or runs, cached ones too.

    Kernels past `max_kernels` are left out, and the trace says so.
    """
    if not isinstance(max_kernels, SupportsIndex):
        raise TypeError(f"trace: max_kernels must be an int, not {type(max_kernels).__name__}")
    return Trace(_core._Recorder(max_kernels))


def load(path: str | os.PathLike[str]) -> Trace:
    """Reads a trace that was saved as JSON. Raises FormatError if it is damaged, or too new."""
    path = Path(path)
    try:
        records = json.loads(path.read_bytes(), parse_constant=lambda _: None)
        _core._check_trace(json.dumps(records))
    except _core.FormatError as error:
        raise _core.FormatError(f"{path} {error}") from None
    except (ValueError, RecursionError) as error:
        raise _core.FormatError(f"{path} is cut short, or is not JSON: {error}") from None
    return Trace(records)
