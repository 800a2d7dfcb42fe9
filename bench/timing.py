import statistics
import time
from collections.abc import Callable
from timeit import Timer

#: Quick calls are timed in batches of this many seconds, so that the clock's own cost is lost.
_BATCH = 2e-4


def median_seconds(call: Callable[[], object], duration: float) -> float:
    """The median time of a call, over about `duration` after a warm-up."""
    timer = Timer(call)

    def sample(calls: int, seconds: float, at_least: int) -> float:
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < at_least or time.perf_counter() < end:
            times.append(timer.timeit(calls) / calls)
        return statistics.median(times)

    estimate = sample(1, duration / 4, at_least=1)
    return sample(max(1, int(_BATCH / estimate)), duration, at_least=3)


def mean_seconds(call: Callable[[], object], duration: float) -> float:
    """The mean time of a call over about `duration`. Unlike a median, it counts rare stalls."""
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < duration or calls == 0:
        call()
        calls += 1
    return elapsed / calls


def wait_until_idle() -> None:
    """Returns when this process's threads have stopped spinning, or after a second."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return
