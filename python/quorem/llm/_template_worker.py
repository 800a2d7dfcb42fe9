"""The program that renders chat templates, as transformers does, within limits.

A template comes with the model. Jinja's sandbox keeps it from files and from Python, but one
operator or filter can take any time and memory, and only a process can be stopped in the middle of
those. This one reads a request and writes an answer, each a line of JSON, until its input ends. It
does not import Quorem, so that it starts quickly.
"""

import functools
import json
import re
import resource
import signal
import sys
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2.sandbox

#: transformers' {% generation %} tags mark replies for training. They become {% if true %}.
_GENERATION = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@functools.lru_cache(maxsize=1)
def _compile(template: str) -> jinja2.Template:
    jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.globals.update(raise_exception=_refuse, strftime_now=lambda f: datetime.now().strftime(f))
    jinja.filters["tojson"] = _to_json
    # Templates test `documents is not none`, which would be true if it were undefined.
    jinja.globals.update(documents=None, add_generation_prompt=True)
    return jinja.from_string(
        _GENERATION.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true"), template)
    )


def _render(template: str, values: dict[str, Any], characters: int) -> str:
    parts, length = [], 0
    for part in _compile(template).generate(values):
        if (length := length + len(part)) > characters:
            _refuse(f"it wrote more than its limit of {characters:,} characters")
        parts.append(part)
    return "".join(parts)


def _limit_memory(mebibytes: int) -> None:
    """Lets the address space grow by `mebibytes`, unless a lower limit was inherited."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    wanted = pages * resource.getpagesize() + mebibytes * 2**20
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY or wanted < soft:
        resource.setrlimit(resource.RLIMIT_AS, (wanted, hard))


def _serve(seconds: int, mebibytes: int) -> None:
    _limit_memory(mebibytes)
    # The timer's signal must end this process, whatever its parent did with that signal.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            answer = {"text": _render(**json.loads(line))}
        except MemoryError:
            answer = {"error": f"it needed more than its limit of {mebibytes} MiB of memory"}
        except Exception as error:
            answer = {"error": (str(error) or type(error).__name__)[:1000]}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
