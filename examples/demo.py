"""Follows one computation from a chain of views to a running kernel, beside NumPy.

Usage: demo.py [where to write the page that shows each step]
"""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import quorem as qm

SHAPE = (8, 56, 56, 96)


def rearranged(images: Any) -> Any:
    """The views around a Swin transformer's attention, written so that NumPy runs them too."""
    windows = images.reshape(8, 8, 7, 8, 7, 96).transpose((0, 1, 3, 2, 4, 5))
    heads = windows.reshape(512, 49, 3, 32).transpose((0, 2, 1, 3)).reshape(1536, 49, 32)
    windows = heads.reshape(512, 3, 49, 32).transpose((0, 2, 1, 3)).reshape(8, 8, 8, 7, 7, 96)
    return windows.transpose((0, 1, 3, 2, 4, 5)).reshape(8, 3136, 96)


def normalized(images: Any) -> Any:
    return (rearranged(images) - 0.45) * 4.4


def milliseconds(call: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(call, number=1, repeat=50))


def section(title: str, text: str) -> None:
    print(f"\n{title}\n{'-' * len(title)}\n{text}")


def compare(result: qm.Tensor, array: Any) -> tuple[bool, str]:
    difference = float(np.abs(result.numpy() - normalized(array)).max())
    matches = difference <= 1e-6
    verdict = "Matches" if matches else "DIFFERS FROM"
    return matches, f"{verdict} NumPy: the largest difference is {difference:g}"


def run_on_vulkan(array: Any) -> bool:
    """False if the result is wrong."""
    if not any(device == "vulkan" for device in qm.devices()):
        section("On Vulkan", "There is no Vulkan device here.")
        return True
    images = qm.asarray(array, device="vulkan")
    (kernel,) = qm.plan(normalized(images)).kernels
    matches, verdict = compare(normalized(images), array)
    section(
        "On Vulkan",
        f"{images.device} is {images.device.description}\n"
        f"The same kernel is {len(kernel.words)} words of SPIR-V\n{verdict}",
    )
    return matches


def main() -> int:
    array = np.random.default_rng(0).random(SHAPE, np.float32)
    images = qm.asarray(array)

    view = rearranged(images)
    print(f"Images {SHAPE} are cut into windows and heads, then merged into {view.shape}.")
    index_map = qm.index_map(view)
    section("The pixel that cell (i0, i1, i2) reads", str(index_map.source_coordinates))
    section("Its address", str(index_map.unsimplified_index))
    section("The same address, simplified", str(index_map.index))

    (kernel,) = qm.plan(normalized(images)).kernels
    section("The one kernel that does all that and normalises them", kernel.source.rstrip())

    jitted = qm.jit(normalized)
    with qm.viz.trace() as trace:
        # The same cut into windows, on an image small enough for the page to show whole.
        small = qm.asarray(np.arange(48).reshape(6, 8))
        small.reshape(2, 3, 2, 4).transpose((0, 2, 1, 3)).reshape(4, 12).realize()
        for _ in range(3):
            result = jitted(images)
    matches, verdict = compare(result, array)
    ours = milliseconds(lambda: jitted(images))
    theirs = milliseconds(lambda: normalized(array))
    section(
        "Beside NumPy",
        f"{verdict}\n"
        f"NumPy   {theirs:6.2f} ms\n"
        f"Quorem  {ours:6.2f} ms, {theirs / ours:.1f} times as fast",
    )

    matches &= run_on_vulkan(array)

    page = Path(sys.argv[1] if len(sys.argv) > 1 else "trace.html").absolute()
    trace.save(page)
    section("Every step, and which cell reads which", f"Open {page}")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
