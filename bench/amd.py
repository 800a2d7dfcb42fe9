"""Compiles each workload's kernels with AMD's compiler, ACO, and counts what it makes.

It needs no GPU, since RADV's null device builds pipelines. Nothing runs, so nothing is timed.
"""

import argparse
import array
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

import quorem as qm
from bench import workloads
from bench.engines import with_quorem

_DRIVERS = Path("/usr/share/vulkan/icd.d")
_COLUMNS = ["workload", "kernel", "instructions", "loads", "registers", "shared bytes", "spills"]
_LEGEND = """
instructions  in the code, however often each runs
loads         from device memory into vector registers, as count x bytes
registers     vector registers of each invocation, of 256
spills        registers that the compiler moved to memory or to other registers"""
_LOAD_BYTES = {"byte": 1, "short": 2, "dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16}
_LOAD = re.compile(r"\b(?:global|buffer|flat)_load_[us]?(byte|short|dword(?:x\d)?|\w+)")
#: The elements and bytes of a block.
_FORMATS = {"Q4_0": (32, 18), "Q8_0": (32, 34), "Q4_K": (256, 144), "Q6_K": (256, 210)}
_SIDE = 4096


@dataclass(frozen=True)
class Compiled:
    statistics: dict[str, int]
    assembly: str

    def loads(self) -> Counter[int]:
        """By their bytes."""
        widths: Counter[int] = Counter()
        for name in _LOAD.findall(self.assembly):
            # From GFX11 on, a load is named by its bits.
            widths[_LOAD_BYTES.get(name) or int(re.findall(r"\d+", name)[-1]) // 8] += 1
        return widths

    def spills(self) -> int:
        return self.statistics["Spilled VGPRs"] + self.statistics["Spilled SGPRs"]

    def cells(self) -> list[str]:
        loads = ", ".join(f"{n}x{size}" for size, n in sorted(self.loads().items(), reverse=True))
        instructions, registers, shared = (
            str(self.statistics[name]) for name in ("Instructions", "VGPRs", "LDS size")
        )
        return [instructions, loads, registers, shared, str(self.spills())]


def _compile(compiler: Path, kernel: qm.Kernel) -> Compiled:
    needs_subgroups = "GroupNonUniform" in kernel.source
    output = subprocess.run(
        [str(compiler), *["full"] * needs_subgroups],
        input=array.array("I", kernel.words).tobytes(),
        capture_output=True,
        check=True,
    ).stdout.decode()
    statistics = re.findall(r"^([\w -]+)=(\d+)$", output, re.MULTILINE)
    return Compiled({name: int(value) for name, value in statistics}, output)


def _listed(workload: workloads.Workload) -> qm.Tensor:
    function: Callable[..., qm.Tensor] = getattr(with_quorem, workload.name)
    shapes = workload.shapes(*workload.sizes.values())
    inputs = [qm.asarray(np.zeros(shape, workload.dtype), device="cpu") for shape in shapes]
    return function(*inputs, **workload.options())


def _quantised(name: str, tokens: int) -> qm.Tensor:
    def blocks(rows: int, format: str) -> qm.Tensor:
        elements, size = _FORMATS[format]
        stored = np.zeros((rows, _SIDE // elements * size), np.uint8)
        return qm.from_blocks(qm.asarray(stored, device="cpu"), format)

    return blocks(tokens, "Q8_0") @ blocks(_SIDE, name).T


def _programs() -> Iterator[tuple[str, Callable[[], qm.Tensor]]]:
    for workload in workloads.LISTED:
        if workload.name != "tiny":
            yield workload.name, partial(_listed, workload)
    for name in "attention_grad", "matmul_bfloat16":
        yield name, partial(_listed, workloads.WORKLOADS[name])
    large = workloads.parse(f"matmul:{_SIDE},{_SIDE},{_SIDE}")
    yield "matmul_4096", partial(_listed, large)
    yield "matmul_4096_float16", partial(_listed, replace(large, dtype=np.float16))
    for name in "matmul", "attention":
        halves = replace(workloads.WORKLOADS[name], dtype=np.float16)
        yield f"{name}_float16", partial(_listed, halves)
    for name in "attention", "attention_grad":
        yield f"{name}_128", partial(_listed, workloads.parse(f"{name}:2,16,1024,128"))
    for name in _FORMATS:
        yield f"matvec_{name}", partial(_quantised, name, 1)
    yield "matmul_Q4_K", partial(_quantised, "Q4_K", 128)


def main() -> int:
    programs = dict(_programs())
    parser = argparse.ArgumentParser(prog="python -m bench.amd", description=__doc__)
    parser.add_argument("--family", default="navi21", help="RADV's name, as polaris10 or gfx1100")
    parser.add_argument("--workloads", nargs="+", choices=programs, metavar="NAME")
    parser.add_argument("--assembly", action="store_true", help="print each kernel's too")
    arguments = parser.parse_args()

    drivers = os.pathsep.join(map(str, _DRIVERS.glob("radeon_icd*.json")))
    if not drivers:
        sys.exit("RADV is not installed: sudo apt-get install mesa-vulkan-drivers")
    os.environ.update(
        VK_DRIVER_FILES=drivers,
        VK_ICD_FILENAMES=drivers,
        RADV_FORCE_FAMILY=arguments.family,
        MESA_SHADER_CACHE_DISABLE="true",
        QUOREM_VULKAN="",
    )
    print(qm.Device("vulkan").description)
    spilled = 0
    with tempfile.TemporaryDirectory(prefix="quorem-bench-") as folder:
        compiler = Path(folder, "amd_compiler")
        source = Path(__file__).with_name("amd_compiler.c")
        subprocess.run(["cc", source, "-lvulkan", "-o", compiler], check=True)
        print("| " + " | ".join(_COLUMNS) + " |", "|---" * len(_COLUMNS) + "|", sep="\n")
        for name in arguments.workloads or programs:
            for kernel in qm.plan(programs[name](), device="vulkan").kernels:
                compiled = _compile(compiler, kernel)
                spilled += compiled.spills()
                print("| " + " | ".join([name, kernel.name, *compiled.cells()]) + " |", flush=True)
                if arguments.assembly:
                    print(compiled.assembly)
    print(_LEGEND)
    return int(spilled > 0)


if __name__ == "__main__":
    sys.exit(main())
