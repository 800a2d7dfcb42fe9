"""Starts the engines as they are needed, and measures tables of workloads on them."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bench import environment
from bench.engines import OF_MODELS, THROUGH_C, is_ours
from bench.machine import Machine
from bench.measure import Method, Row, is_far_behind, measure
from bench.report.table import FirstCallTable, Layout, Table, model_tables
from bench.results import Section
from bench.worker import EngineError, Worker
from bench.workloads import AnyWorkload


def _fill(section: Section, table: Layout, rows: Iterable[Row]) -> None:
    """Adds the rows to the section, and prints each as it comes."""
    print(table.header(), flush=True)
    for row in rows:
        section.rows.append(row)
        print(table.row(row), flush=True)
    if len(section.rows) > 1 and (summary := table.summary(section.rows)):
        print(summary)
    if busy := [row.workload for row in section.rows if row.machine_was_busy]:
        print(f"Other programs were using the cores, so do not trust: {' '.join(busy)}")
    for row in section.rows:
        for engine, error in row.errors.items():
            print(f"{engine} failed on {row.workload}: {error}")


class Runner:
    def __init__(self, arguments: argparse.Namespace, stack: ExitStack, avx2: bool) -> None:
        self.arguments = arguments
        self.stack = stack
        self._avx2 = avx2
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quorem-bench-")))
        self._started: dict[str, tuple[Worker, str | None]] = {}
        #: Engines and the names of workloads on which they were far behind.
        self._hopeless: set[tuple[str, str]] = set()
        self.machine = Machine(self.folder, "x86-64-v3" if avx2 else "native")

    def describe_machine(self) -> str:
        return f"{self.machine}, peak {self.machine.peak_flops() / 1e9:.0f} GFLOP/s"

    def start(self, engine: str) -> tuple[Worker, str | None]:
        """A new process, with its description if the engine is there. All share the disk caches."""
        return self._start(engine, None if self.arguments.warm else self.folder, self.stack)

    @contextmanager
    def fresh(self, engine: str) -> Iterator[Worker]:
        """A new process with empty disk caches of its own."""
        with ExitStack() as stack:
            caches = stack.enter_context(tempfile.TemporaryDirectory(dir=self.folder))
            yield self._start(engine, Path(caches), stack)[0]

    def _start(
        self, engine: str, caches: Path | None, stack: ExitStack
    ) -> tuple[Worker, str | None]:
        python = (not is_ours(engine) and self.arguments.peers) or Path(sys.executable)
        variables = environment.for_engine(engine, caches, self._avx2)
        if engine == "quorem.torch" and self.arguments.peers:
            packages = self.arguments.peers.parents[1].glob("lib/python*/site-packages")
            variables["PYTHONPATH"] = os.pathsep.join(map(str, packages))
        worker = stack.enter_context(closing(Worker(engine, python, variables)))
        try:
            description = worker.ask("start")
        except EngineError as error:
            sys.exit(f"{engine} cannot run: {error}")
        if not description and (self.arguments.engines or engine == "quorem"):
            sys.exit(f"{engine} is not installed for {python}, or has no device")
        return worker, description

    def _chosen(self, usual: list[str]) -> list[str]:
        """A table's engines: `usual`, unless `--engines` or `--through-c` says otherwise."""
        engines = list(self.arguments.engines or usual)
        if set(usual).isdisjoint(OF_MODELS):
            engines = [each for each in engines if each not in OF_MODELS]
        else:
            named = engines + [each for each in usual if is_ours(each) and "quorem" in engines]
            engines = [each for each in usual if each in named]
        if self.arguments.through_c and "quorem" in engines:
            engines.insert(engines.index("quorem") + 1, THROUGH_C)
        return list(dict.fromkeys(engines))

    def table(
        self,
        title: str,
        workloads: list[AnyWorkload],
        engines: list[str],
        measure: Callable[[AnyWorkload, list[Worker], Method], Row] = measure,
    ) -> Section:
        """Prints each row as it is measured."""
        section = self._begin(title, engines)
        workers = [self._started[engine][0] for engine in section.engines]
        duration = self.arguments.milliseconds / 1e3
        method = Method(self.machine, self.folder, self.arguments.rounds, duration)

        def row(workload: AnyWorkload) -> Row:
            able = [each for each in workers if (each.engine, workload.name) not in self._hopeless]
            return measure(workload, able, method)

        _fill(section, Table(list(section.engines), list(map(str, workloads))), map(row, workloads))
        self._note_hopeless(section, method)
        return section

    def first_call_table(
        self,
        title: str,
        names: list[str],
        engines: list[str],
        measure: Callable[[list[str]], Iterable[Row]],
    ) -> Section:
        """As `table`. `measure` is given the engines that are there, and starts them itself."""
        section = self._begin(title, engines)
        section.is_of_first_calls = True
        present = list(section.engines)
        _fill(section, FirstCallTable(present, names), measure(present))
        return section

    def model_tables(
        self,
        title: str,
        names: list[str],
        engines: list[str],
        measure: Callable[[list[str]], Iterable[Row]],
    ) -> Section:
        """As `first_call_table`, for whole models."""
        section = self._begin(title, engines)
        section.is_of_models = True
        present = list(section.engines)
        steady, *others = model_tables(present, names)
        _fill(section, steady, measure(present) if present else [])
        for table in others:
            print("", table.header(), *map(table.row, section.rows), sep="\n")
        return section

    def _begin(self, title: str, engines: list[str]) -> Section:
        print(f"\n{title}")
        described = {e: text for e in self._chosen(engines) if (text := self._describe(e))}
        return Section(title, engines=described)

    def _note_hopeless(self, section: Section, method: Method) -> None:
        """Later tables leave out a peer where it trailed the other peers this badly."""
        for row in section.rows:
            times = {e: each.seconds for e, each in row.timings.items() if not is_ours(e)}
            for engine, seconds in times.items():
                if is_far_behind(seconds, min(times.values()), method):
                    self._hopeless.add((engine, row.workload.partition(":")[0]))

    def _describe(self, engine: str) -> str | None:
        if engine not in self._started:
            worker, description = self.start(engine)
            absence = "no device" if is_ours(engine) else "not installed; `make peers` installs it"
            print(f"{engine}: {description or absence}")
            if "software rendering" in (description or "") and not self.arguments.engines:
                print("Software rendering takes minutes, so it runs only if --engines names it.")
                description = None
            self._started[engine] = worker, description
        return self._started[engine][1]
