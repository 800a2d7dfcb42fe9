"""`quorem doctor`."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

import quorem as qm
from quorem import _core, symbolic
from quorem._cli.cache import describe

_MOST_SECONDS = 120
_TRIAL = """
import sys, numpy as np, quorem as qm
x = np.arange(35, dtype=np.float32).reshape(5, 7)
try:
    y = qm.asarray(x, device=sys.argv[1])
    is_right = (((y + 1) @ y.T).numpy() == (x + 1) @ x.T).all()
except Exception as error:
    sys.exit(str(error))
sys.exit(0 if is_right else "a trial kernel gave wrong values")
"""


@dataclass(frozen=True)
class _Finding:
    text: str
    verdict: Literal["ok", "note", "PROBLEM"] = "ok"
    """A note reports something optional, and does not fail the command."""


def _try_device(name: str, remedy: str) -> Iterator[_Finding]:
    """Runs a trial kernel with an empty cache, in a subprocess in case the driver crashes."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"QUOREM_CACHE_DIR": cache, "QUOREM_VIZ": "0"}
        try:
            trial = subprocess.run(
                [sys.executable, "-P", "-c", _TRIAL, name],
                env=environment,
                capture_output=True,
                errors="replace",
                timeout=_MOST_SECONDS,
            )
        except subprocess.TimeoutExpired:
            yield _Finding(f"a trial kernel took over {_MOST_SECONDS} s; {remedy}", "PROBLEM")
            return
    if trial.returncode:
        cause = trial.stderr.strip() or f"a trial kernel ended with status {trial.returncode}"
        yield _Finding(f"{cause}\n{remedy}", "PROBLEM")


def _versions() -> Iterator[_Finding]:
    yield _Finding(
        f"{qm.__version__}, with Python {platform.python_version()} and NumPy {np.__version__}"
    )


def _settings() -> Iterator[_Finding]:
    given = sorted(name for name in os.environ if name.startswith("QUOREM_"))
    yield _Finding(" ".join(f"{name}={os.environ[name]}" for name in given) or "the defaults")
    _core._check_settings()
    qm.Device()


def _needs_compiler() -> bool:
    try:
        return _core._needs_compiler()
    except (qm.DeviceError, ValueError):
        # A bad setting, which has a finding of its own.
        return bool(os.environ.get("QUOREM_CC"))


def _compiler() -> Iterator[_Finding]:
    if not _needs_compiler():
        yield _Finding("none is needed: kernels become machine code in the process")
        return
    path = _core._compiler_path()
    answer = subprocess.run(
        [path, "--version"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=_MOST_SECONDS,
    )
    yield _Finding(f"{path}: {(answer.stdout.splitlines() or ['of unknown version'])[0]}")


def _vectors() -> Iterator[_Finding]:
    instructions, vector_bytes, _ = _core._processor()
    yield _Finding(f"{instructions}, {8 * vector_bytes} bits")


def _threads() -> Iterator[_Finding]:
    threads, cores = _core._processor()[2], len(os.sched_getaffinity(0))
    if threads > cores:
        yield _Finding(
            f"{threads} threads will wait for {cores} cores; lower QUOREM_THREADS", "note"
        )
    else:
        yield _Finding(f"{threads}, of {cores} {'core' if cores == 1 else 'cores'}")


def _devices() -> Iterator[_Finding]:
    for device in qm.devices():
        name = device.name
        yield _Finding(f"{name}: {device.description}")
        remedy = (
            "Set QUOREM_CC to GCC 12 or Clang 14, or later (sudo apt-get install gcc)."
            if name == "cpu"
            else "Update the device's Vulkan driver, or leave the device unused."
        )
        yield from _try_device(name, remedy)
    yield from _missing_gpus()


def _missing_gpus() -> Iterator[_Finding]:
    if rejected := _core._rejected_gpus():
        yield _Finding(
            f"a GPU cannot be used: {rejected}\nUpdate its Vulkan driver, if there is a newer one.",
            "PROBLEM",
        )
        return
    try:
        first = qm.Device("vulkan")
    except qm.DeviceError as error:
        cause = str(error)
    else:
        if "software rendering" not in first.description:
            return
        cause = "'vulkan' is software rendering, which is far slower than 'cpu'"
    yield _Finding(
        f"{cause}\nFor a GPU, install its Vulkan driver "
        "(sudo apt-get install libvulkan1 mesa-vulkan-drivers, or NVIDIA's own).",
        "note",
    )


def _cache() -> Iterator[_Finding]:
    if obstacle := _core._cache_obstacle():
        if _needs_compiler():
            yield _Finding(f"every run compiles its kernels again: {obstacle}", "PROBLEM")
        else:
            yield _Finding(f"Vulkan's pipelines and searches are not kept: {obstacle}", "note")
    else:
        yield _Finding(f"{_core._cache_folder()}: {describe(_core._cache_usage())}")


def _prover() -> Iterator[_Finding]:
    try:
        verdict = symbolic.prove_equal("2 * (x // 2) + x % 2", "x", timeout=_MOST_SECONDS)
    except _core.ProverError as error:
        yield _Finding(str(error), "note")
    else:
        is_right = verdict.status == "proven"
        yield _Finding("Z3") if is_right else _Finding("Z3 fails a simple proof; update it", "note")


_CHECKS: dict[str, Callable[[], Iterator[_Finding]]] = {
    "quorem": _versions,
    "settings": _settings,
    "compiler": _compiler,
    "vectors": _vectors,
    "threads": _threads,
    "devices": _devices,
    "cache": _cache,
    "prover": _prover,
}


def _findings(check: Callable[[], Iterator[_Finding]]) -> Iterator[_Finding]:
    try:
        yield from check()
    except (
        qm.CompileError,
        qm.DeviceError,
        ValueError,
        OSError,
        subprocess.SubprocessError,
    ) as error:
        yield _Finding(str(error), "PROBLEM")


def main(arguments: Sequence[str]) -> int:
    argparse.ArgumentParser(
        prog="quorem doctor",
        description="Reports on the compiler, vector width, threads, devices and cache, and runs a "
        "kernel on each device. Gives a remedy for each problem, and fails if there is one.",
    ).parse_args(arguments)
    problems: set[str] = set()
    for topic, check in _CHECKS.items():
        for finding in _findings(check):
            text = "see above" if finding.text in problems else finding.text
            margin = f"{finding.verdict:8} {topic:9} "
            print(margin + text.replace("\n", "\n" + " " * len(margin)), flush=True)
            if finding.verdict == "PROBLEM":
                problems.add(finding.text)
    return 1 if problems else 0
