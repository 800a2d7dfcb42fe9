"""The machine's limits, measured with the loops of `probes.c` on every core at once."""

import ctypes
import os
import platform
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from bench import timing
from bench.workloads import Array


@contextmanager
def busy_programs(count: int) -> Iterator[None]:
    """Keeps this many other processes spinning. Each ends by itself if this one is killed."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with ExitStack() as stack:
        for _ in range(count):
            program = stack.enter_context(subprocess.Popen([sys.executable, "-c", spin]))
            stack.callback(program.kill)
        yield


class Machine:
    def __init__(self, folder: Path, architecture: str) -> None:
        self.threads = len(os.sched_getaffinity(0))
        self._peak_flops = 0.0
        library = folder / "probes.so"
        flags = ["-O2", f"-march={architecture}", "-ffp-contract=fast", "-fPIC", "-shared"]
        source = Path(__file__).with_name("probes.c")
        compiler = os.environ.get("QUOREM_CC") or "cc"
        subprocess.run([compiler, *flags, str(source), "-o", str(library)], check=True)
        self._probes = ctypes.CDLL(str(library))
        self._probes.multiply_add.argtypes = [ctypes.c_long]
        self._probes.multiply_add.restype = ctypes.c_long
        address, count = ctypes.c_void_p, ctypes.c_long
        self._probes.stream.argtypes = [address, count, address, count, count]

    def __str__(self) -> str:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
        return f"{next(models, platform.machine())}, {self.threads} threads"

    @staticmethod
    def has_avx512() -> bool:
        return "avx512f" in Path("/proc/cpuinfo").read_text().split()

    def peak_flops(self) -> float:
        """The best of every measurement so far, since noise can only lower one."""
        steps = 1_000_000
        seconds = self._fastest(lambda _: self._probes.multiply_add(steps))
        flops = self._probes.multiply_add(1) * steps * self.threads / seconds
        self._peak_flops = max(self._peak_flops, flops)
        return self._peak_flops

    def streaming_seconds(self, read_bytes: int, written_bytes: int) -> float:
        """Measured at that very size, since what fits a cache moves faster."""
        inputs = self._shares(read_bytes)
        outputs = self._shares(written_bytes)
        repeats = max(2, 200_000_000 // (read_bytes + written_bytes + 4096))

        def stream(thread: int) -> None:
            source, target = inputs[thread], outputs[thread]
            self._probes.stream(
                source.ctypes.data, source.nbytes, target.ctypes.data, target.nbytes, repeats
            )

        return self._fastest(stream) / repeats

    def is_busy(self) -> bool:
        """Whether other programs take a fifth of the cores. Asked while every engine is idle."""

        def ticks() -> Array:
            names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
            lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
            return np.array([words[1:9] for words in lines if words[0] in names], np.int64)

        # Checking a result leaves NumPy's threads spinning in this process.
        timing.wait_until_idle()
        before = ticks()
        time.sleep(0.1)
        spent = ticks() - before
        idle_or_waiting_for_disk = spent[..., 3:5]
        return bool(idle_or_waiting_for_disk.sum() < 0.8 * spent.sum())

    def _shares(self, size: int) -> Array:
        share = size // self.threads // 64 * 64
        memory = np.ones(share * self.threads + 4096, np.uint8)
        start = -memory.ctypes.data % 4096
        return memory[start : start + share * self.threads].reshape(self.threads, share)

    def _fastest(self, probe: Callable[[int], object]) -> float:
        cores = sorted(os.sched_getaffinity(0))
        together = threading.Barrier(self.threads)

        def trials(thread: int) -> list[tuple[float, float]]:
            os.sched_setaffinity(0, [cores[thread]])
            spans = []
            for _ in range(20):
                together.wait()
                start = time.perf_counter()
                probe(thread)
                spans.append((start, time.perf_counter()))
            return spans

        with ThreadPoolExecutor(self.threads) as pool:
            starts, ends = np.transpose(list(pool.map(trials, range(self.threads))))
        return float((ends.max(axis=1) - starts.min(axis=1)).min())
