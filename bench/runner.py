"""Starts the engines as they are needed, and measures tables of workloads on them."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from bench import environment
from bench.engines import THROUGH_C, is_ours
from bench.machine import Machine
from bench.measure import Method, Row, is_far_behind, measure
from bench.report.table import Table
from bench.results import Section
from bench.worker import EngineError, Worker
from bench.workloads import AnyWorkload


class Runner:
    def __init__(self, arguments: argparse.Namespace, stack: ExitStack, avx2: bool) -> None:
        self.arguments = arguments
        self.stack = stack
        self._avx2 = avx2
        self._folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="quorem-bench-"))
        )
        self._started: dict[str, tuple[Worker, str | None]] = {}
        #: Engines and the names of workloads on which they were far behind.
        self._hopeless: set[tuple[str, str]] = set()
        self._machine = Machine(self._folder, "x86-64-v3" if avx2 else "native")

    def describe_machine(self) -> str:
        return f"{self._machine}, peak {self._machine.peak_flops() / 1e9:.0f} GFLOP/s"

    def start(self, engine: str) -> tuple[Worker, str | None]:
        """A new process, with its description if the engine is there. All share the disk caches."""
        python = (not is_ours(engine) and self.arguments.peers) or Path(sys.executable)
        caches = None if self.arguments.warm else self._folder
        variables = environment.for_engine(engine, caches, self._avx2)
        worker = self.stack.enter_context(closing(Worker(engine, python, variables)))
        try:
            description = worker.ask("start")
        except EngineError as error:
            sys.exit(f"{engine} cannot run: {error}")
        if not description and (self.arguments.engines or engine == "quorem"):
            sys.exit(f"{engine} is not installed for {python}, or has no device")
        return worker, description

    def chosen(self, usual: list[str]) -> list[str]:
        """A table's engines: `usual`, unless `--engines` or `--through-c` says otherwise."""
        engines = list(self.arguments.engines or usual)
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
        print(f"\n{title}")
        wanted = self.chosen(engines)
        section = Section(title, engines={e: text for e in wanted if (text := self._describe(e))})
        workers = [self._started[engine][0] for engine in section.engines]
        duration = self.arguments.milliseconds / 1e3
        method = Method(self._machine, self._folder, self.arguments.rounds, duration)
        table = Table(list(section.engines), list(map(str, workloads)))
        print(table.header(), flush=True)
        rows = section.rows
        for workload in workloads:
            able = [each for each in workers if (each.engine, workload.name) not in self._hopeless]
            rows.append(measure(workload, able, method))
            print(table.row(rows[-1]), flush=True)
        self._note_hopeless(section, method)
        if len(rows) > 1:
            print(table.summary(rows))
        if busy := [row.workload for row in rows if row.machine_was_busy]:
            print(f"Other programs were using the cores, so do not trust: {' '.join(busy)}")
        for row in rows:
            for engine, error in row.errors.items():
                print(f"{engine} failed on {row.workload}: {error}")
        return section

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
