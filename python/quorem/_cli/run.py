"""`quorem run`."""

import argparse
import contextlib
import itertools
import sys
import threading
import time
from collections.abc import Iterator, Sequence

import quorem as qm
from quorem import llm

_MAX_TOKENS = 256


@contextlib.contextmanager
def _progress(task: str) -> Iterator[None]:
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="quorem run",
        description="Streams a language model's text. Progress and speed go to standard error.",
    )
    add = parser.add_argument
    add("model", help="a GGUF file, a folder with one or with safetensors, or a Hugging Face name")
    add("--prompt", required=True, help="a message, or for a model with no chat template, a start")
    layout = parser.add_mutually_exclusive_group().add_argument
    layout("--system", help="a system message to go before it")
    layout("--raw", action="store_true", help="continue the prompt, with no chat template")
    add(
        "--max-tokens",
        type=int,
        default=_MAX_TOKENS,
        metavar="N",
        help=f"stop after N (default: {_MAX_TOKENS})",
    )
    add(
        "--temperature",
        type=float,
        metavar="T",
        help="0 is greedy, the default with no other option",
    )
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="draw from the likeliest that hold a share P")
    add("--seed", type=int, help="make the draws repeatable")
    add("--device", help="cpu or vulkan")
    return parser


def _sampler(options: argparse.Namespace) -> llm.Sampler:
    names = ("temperature", "top_k", "top_p", "seed")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    return llm.Sampler(**given) if given.keys() - {"seed"} else llm.Sampler(0)


def _prompt(tokenizer: llm.Tokenizer, options: argparse.Namespace) -> tuple[list[int], bool]:
    """The prompt's tokens, and whether the chat template was applied."""
    if tokenizer.chat_template is None and options.system is not None:
        raise ValueError("this model has no chat template; put the --system text in --prompt")
    if options.raw or tokenizer.chat_template is None:
        return tokenizer.encode(options.prompt), False
    turns = {"system": options.system, "user": options.prompt}
    messages = [{"role": role, "content": text} for role, text in turns.items() if text is not None]
    return tokenizer.encode_chat(messages), True


def _run(options: argparse.Namespace) -> None:
    sampler = _sampler(options)
    with _progress("Loading"):
        model = llm.load(options.model, device=options.device)
        prompt, is_chat = _prompt(model.tokenizer, options)
    tokens = model.generate(prompt, max_tokens=options.max_tokens, sampler=sampler)
    with _progress(f"Compiling, and reading {len(prompt)} tokens"):
        first = list(itertools.islice(tokens, 1))

    times = []

    def timed() -> Iterator[int]:
        for token in itertools.chain(first, tokens):
            times.append(time.perf_counter())
            yield token

    for text in model.tokenizer.stream(timed(), after=[] if is_chat else prompt):
        print(text, end="", flush=True)
    print(flush=True)
    summary = f"{len(times)} token{'s' * (len(times) != 1)}"
    if len(times) > 1:
        summary += f", {(len(times) - 1) / (times[-1] - times[0]):.1f} tokens a second"
    if len(prompt) + len(times) > model.config.context:
        summary += " (the context is full)"
    elif len(times) == options.max_tokens == _MAX_TOKENS:
        summary += " (cut short; raise --max-tokens)"
    print(summary, file=sys.stderr)


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        _run(options)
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
        print(f"quorem run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    return 0
