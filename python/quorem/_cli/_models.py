"""What the commands that run a language model share."""

import argparse
import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

import quorem as qm


@contextlib.contextmanager
def progress(task: str) -> Iterator[None]:
    """Prints the task and its elapsed time, which a terminal shows as it runs."""
    start, finished, is_live = time.perf_counter(), threading.Event(), sys.stderr.isatty()

    def tick() -> None:
        while is_live and not finished.wait(0.1):
            print(f"\r{task}... {time.perf_counter() - start:.1f} s", end="", file=sys.stderr)

    print(f"{task}...", end="", file=sys.stderr, flush=True)
    ticker = threading.Thread(target=tick)
    ticker.start()
    try:
        yield
    finally:
        finished.set()
        ticker.join()
        again = f"\r{task}..." if is_live else ""
        print(f"{again} {time.perf_counter() - start:.1f} s", file=sys.stderr)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a GGUF file, a folder with one or with safetensors, or a Hugging Face name")
    add("--device", help="cpu or vulkan")
    add("--quantize", choices=["Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0"], help="round float weights")


def status_of(command: str, run: Callable[[], None]) -> int:
    """Runs a command, and prints an error that the user can mend as one line."""
    try:
        run()
    except BrokenPipeError:
        raise
    except (
        OSError,
        ValueError,
        ImportError,
        MemoryError,
        qm.CompileError,
        qm.DeviceError,
    ) as error:
        print(f"quorem {command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    return 0
