"""`quorem inspect`."""

import argparse
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from quorem import Checkpoint, FormatError, load
from quorem._cli._onnx import is_onnx

_MOST_ITEMS = 6
_MOST_CHARACTERS = 80


def _printable(text: str) -> str:
    """Escapes control characters, so that a file cannot inject terminal codes or line breaks."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _shortened(value: object) -> str:
    if isinstance(value, str) and len(value) > _MOST_CHARACTERS:
        return f"{value[:_MOST_CHARACTERS]!r}... ({len(value):,} characters)"
    if isinstance(value, list):
        items = ", ".join(map(_shortened, value[:_MOST_ITEMS]))
        rest = f", ...] ({len(value):,} items)" if len(value) > _MOST_ITEMS else "]"
        return f"[{items}{rest}"
    return f"{value:.7g}" if isinstance(value, float) and value % 1 else repr(value)


def _table(title: str, rows: list[tuple[str, ...]]) -> Iterator[str]:
    if not rows:
        return
    widths = [min(max(map(len, column)), _MOST_CHARACTERS) for column in zip(*rows, strict=True)]
    yield f"\n{title}"
    for row in rows:
        yield "  " + "  ".join([*map(str.ljust, row[:-1], widths), row[-1]])


def _lines(checkpoint: Checkpoint, full: bool) -> Iterator[str]:
    entries = checkpoint.entries.values()
    elements = sum(math.prod(entry.shape) for entry in entries)
    stored = sum(entry.nbytes or 0 for entry in entries)
    counts = Counter(_printable(entry.dtype) for entry in entries)
    kinds = ", ".join(f"{count} {dtype}" for dtype, count in counts.most_common()) or "none"
    yield f"{checkpoint.format}: {elements:,} elements in {stored:,} bytes; tensors: {kinds}"
    show = repr if full else _shortened
    yield from _table(
        "metadata", [(_printable(key), show(value)) for key, value in checkpoint.metadata.items()]
    )
    yield from _table(
        "tensors",
        [
            (_printable(name), _printable(entry.dtype), str(list(entry.shape)))
            for name, entry in checkpoint.entries.items()
        ],
    )


def _onnx_lines(path: str, full: bool) -> Iterator[str]:
    from quorem.onnx._summary import summarize

    model = summarize(path)
    elements = sum(math.prod(shape) for *_, shape in model.tensors)
    nodes, tensors = model.operators.total(), len(model.tensors)
    yield f"onnx: {nodes:,} nodes; {elements:,} elements in {tensors:,} tensors"
    show = repr if full else _shortened
    tables: dict[str, Iterable[tuple[object, ...]]] = {
        "not supported": zip(model.missing),
        "metadata": ((key, show(value)) for key, value in model.metadata.items()),
        "inputs": model.inputs,
        "outputs": model.outputs,
        "operators": model.operators.most_common(),
        "tensors": model.tensors,
    }
    for title, rows in tables.items():
        yield from _table(title, [tuple(_printable(str(cell)) for cell in row) for row in rows])


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="quorem inspect",
        description="Lists a model's metadata, and the name, dtype and shape of each tensor.",
    )
    parser.add_argument(
        "file", help="ONNX, GGUF, safetensors, an index of shards, or a folder of one"
    )
    parser.add_argument("--full", action="store_true", help="print long strings and lists whole")
    options = parser.parse_args(arguments)
    try:
        if is_onnx(options.file):
            lines = list(_onnx_lines(options.file, options.full))
        else:
            lines = list(_lines(load(options.file, device="cpu"), options.full))
    except (FormatError, OSError, ImportError) as error:
        print(f"quorem inspect: {error}", file=sys.stderr)
        return 2
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(line.encode(encoding, "backslashreplace").decode(encoding))
    return 0
