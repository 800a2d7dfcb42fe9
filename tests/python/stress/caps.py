"""Runs a test in a process of its own, so that a crash, a hang or a leak fails that test alone."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

GIB = 2**30

# RLIMIT_DATA counts what can be written, and not the address space that threads only reserve.
PROLOGUE = """\
import faulthandler, resource
faulthandler.enable()
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_DATA, ({memory}, {memory}))
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
"""

# A loaded machine stretches the clock, so the clock only catches a process that sleeps for ever.
CLOCK_ALLOWANCE = 10


@contextlib.contextmanager
def started(source, *, memory=2 * GIB, seconds=60, **settings):
    """A Popen that runs `source` with more environment variables. Its pipes carry text.

    It may take `memory` bytes and `seconds` of processor time. On leaving, it is killed with
    whatever it started.
    """
    here = Path(__file__).parent
    folders = [str(here), str(here.parent), str(here.parents[2])]
    folders += filter(None, [os.environ.get("PYTHONPATH")])
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(folders)}
    with subprocess.Popen(
        [sys.executable, "-c", PROLOGUE.format(memory=memory, seconds=seconds) + source],
        env=environment | {name: str(value) for name, value in settings.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run_capped(source, *, seconds=60, **options):
    """What `source` prints. It must end well. The options are those of `started`."""
    with started(source, seconds=seconds, **options) as process:
        output, errors = process.communicate(timeout=seconds * CLOCK_ALLOWANCE)
    assert process.returncode == 0, f"status {process.returncode}\n{output}\n{errors[-6000:]}"
    return output


def call_of(function, **arguments):
    """Source that calls a module's function. Paths arrive as strings, and the rest by `repr`."""
    plain = {name: str(it) if isinstance(it, Path) else it for name, it in arguments.items()}
    return (
        f"import inspect, {function.__module__} as module\n"
        f"inspect.unwrap(module.{function.__name__})(**{plain!r})\n"
    )


def capped(**options):
    """Makes a test run by `run_capped`, with its fixtures and parameters passed by `call_of`."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            run_capped(call_of(test, **arguments), **options)

        return run

    return decorate
