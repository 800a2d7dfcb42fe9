"""`quorem viz`."""

import argparse
import os
import runpy
import sys
import traceback
import webbrowser
from collections.abc import Sequence
from pathlib import Path

import quorem
from quorem import FormatError, _core, viz
from quorem._cli import _onnx
from quorem.viz._trace import is_json


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="quorem viz",
        description="Traces a script or a model, or reads a trace, and writes a page to show it.",
        epilog="Arguments after -- go to the script.",
    )
    parser.add_argument(
        "file", type=Path, help="a Python script, an ONNX model, or a trace ending in .json"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        help="the page to write, or a .json file; without this, trace.html is written and opened",
    )
    parser.add_argument("--text", action="store_true", help="print the diffs in place of a page")
    parser.add_argument(
        "--profile", action="store_true", help="print where the time went in place of a page"
    )
    parser.add_argument(
        "--max-kernels",
        type=int,
        default=_core._Recorder.DEFAULT_MAX_KERNELS,
        metavar="N",
        help="cut a script's trace after this many kernels (default: %(default)s)",
    )
    parser.add_argument(
        "--size",
        type=_onnx.named_size,
        action="append",
        default=[],
        metavar="NAME=N|NAME=LOW:HIGH",
        help="fix or bound a named size of an ONNX model's inputs (default: 1)",
    )
    return parser


def _run_model(path: Path, sizes: dict[str, tuple[int, int]]) -> int:
    """Runs the model on zeros, and returns an exit status."""
    try:
        function, examples = _onnx.jitted(quorem.onnx.load(path), sizes, (1, 1))
        function(*examples)
    except _onnx.ERRORS as error:
        print(f"quorem viz: {_onnx.describe(error)}", file=sys.stderr)
        return 2
    return 0


def _run_script(script: Path, arguments: list[str]) -> int:
    """Runs the script as `python` would, and returns its exit status."""
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0


def _has_desktop() -> bool:
    return sys.stdout.isatty() and any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def main(arguments: Sequence[str]) -> int:
    own, passed_on = list(arguments), []
    if "--" in own:
        own, passed_on = own[: own.index("--")], own[own.index("--") + 1 :]
    parser = _parser()
    options = parser.parse_args(own)
    # The script may change the working folder.
    file = options.file.absolute()
    output = (options.output or Path("trace.html")).absolute()
    if not 1 <= options.max_kernels <= sys.maxsize:
        parser.error("--max-kernels must be a positive number")

    prints = options.text or options.profile
    status = 0
    try:
        if not file.is_file():
            parser.error(f"there is no file {options.file}")
        if not output.parent.is_dir():
            parser.error(f"there is no folder {output.parent}")
        if output.exists() and output.samefile(file):
            parser.error(f"the output would overwrite {options.file}")
        if is_json(file):
            trace = viz.load(file)
        elif _onnx.is_onnx(file):
            with viz.trace(max_kernels=options.max_kernels) as trace:
                if status := _run_model(file, dict(options.size)):
                    return status
        else:
            with viz.trace(max_kernels=options.max_kernels) as trace:
                status = _run_script(file, passed_on)
        if options.output or not prints:
            trace.save(output)
            print(f"Wrote {output}", file=sys.stderr)
    except (FormatError, OSError) as error:
        print(f"quorem viz: {error}", file=sys.stderr)
        return 2
    if options.text:
        print(trace.text(color=sys.stdout.isatty() and not os.environ.get("NO_COLOR")), end="")
    if options.profile:
        print(trace.profile(), end="")
    if not prints and not options.output and _has_desktop():
        webbrowser.open(output.as_uri())
    return status
