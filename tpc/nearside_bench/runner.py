"""Times an engine on queries. A wrong answer gets no time."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import answers, report, servers
from .processes import BenchError, progress
from .results import CaseResult, Cost, Series
from .session import Engine, Meters, Reply, Session, session
from .testbed import Testbed
from .tools import WORK
from .workloads import Query


class Stopwatch:
    """Reads the clock and the meters, as differences from the last reading."""

    def __init__(self, meters: Meters) -> None:
        self._meters = {"seconds": time.perf_counter, **meters}
        self._last = self._read()

    def lap(self) -> Cost:
        before, self._last = self._last, self._read()
        return {quantity: self._last[quantity] - before[quantity] for quantity in before}

    def _read(self) -> Cost:
        return {quantity: meter() for quantity, meter in self._meters.items()}


@dataclass
class Runner:
    testbed: Testbed
    nearside_version: str
    engines: Sequence[str]
    timeout: float
    save: Callable[[], None]

    def wants(self, name: str) -> bool:
        return name in self.engines

    def measure(
        self,
        case: CaseResult,
        name: str,
        engine: Callable[[], Engine],
        queries: Sequence[Query],
        passes: int = 1,
        summarise: Callable[[list[Series]], list[Series]] = list,
    ) -> None:
        """Adds to `case` the passes of one new process. Its failure does not end the run."""
        if not self.wants(name):
            return
        try:
            measured = summarise(self.run(case, name, engine(), queries, passes))
        except BenchError as error:
            case.failures.append(f"{name}: {error}")
            progress(f"FAILED {case.name}, {name}: {error}")
            measured = []
        for series in measured:
            total = report.cost_text(series.total) or "no total"
            print(f"{case.name}, {series.engine}: {total}", flush=True)
        case.series += measured
        self.save()

    def run(
        self, case: CaseResult, name: str, engine: Engine, queries: Sequence[Query], passes: int = 1
    ) -> list[Series]:
        """One series a pass. Wrong answers are added to the case's failures."""
        expected = list(self._reference_answers(queries))
        servers.read_into_page_cache(self.testbed.workload)
        log = self.testbed.logs / (re.sub(r"\W+", "-", f"{case.name} {name}") + ".log")
        measured = []
        stopwatch = Stopwatch(engine.meters)
        with session(engine, log, self.timeout) as process:
            version = process.execute("select 1").statistics.get("version", self.nearside_version)
            start = stopwatch.lap()
            for number in range(1, passes + 1):
                series = Series(name if number == 1 else f"{name} pass {number}", version)
                # Answers are compared afterwards: a pause between queries would be free time
                # in which to fill a cache.
                replies = [_timed(process, stopwatch, case, series, query) for query in queries]
                measured.append((series, replies))
            process.finish()
            end = stopwatch.lap()

        measured[0][0].start_and_exit = {
            quantity: start[quantity] + end[quantity] for quantity in start
        }
        for series, replies in measured:
            for query, answer, reply in zip(queries, expected, replies, strict=True):
                if wrong := answers.difference(query.sql, answer, reply.csv):
                    case.failures.append(f"{series.engine}: {query.name} is wrong: {wrong}")
                    del series.queries[query.name], series.statistics[query.name]
            if len(series.queries) == len(queries):
                series.total = _total(series)
        return [series for series, _ in measured]

    def _reference_answers(self, queries: Sequence[Query]) -> Iterator[str]:
        """DuckDB's answers on the local files, kept so that a run of one engine is checked too."""
        paths = {query: self._answer_path(query) for query in queries}
        if missing := [query for query, path in paths.items() if not path.exists()]:
            progress(f"computing {len(missing)} reference answers")
            log = self.testbed.logs / "reference.log"
            with session(self.testbed.local_peer("duckdb"), log, self.timeout) as duckdb:
                for query in missing:
                    partial = paths[query].with_suffix(".partial")
                    partial.write_bytes(duckdb.execute(query.sql).csv.encode())
                    self.testbed.workload.certify(query, partial)
                    partial.replace(paths[query])
        return (path.read_bytes().decode() for path in paths.values())

    def _answer_path(self, query: Query) -> Path:
        folder = WORK / "answers" / self.testbed.workload.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{query.name}-{hashlib.sha256(query.sql.encode()).hexdigest()[:12]}.csv"


def median_of_later_passes(passes: list[Series]) -> list[Series]:
    """For one short query, whose single times are noisy. The first pass is the warm-up."""
    if not all(series.total for series in passes):
        return []
    first, *later = passes
    cost = {
        quantity: median(series.total[quantity] for series in later) for quantity in first.total
    }
    return [Series(first.engine, first.version, dict.fromkeys(first.queries, cost), total=cost)]


def _timed(
    process: Session, stopwatch: Stopwatch, case: CaseResult, series: Series, query: Query
) -> Reply:
    try:
        reply = process.execute(query.sql)
    except BenchError as error:
        raise BenchError(f"{query.name}: {error}") from error
    cost = stopwatch.lap() | {"seconds": reply.seconds}
    series.queries[query.name], series.statistics[query.name] = cost, reply.statistics
    progress(f"  {case.name}, {series.engine}, {query.name}: {report.cost_text(cost)}")
    return reply


def _total(series: Series) -> Cost:
    """The queries' time, and all the traffic, including that of the start and the exit."""
    costs = [*series.queries.values(), series.start_and_exit | {"seconds": 0}]
    return {quantity: sum(cost.get(quantity, 0) for cost in costs) for quantity in costs[0]}
