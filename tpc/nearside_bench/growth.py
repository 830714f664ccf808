"""How time, memory and requests grow with rows, files and columns."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import pyarrow
import pyarrow.fs
import pyarrow.parquet

from . import servers, tools
from .heap import heap_mb, heap_samples
from .processes import BenchError, progress
from .results import CaseResult
from .runner import Runner, median_of_later_passes
from .session import Engine, Reply, session
from .workloads import SUITES, Query

FILE_COUNTS = (1_000, 10_000)
ROWS_IN_A_FILE = 1_000
FILES_IN_A_DAY = 100
WIDE_COLUMNS = 2_000
WIDE_ROWS = 50_000
WIDE_GROUPS = 5
REPEATS = 5


@dataclass
class Growth:
    runner: Runner
    scratch: Path

    def rows(self, case: CaseResult) -> None:
        testbed, peaks = self.runner.testbed, {}
        suite, scale = testbed.workload.name.split("-sf")
        tenth = SUITES[suite](tools.binaries(build=False) / "nearside-tpc", float(scale) / 10)
        for name, workload in (("whole", testbed.workload), ("tenth", tenth)):
            with ExitStack() as cleanup:
                runner = replace(self.runner, testbed=testbed.on(workload, cleanup))
                engine = replace(runner.testbed.local_nearside(), watches_heap=True)
                case.series += runner.run(case, name, engine, workload.queries)
            peaks[name] = max(case.series[-1].heap_mb.values())
            case.figures[f"MB of heap at most, {name}"] = peaks[name]
        case.add_ratio("seconds", "whole", "tenth")
        case.figures["heap, whole / tenth"] = peaks["whole"] / peaks["tenth"]

    def files(self, case: CaseResult) -> None:
        """Each query runs in a new process, which has read no footer."""
        lake, costs = self.scratch / "lake", []
        for count in FILE_COUNTS:
            _write_partitions(lake / f"t{count}", count)
            local = Engine(
                [self.runner.testbed.nearside, "--format=csv", "--no-cache", "--data", lake]
            )
            runs = [self._sum(local, f"t{count}", count) for _ in range(REPEATS)]
            costs.append((median(reply.seconds for reply, _ in runs), median(mb for _, mb in runs)))
            case.figures[f"seconds, {count} files"], case.figures[f"MB of heap, {count} files"] = (
                costs[-1]
            )
        (few_seconds, few_mb), (many_seconds, many_mb) = costs
        case.figures["seconds, ten times the files"] = many_seconds / few_seconds
        case.figures["heap, ten times the files"] = many_mb / few_mb

        most = FILE_COUNTS[-1]
        table, prefix = f"t{most}", f"{servers.BUCKET}/partitioned"
        remote = self.runner.testbed.nearside_on_bucket(f"s3://{prefix}")
        stored = pyarrow.fs.FileSelector(f"{prefix}/{table}", allow_not_found=True, recursive=True)
        if sum(entry.is_file for entry in servers.s3().get_file_info(stored)) != most:
            progress(f"uploading {most} files")
            pyarrow.fs.copy_files(
                str(lake / table), f"{prefix}/{table}", destination_filesystem=servers.s3()
            )
        for condition, needed in (
            ("day = 42 AND part = 7", 1),
            ("day = 42 AND part < 10", 10),
            ("day = 42", FILES_IN_A_DAY),
            ("day BETWEEN 40 AND 49", 10 * FILES_IN_A_DAY),
            ("day >= 0", most),
        ):
            reply, _ = self._sum(remote, f"{table} WHERE {condition}", needed)
            case.figures[f"requests to MinIO for {needed} of {most} files"] = reply.statistics[
                "storage_requests"
            ]
            case.figures[f"seconds in MinIO for {needed} of {most} files"] = reply.seconds
        shutil.rmtree(lake)

    def columns(self, case: CaseResult) -> None:
        folder = self.scratch / "wide"
        folder.mkdir()
        names = [f"c{number}" for number in range(WIDE_COLUMNS)]
        values = pyarrow.array(range(WIDE_ROWS + WIDE_COLUMNS), pyarrow.int64())
        table = pyarrow.table(
            [values.slice(start, WIDE_ROWS) for start in range(WIDE_COLUMNS)], names
        )
        pyarrow.parquet.write_table(
            table, folder / "wide.parquet", row_group_size=WIDE_ROWS // WIDE_GROUPS
        )
        queries = [
            Query("three-columns", "SELECT sum(c7), sum(c1999) FROM wide WHERE c1000 % 3 = 0"),
            Query("one-row", "SELECT * FROM wide WHERE c5 = 31415"),
            Query(
                "every-column", f"SELECT {', '.join(f'sum({name})' for name in names)} FROM wide"
            ),
        ]
        with ExitStack() as cleanup:
            testbed = self.runner.testbed.on(
                replace(self.runner.testbed.workload, folder=folder), cleanup
            )
            runner = replace(self.runner, testbed=testbed)
            engines = {
                "nearside": testbed.local_nearside(),
                "datafusion": testbed.local_peer("datafusion"),
            }
            for query in queries:
                for name, engine in engines.items():
                    passes = runner.run(case, f"{name}-{query.name}", engine, [query], REPEATS + 1)
                    case.series += median_of_later_passes(passes)
                case.add_ratio("seconds", f"nearside-{query.name}", f"datafusion-{query.name}")
        shutil.rmtree(folder)

    def _sum(self, engine: Engine, source: str, files: int) -> tuple[Reply, float]:
        """With the peak of the heap."""
        with session(
            engine, self.runner.testbed.logs / "files.log", self.runner.timeout
        ) as process:
            process.execute("SELECT 1")
            with heap_samples(process.process.pid) as heap:
                reply = process.execute(f"SELECT sum(amount) AS total FROM {source}")
            heap.append(heap_mb(process.process.pid))
        if reply.csv.split() != ["total", str(files * sum(range(ROWS_IN_A_FILE)))]:
            raise BenchError(f"the sum of {source} is wrong: {reply.csv}")
        return reply, max(heap)


def _write_partitions(folder: Path, count: int) -> None:
    rows = range(ROWS_IN_A_FILE)
    file = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table({"amount": rows, "note": list(map(str, rows))}), file)
    content = file.getvalue().to_pybytes()
    for number in range(count):
        day, part = divmod(number, FILES_IN_A_DAY)
        (partition := folder / f"day={day}" / f"part={part}").mkdir(parents=True)
        (partition / "0.parquet").write_bytes(content)
