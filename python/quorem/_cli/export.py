"""`quorem export`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import quorem as qm
from quorem._cli import _onnx

_USUAL_BOUNDS = 1, 512


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="quorem export",
        description="Writes an ONNX model as a C file with its weights, and a header beside it.",
    )
    add = parser.add_argument
    add("file", type=Path, help="an ONNX model")
    add("-o", "--output", type=Path, help="a .c file, or .json for Vulkan; default: FILE.c here")
    add(
        "--size",
        type=_onnx.named_size,
        action="append",
        default=[],
        metavar="NAME=N|NAME=LOW:HIGH",
        help="fix a named size of the inputs, or bound it; default: from {} to {}".format(
            *_USUAL_BOUNDS
        ),
    )
    add("--name", help="what the C functions' names start with; default: the output's name")
    add("--target", help="sse2, avx2, avx512 or neon; default: this processor")
    options = parser.parse_args(arguments)
    output = options.output or Path(f"{options.file.stem}.c")
    try:
        model = qm.onnx.load(options.file, device="cpu")
        function, examples = _onnx.jitted(model, dict(options.size), _USUAL_BOUNDS)
        qm.export(output, function, *examples, name=options.name, target=options.target)
    except _onnx.ERRORS as error:
        advice = "; --size fixes or bounds a named size" * isinstance(error, qm.ShapeError)
        print(f"quorem export: {_onnx.describe(error)}{advice}", file=sys.stderr)
        return 2
    print(f"Wrote {output}", file=sys.stderr)
    return 0
