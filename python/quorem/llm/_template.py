"""Rendering a chat template in a worker process, with limits on its time and memory."""

import atexit
import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from quorem.llm._packages import optional_module

#: The limit is on processor time, so that the machine's load does not affect it.
_SECONDS = 2
_MEBIBYTES = 256
#: The output limit is _CHARACTERS, plus _GROWTH times the length of the input as JSON.
_CHARACTERS, _GROWTH = 100_000, 4

#: The pool of idle workers. Starting a worker takes far longer than rendering.
_idle: list[subprocess.Popen[bytes]] = []
os.register_at_fork(after_in_child=_idle.clear)


def _stop(worker: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), worker:
        worker.kill()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def _take() -> subprocess.Popen[bytes]:
    with contextlib.suppress(IndexError):
        while (worker := _idle.pop()).poll() is not None:
            _stop(worker)
        return worker
    program = Path(__file__).with_name("_template_worker.py")
    return subprocess.Popen(
        [sys.executable, "-P", "-S", program, str(_SECONDS), str(_MEBIBYTES)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # Ctrl-C is for this process, which then stops the worker.
    )


def _ask(request: object) -> dict[str, str]:
    worker = _take()
    assert worker.stdin and worker.stdout
    try:
        with contextlib.suppress(BrokenPipeError):
            worker.stdin.write(json.dumps(request).encode() + b"\n")
            worker.stdin.flush()
        line = worker.stdout.readline()
    except BaseException:
        _stop(worker)
        raise
    if line.endswith(b"\n"):
        _idle.append(worker)
        return dict(json.loads(line))
    _stop(worker)
    if worker.returncode == -signal.SIGPROF:
        return {"error": f"it ran for more than its limit of {_SECONDS} seconds"}
    return {"error": f"{sys.executable}, which renders it, ended with status {worker.returncode}"}


def render(template: str, values: Mapping[str, object]) -> str:
    """Renders `template` with the variables `values`, which must be serialisable as JSON."""
    optional_module("jinja2", "A chat template")
    characters = _CHARACTERS + _GROWTH * len(json.dumps(values))
    answer = _ask({"template": template, "values": values, "characters": characters})
    if "error" in answer:
        reason = repr(answer["error"])[1:-1]  # With control codes as escapes.
        raise ValueError(f"encode_chat: the model's chat template failed: {reason}")
    return answer["text"]
