"""`quorem serve`."""

import argparse
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from quorem import llm
from quorem._cli._models import add_model_arguments, progress, status_of
from quorem.llm._packages import optional_module


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="quorem serve",
        description="Serves a language model by OpenAI's API, under /v1: chat/completions, "
        "completions and models.",
    )
    add_model_arguments(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    add("--api-key", metavar="KEY", help="answer only requests that bear it")
    add("--name", help="the model's id in the API (default: the last part of its path)")
    add("--parallel", type=int, default=8, metavar="N", help="decode N at once (default: 8)")
    add("--queue", type=int, default=64, metavar="N", help="let N more wait (default: 64)")
    return parser


def _serve(options: argparse.Namespace) -> None:
    uvicorn, _, _ = (
        optional_module(name, "The server", "serve")
        for name in ("uvicorn", "starlette", "pydantic")
    )
    from quorem.llm._server import app, guard

    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    with socket.create_server((options.host, options.port), family=family) as listener:
        # Without this, each piece of a stream would wait for the one before it to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        with progress("Loading"):
            model = llm.load(options.model, device=options.device, quantize=options.quantize)
            model.tokenizer.encode("")  # A tokenizer that is refused stops the server now.
        name = options.name or Path(options.model).absolute().name.removesuffix(".gguf")
        application = app.create(
            model,
            name,
            parallel=options.parallel,
            queue=options.queue,
            api_key=options.api_key,
            is_local=guard.is_loopback(host),
        )
        if not guard.is_loopback(host) and options.api_key is None:
            print("Anyone who can reach this address may use it; see --api-key.", file=sys.stderr)
        address = f"[{host}]" if ":" in host else host
        print(f"Serving {name} at http://{address}:{port}/v1", file=sys.stderr, flush=True)
        config = uvicorn.Config(
            application, log_level="warning", ws="none", timeout_graceful_shutdown=1
        )
        uvicorn.Server(config).run([listener])


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    for is_valid, problem in (
        (0 <= options.port < 2**16, "--port must be from 0 to 65535"),
        (1 <= options.parallel <= 1024, "--parallel must be from 1 to 1024"),
        (options.queue >= 0, "--queue must be 0 or more"),
        (options.api_key != "", "--api-key must not be empty"),
        (options.host != "", "--host must not be empty; 0.0.0.0 is every address"),
    ):
        if not is_valid:
            parser.error(problem)
    return status_of("serve", lambda: _serve(options))
