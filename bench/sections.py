"""What each section of the benchmark measures."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

from bench import environment
from bench.engines import THROUGH_C, is_ours
from bench.first_calls import measure as first
from bench.first_calls.expressions import EXPRESSIONS
from bench.first_calls.networks import NETWORKS
from bench.imported import problems as imported
from bench.imported.measure import measure as measure_model
from bench.loops.measure import measure as measure_loop
from bench.loops.problems import PROBLEMS as LOOPS
from bench.machine import Machine, busy_programs
from bench.measure import Method, Row, measure_mean
from bench.results import Section
from bench.runner import Runner
from bench.training.measure import measure as measure_training
from bench.training.problems import PROBLEMS
from bench.worker import Worker
from bench.workloads import KERNELS, LISTED, Workload, parse

_EVERY_ENGINE = ["quorem", "vulkan", "numpy", "torch", "torch.compile", "jax", "tinygrad"]
# torch.compile calls the same libraries as PyTorch eager, and tinygrad is twenty times slower.
_MATMUL_ENGINES = ["quorem", "numpy", "torch", "jax"]
_MATMULS = """
    matmul matmul_at matmul_bt matmul_float64
    matmul_batch:8192,4,4,4 matmul_batch:4096,16,16,16 matmul_batch matmul_batch:499,23,37,19
    matmul:16384,256,8 matmul:16384,64,64 matmul:8,2048,2048 matmul_at:32,65536,32
    matmul_at:927,813,911 matmul_bt:927,813,911 matmul_float64:927,813,911
