"""The `quorem` command. Each subcommand is a module here with a `main(arguments) -> int`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from quorem import __version__

_COMMANDS = {
    "cache": "show or clear the cache of compiled kernels",
    "doctor": "check the compiler, processor, devices and cache",
    "export": "write an ONNX model as a standalone C file",
    "inspect": "list the metadata and tensors of a model file",
    "run": "stream a language model's text, or chat with it",
    "serve": "serve a language model by OpenAI's API",
    "simplify": "simplify an index expression, step by step",
    "verify": "prove every rule of the simplifier with Z3",
    "viz": "trace a script or an ONNX model, and show how its views became addresses",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="quorem",
        description="Quorem's tools.",
        epilog="`quorem COMMAND --help` describes each.",
    )
    parser.add_argument("--version", action="version", version=f"quorem {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    if not arguments:
        parser.exit(2, parser.format_help())
    command = parser.parse_args(arguments[:1]).command
    try:
        status: int = importlib.import_module(f"{__name__}.{command}").main(arguments[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # The pipe was closed. Redirect stdout, or Python's flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
