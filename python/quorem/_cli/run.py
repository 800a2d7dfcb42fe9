"""`quorem run`."""

import argparse
import codecs
import contextlib
import importlib
import itertools
import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from quorem import llm
from quorem._cli._models import add_model_arguments, progress, status_of

_MAX_TOKENS = 256
#: The options that are arguments of a Sampler, each with its type, its letter and its help.
_SAMPLING = {
    "temperature": (float, "T", "0 is greedy, the default with no other option"),
    "top_k": (int, "K", "draw from the K likeliest tokens"),
    "top_p": (float, "P", "draw from the likeliest that hold a share P"),
    "min_p": (float, "P", "draw from those at least P times as likely as the likeliest"),
    "typical_p": (float, "P", "draw from the most typical that hold a share P"),
    "mirostat_tau": (float, "BITS", "steer the mean surprise to this, by Mirostat 2"),
    "mirostat_eta": (float, "RATE", "how quickly Mirostat steers (default: 0.1)"),
    "seed": (int, "SEED", "make the draws repeatable"),
}
_PENALTIES = {
    "repetition": "divide the logits of earlier tokens by X",
    "frequency": "take X from a token's logit for each time that it was generated",
    "presence": "take X from the logit of each token that was generated",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="quorem run",
        description="Streams a language model's text. Progress and speed go to standard error. "
        "With no --prompt, it chats at a terminal, and otherwise reads one from standard input.",
    )
    add_model_arguments(parser)
    add = parser.add_argument
    add("--prompt", help="a message, or for a model with no chat template, a start")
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
        "--stop",
        action="append",
        default=[],
        metavar="TEXT",
        help="stop before it; may be repeated",
    )
    sampling = parser.add_argument_group("sampling").add_argument
    for name, (kind, letter, summary) in _SAMPLING.items():
        sampling(f"--{name.replace('_', '-')}", type=kind, metavar=letter, help=summary)
    for name, summary in _PENALTIES.items():
        sampling(f"--{name}-penalty", dest=name, type=float, metavar="X", help=summary)
    form = parser.add_argument_group("constrained output").add_mutually_exclusive_group()
    form.add_argument("--json-schema", type=Path, metavar="FILE", help="write JSON that fits it")
    form.add_argument("--regex", metavar="PATTERN", help="write what it matches")
    form.add_argument("--grammar", type=Path, metavar="FILE", help="follow it; Lark or GBNF")
    return parser


def _given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _text_of(data: bytes, source: object) -> str:
    """Without the byte order mark and the carriage returns that Windows adds."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_wide else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{source} is not UTF-8, at byte {error.start}; convert it") from None


def _constraint(options: argparse.Namespace) -> llm.Constraint | None:
    if file := options.json_schema:
        with contextlib.suppress(json.JSONDecodeError):
            if isinstance(schema := json.loads(file.read_bytes()), dict):
                return llm.Constraint.json_schema(schema)
        raise ValueError(f"{file} must hold a JSON object")
    if options.grammar:
        return llm.Constraint.grammar(_text_of(options.grammar.read_bytes(), options.grammar))
    return None if options.regex is None else llm.Constraint.regex(options.regex)


class _Conversation:
    """With no chat template, or with --raw, each text is continued by itself."""

    def __init__(self, options: argparse.Namespace) -> None:
        sampling = _given(options, _SAMPLING)
        self._options = {
            "max_tokens": options.max_tokens,
            "sampler": llm.Sampler(**sampling) if sampling.keys() - {"seed"} else llm.Sampler(0),
            "penalties": llm.Penalties(**_given(options, _PENALTIES)),
            "constraint": _constraint(options),
            "stop": options.stop,
        }
        with progress("Loading"):
            self._model = llm.load(options.model, device=options.device, quantize=options.quantize)
            has_template = self._model.tokenizer.chat_template is not None
        if not has_template and options.system is not None:
            raise ValueError("this model has no chat template; put the --system text in --prompt")
        self._is_chat = has_template and not options.raw
        self._messages = [{"role": "system", "content": options.system}] * (
            options.system is not None
        )
        self._cache = self._model.cache()

    def answer(self, text: str) -> None:
        """Prints the reply. What was printed of it stays in the chat, even after Ctrl-C."""
        tokenizer, asked = (
            self._model.tokenizer,
            [*self._messages, {"role": "user", "content": text}],
        )
        prompt = tokenizer.encode_chat(asked) if self._is_chat else tokenizer.encode(text)
        after = [] if self._is_chat else prompt
        outputs = self._model.stream(prompt, cache=self._cache, after=after, **self._options)
        if not self._cache:
            with progress(f"Compiling, and reading {len(prompt)} tokens"):
                outputs = itertools.chain([next(outputs)], outputs)
        reply, times = {"role": "assistant", "content": ""}, []
        self._messages = [*asked, reply]
        for output in outputs:
            if output.token is not None:
                times.append(time.perf_counter())
            reply["content"] += output.text
            print(output.text, end="", flush=True)
        print(flush=True)

        summary = f"{len(times)} token{'s' * (len(times) != 1)}"
        if len(times) > 1:
            summary += f", {(len(times) - 1) / (times[-1] - times[0]):.1f} tokens a second"
        if len(prompt) + len(times) > self._model.config.context:
            summary += " (the context is full)"
        elif output.finish_reason == "length" and len(times) == _MAX_TOKENS:
            summary += " (cut short; raise --max-tokens)"
        print(summary, file=sys.stderr)


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        importlib.import_module("readline")  # It gives `input` editing and a history.
    print("Ctrl-C stops a reply, and Ctrl-D ends the chat.", file=sys.stderr)
    with contextlib.suppress(EOFError):
        while True:
            if (line := input("> ")).strip():
                yield line
    print()


def _run(options: argparse.Namespace) -> None:
    conversation = _Conversation(options)
    if options.prompt is not None:
        conversation.answer(options.prompt)
    elif not sys.stdin.isatty():
        if not (text := _text_of(sys.stdin.buffer.read(), "standard input").removesuffix("\n")):
            raise ValueError("standard input is empty; pipe a prompt in, or give --prompt")
        conversation.answer(text)
    else:
        for line in _typed_lines():
            try:
                conversation.answer(line)
            except KeyboardInterrupt:
                print()
            except llm.ContextError as error:
                print(f"quorem run: {error}", file=sys.stderr)


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    return status_of("run", lambda: _run(options))