"""
_TIME_THE_IMPORT = """
import sys, time, numpy
sys.pycache_prefix, sys.dont_write_bytecode = sys.argv[1], False
start = time.perf_counter()
import quorem
print(time.perf_counter() - start)
"""


def _workloads(names: str) -> list[Workload]:
    return list(map(parse, names.split()))


def _output_of(*command: object, variables: dict[str, str] | None = None) -> str:
    return subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, check=True, env=variables
    ).stdout.decode()


def listed(runner: Runner) -> Section:
    return runner.table("Listed sizes", runner.arguments.workloads or LISTED, _EVERY_ENGINE)


def awkward(runner: Runner) -> Section:
    seed = runner.arguments.seed
    drawn = [each.awkward(seed) for each in runner.arguments.workloads or LISTED]
    return runner.table(f"Awkward sizes, seed {seed}", drawn, _EVERY_ENGINE)


def matmul(runner: Runner) -> Section:
    return runner.table("Matrix products", _workloads(_MATMULS), _MATMUL_ENGINES)


def kernels(runner: Runner) -> Section:
    chosen = runner.arguments.workloads
    drawn = chosen or [*KERNELS, *(each.awkward(runner.arguments.seed) for each in KERNELS)]
    return runner.table("Single kernels", drawn, _MATMUL_ENGINES)


def attention(runner: Runner) -> Section:
    lengths = _workloads("attention:1,2,1024,64 attention:1,2,10240,64")
    section = runner.table("Causal attention", lengths, ["quorem", "torch"])
    timings = [row.timings["quorem"] for row in section.rows if "quorem" in row.timings]
    if len(timings) == len(lengths):
        short, long = (timing.counts["allocated_bytes"] for timing in timings)
        section.figures["memory growth"] = long / short
    return section


def attention_gradient(runner: Runner) -> Section:
    sizes = "1,8,1024,64", "1,8,4096,64", "8,12,256,64", "3,5,989,61"
    workloads = [parse(f"attention_grad:{each}") for each in sizes]
    return runner.table("The gradient of causal attention", workloads, ["quorem", "torch"])


def _ratios(runner: Runner, title: str, *command: str) -> Section:
    """What a module prints as JSON, given the number of rounds and the time of each."""
    print(f"\n{title}")
    method = runner.arguments.rounds, runner.arguments.milliseconds / 1e3
    variables = environment.for_engine("numpy", runner.folder, runner.arguments.avx2)
    printed = _output_of(sys.executable, "-m", *command, *method, variables=variables)
    return Section(title, figures=json.loads(printed))


def spellings(runner: Runner) -> Section:
    return _ratios(runner, "Spellings", "bench.spellings")


def fft(runner: Runner) -> Section:
    return _ratios(runner, "The time of scipy.fft over Quorem's", "bench.numerics", "fft")


def solvers(runner: Runner) -> Section:
    return _ratios(runner, "The time of numpy.linalg over Quorem's", "bench.numerics", "solvers")


def threads(runner: Runner) -> Section:
    compute_bound = _workloads("matmul matmul_float64 conv3x3 attention layers")
    return runner.table("Threads", compute_bound, ["quorem.1_thread", "quorem.2_threads"])


def busy(runner: Runner) -> Section:
    """As `threads`, beside a spinning program for each core."""

    def measure(workload: Workload, workers: list[Worker], method: Method) -> Row:
        with busy_programs(method.machine.threads):
            return measure_mean(workload, workers, method)

    chosen = runner.arguments.workloads or _workloads("layers layers:256,512,20 softmax matmul")
    engines = ["quorem.1_thread", "quorem.2_threads"]
    return runner.table("Threads on busy cores", chosen, engines, measure)


def calls(runner: Runner) -> Section:
    """The fixed costs: of a call, of the import, and of a new process whose disk cache is warm."""
    engines = ["quorem", "quorem.unjitted", "numpy", "torch"]
    section = runner.table("Calls", _workloads("tiny"), engines)
    # The first import leaves bytecode there, as installing a package does.
    with tempfile.TemporaryDirectory() as folder:
        command = sys.executable, "-c", _TIME_THE_IMPORT, folder
        section.figures["import"] = statistics.median(float(_output_of(*command)) for _ in range(7))

    for _ in ("fills the cache", "finds it warm"):
        worker, _ = runner.start("quorem")
        chosen = runner.arguments.workloads or LISTED
        seconds = [worker.ask("prepare", str(workload))[0] for workload in chosen]
    section.figures["warm first call"] = statistics.median(seconds)
    section.figures["warm compiler runs"] = worker.ask("count")["compiler_runs"]

    if runner.arguments.replay:
        rounds = f"--benchmark_repetitions={runner.arguments.rounds}"
        report = json.loads(_output_of(runner.arguments.replay, rounds, "--benchmark_format=json"))
        runs = (run for run in report["benchmarks"] if run["run_type"] == "iteration")
        section.figures["replay"] = min(run["real_time"] for run in runs) * 1e-9
    return section


def avx2(runner: Runner) -> Section:
    title = "Listed sizes, held to AVX2"
    if not Machine.has_avx512():
        return Section(title)
    held = Runner(runner.arguments, runner.stack, avx2=True)
    return held.table(title, LISTED, ["quorem", "numpy", "torch", "torch.compile", "jax"])


def training(runner: Runner) -> Section:
    problems = list(PROBLEMS.values())
    problems += [each.awkward(runner.arguments.seed) for each in problems]
    # torch.compile would add minutes of compiling, so it runs only if --engines names it.
    engines = ["quorem", "torch", "jax"]
    return runner.table("Training steps", problems, engines, measure_training)


def loops(runner: Runner) -> Section:
    section = runner.table("Loops", list(LOOPS.values()), ["quorem", "jax"], measure_loop)
    timed = [row.timings for row in section.rows if row.timings.keys() >= {"quorem", "jax"}]
    if timed:
        leads = (each["jax"].first_call / each["quorem"].first_call for each in timed)
        section.figures["least first call lead"] = min(leads)
    if "quorem" in section.engines:
        worker, _ = runner.start("quorem")
        for name, figure in (("ssm", "scan bytes"), ("ssm_grad", "scan gradient bytes")):
            steps, *others = LOOPS[name].sizes.values()
            peaks = []
            for length in (steps, 10 * steps):
                worker.ask("prepare_loop", f"{name}:{','.join(map(str, [length, *others]))}")
                peaks.append(worker.ask("count")["allocated_bytes"])
            section.figures[figure] = (peaks[1] - peaks[0]) / (9 * steps)
    return section


def first_calls(runner: Runner) -> Section:
    texts = list(EXPRESSIONS)

    def rows(engines: list[str]) -> Iterator[Row]:
        yield from (first.expression(runner, text, engines) for text in texts)
        yield first.expressions_in_turn(runner, texts, engines)

    engines = ["quorem", THROUGH_C, "numpy", "torch", "jax"]
    return runner.first_call_table("First calls of one-off expressions", texts, engines, rows)


def first_results(runner: Runner) -> Section:
    def rows(engines: list[str]) -> Iterator[Row]:
        ours = list(filter(is_ours, engines))
        yield from (first.network(runner, each, ours) for each in NETWORKS.values())
        yield from (first.training_step(runner, each, engines) for each in PROBLEMS.values())

    title = "First results of networks, and first training steps"
    names = list(map(str, [*NETWORKS.values(), *PROBLEMS.values()]))
    return runner.first_call_table(title, names, ["quorem", THROUGH_C, "jax"], rows)


def models(runner: Runner) -> Section:
    wanted = runner.arguments.models or list(imported.PROBLEMS)
    names = [n for n in imported.PROBLEMS if n in wanted or n.partition(":")[0] in wanted]
    engines = [*imported.THROUGH_ONNX, *imported.THROUGH_TORCH]
    engines.sort(key=lambda each: not is_ours(each))

    def rows(present: list[str]) -> Iterator[Row]:
        if runner.arguments.models or "torch" in present:  # Making the models needs PyTorch.
            yield from (measure_model(runner, imported.PROBLEMS[n], present) for n in names)

    return runner.model_tables("Whole models", names, engines, rows)


SECTIONS: dict[str, Callable[[Runner], Section]] = {
    each.__name__: each
    for each in (
        listed,
        awkward,
        matmul,
        kernels,
        attention,
        attention_gradient,
        spellings,
        fft,
        solvers,
        threads,
        busy,
        calls,
        first_calls,
        first_results,
        training,
        loops,
        models,
        avx2,
    )
}
