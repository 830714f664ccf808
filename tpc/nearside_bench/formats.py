"""The largest table in each format."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from os import sched_getaffinity
from pathlib import Path
from statistics import median

import pyarrow
import pyarrow.compute
import pyarrow.orc
import pyarrow.parquet

from . import tools
from .processes import environment, progress, run
from .results import CaseResult
from .runner import Runner, median_of_later_passes
from .testbed import Testbed
from .workloads import Query, size_of

LOCAL_PASSES = 6
# For the link, and for the slowest formats anywhere.
FEW_PASSES = 2
ENDINGS = ("flat", "arrow", "parquet", "orc", "avro", "json")


@dataclass
class Formats:
    runner: Runner
    scratch: Path

    @property
    def table(self) -> Path:
        return self.runner.testbed.workload.largest

    def formats(self, case: CaseResult) -> None:
        rows = pyarrow.parquet.read_metadata(self.table).num_rows
        for ending in ENDINGS:
            folder = self._convert(ending)
            size = case.figures[f"bytes, {ending}"] = size_of(folder)
            with ExitStack() as servers:
                testbed = self._testbed_on(folder, servers)
                unpushed = partial(testbed.nearside_on_node, "--no-cache", "--pushdown", "never")
                for name, engine, passes in (
                    (
                        ending,
                        testbed.local_nearside,
                        FEW_PASSES if ending == "json" else LOCAL_PASSES,
                    ),
                    (f"{ending}-link", unpushed, FEW_PASSES),
                ):
                    measured = self.runner.run(case, name, engine(), [self._sum()], passes)
                    for series in median_of_later_passes(measured):
                        case.series.append(series)
                        if seconds := series.total.get("seconds"):
                            case.figures[f"ns a row, {name}"] = seconds * 1e9 / rows
                            case.figures[f"Gbit/s, {name}"] = size * 8e-9 / seconds
            if ending == "flat":
                bare = case.figures["Gbit/s, a bare loop"] = size * 8e-9 / _bare_seconds(folder)
                case.figures["flat / a bare loop"] = case.figures.get("Gbit/s, flat", 0) / bare
            shutil.rmtree(folder)
        case.add_ratio("seconds", "parquet", "flat")

    def _sum(self) -> Query:
        """Reads every value of every column, and computes as little as it can."""

        def total(field: pyarrow.Field) -> str:
            is_number = pyarrow.types.is_integer(field.type) or pyarrow.types.is_decimal(field.type)
            return f"sum({field.name})" if is_number else f"max({field.name})"

        totals = ", ".join(map(total, pyarrow.parquet.read_schema(self.table)))
        return Query("sum", f"SELECT {totals} FROM {self.table.stem}")

    def _convert(self, ending: str) -> Path:
        file = self.scratch / ending / f"{self.table.stem}.{ending}"
        file.parent.mkdir()
        progress(f"writing {file}")
        if ending == "parquet":
            shutil.copy(self.table, file)
        elif ending == "avro":
            run([tools.binaries(build=False) / "nearside-tpc", "avro", self.table, file])
        elif ending == "orc":
            pyarrow.orc.write_table(
                pyarrow.parquet.read_table(self.table), file, compression="snappy"
            )
        else:
            self._copy(self.table, file)
        return file.parent

    def _copy(self, source: Path, target: Path) -> None:
        sql = f"COPY (SELECT * FROM {_literal(source)}) TO {_literal(target)}"
        run([self.runner.testbed.nearside, "--no-cache", "-c", sql], env=environment({}))

    def _testbed_on(self, folder: Path, cleanup: ExitStack) -> Testbed:
        testbed = self.runner.testbed
        return testbed.on(replace(testbed.workload, folder=folder), cleanup)


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _bare_seconds(folder: Path) -> float:
    """Adds up the mapped files as 64-bit words, on every core."""
    buffers = [pyarrow.memory_map(str(file)).read_buffer() for file in folder.rglob("*.arrow")]
    words = [
        pyarrow.Array.from_buffers(pyarrow.uint64(), buffer.size // 8, [None, buffer])
        for buffer in buffers
    ]
    with ThreadPoolExecutor(len(sched_getaffinity(0))) as threads:

        def once() -> float:
            start = time.perf_counter()
            list(threads.map(lambda array: pyarrow.compute.call_function("sum", [array]), words))
            return time.perf_counter() - start

        return median([once() for _ in range(LOCAL_PASSES)][1:])
