"""Times an engine on queries. A wrong answer gets no time."""

import hashlib
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

from . import answers, report, servers
from .heap import heap_samples
from .own_workload import Oracle
from .processes import BenchError, progress
from .results import CaseResult, Cost, Series
from .session import Engine, Meters, Reply, Session, StatementError, session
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
class Step:
    """One query in one pass."""

    series: Series
    query: Query
    csv: str | None = None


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
        expected = list(self.reference_answers(queries))
        servers.read_into_page_cache(engine.reads or self.testbed.workload.folder)
        log = self.testbed.logs / (re.sub(r"\W+", "-", f"{case.name} {name}") + ".log")
        measured = [
            Series(name if number == 1 else f"{name} pass {number}", self.nearside_version)
            for number in range(1, passes + 1)
        ]
        steps = [Step(series, query) for series in measured for query in queries]
        waiting = deque(steps)
        processes = 0
        while waiting:
            processes += 1
            own_log = log if processes == 1 else log.with_stem(f"{log.stem}-{processes}")
            self._run_process(case, engine, own_log, measured, waiting)

        # Answers are compared afterwards: a pause between queries would be free time in which to
        # fill a cache.
        for step, answer in zip(steps, expected * passes, strict=True):
            series, query = step.series, step.query
            if step.csv is not None and (wrong := self.difference(query, answer, step.csv)):
                case.failures.append(f"{series.engine}: {query.name} is wrong: {wrong}")
                del series.queries[query.name], series.statistics[query.name]
        for series in measured:
            if len(series.queries) == len(queries):
                series.total = _total(series)
        return measured

    def difference(self, query: Query, expected: str, actual: str) -> str | None:
        if self.testbed.workload.own_tables:
            return self._oracle.difference(query.text(is_for_duckdb=True), expected, actual)
        return answers.difference(query.sql, expected, actual)

    @cached_property
    def _oracle(self) -> Oracle:
        return Oracle(self.testbed.workload)

    def _run_process(
        self,
        case: CaseResult,
        engine: Engine,
        log: Path,
        measured: list[Series],
        waiting: deque[Step],
    ) -> None:
        """Takes steps until none is left, or one leaves the process unusable."""
        stopwatch = Stopwatch(engine.meters)
        with session(engine, log, self.timeout) as process:
            version = process.execute("select 1").statistics.get("version", self.nearside_version)
            for series in measured:
                series.version = version
            for statement in engine.setup:
                process.execute(statement)
            start = stopwatch.lap()
            while waiting:
                step = waiting.popleft()
                if any(step.query.name in series.unfinished for series in measured):
                    continue
                try:
                    step.csv = _timed(process, stopwatch, case, step.series, step.query).csv
                except BenchError as error:
                    _give_up(case, engine, step, error)
                    stopwatch.lap()
                    if not (engine.is_peer and isinstance(error, StatementError)):
                        return
            process.finish()
            end = stopwatch.lap()
        measured[0].start_and_exit = {
            quantity: start[quantity] + end[quantity] for quantity in start
        }

    def reference_answers(self, queries: Sequence[Query]) -> Iterator[str]:
        """DuckDB's answers on the local files, kept so that a run of one engine is checked too."""
        originals = [query.variant_of or query for query in queries]
        paths = {query: self._answer_path(query) for query in originals}
        if missing := [query for query, path in paths.items() if not path.exists()]:
            progress(f"computing {len(missing)} reference answers")
            log = self.testbed.logs / "reference.log"
            with session(self.testbed.local_peer("duckdb"), log, self.timeout) as duckdb:
                for statement in duckdb.engine.setup:
                    duckdb.execute(statement)
                for query in missing:
                    partial = paths[query].with_suffix(".partial")
                    try:
                        partial.write_bytes(
                            duckdb.execute(query.text(is_for_duckdb=True)).csv.encode()
                        )
                    except BenchError as error:
                        raise BenchError(f"no reference for {query.name}: {error}") from error
                    if certify := self.testbed.workload.certify:
                        certify(query, partial)
                    partial.replace(paths[query])
        return (paths[query].read_bytes().decode() for query in originals)

    def _answer_path(self, query: Query) -> Path:
        folder = WORK / "answers" / self.testbed.workload.name
        folder.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256(query.text(is_for_duckdb=True).encode()).hexdigest()
        return folder / f"{query.name}-{digest[:12]}.csv"


def median_of_later_passes(passes: list[Series]) -> list[Series]:
    """For one short query, whose single times are noisy. The first pass is the warm-up."""
    if not all(series.total for series in passes):
        return [series for series in passes if series.unfinished]
    first, *later = passes
    cost = {
        quantity: median(series.total[quantity] for series in later) for quantity in first.total
    }
    return [Series(first.engine, first.version, dict.fromkeys(first.queries, cost), total=cost)]


def fastest_of_passes(passes: list[Series]) -> list[Series]:
    """Each query's best pass, for a comparison that noise would otherwise decide."""
    if not all(series.total for series in passes):
        return passes
    best = Series(passes[0].engine, passes[0].version)
    for name in passes[0].queries:
        costs = (series.queries[name] for series in passes)
        best.queries[name] = min(costs, key=lambda cost: cost["seconds"])
    best.total = _total(best)
    return [best]


def fastest_by_order(orders: list[tuple[str, Query]], passes: list[Series]) -> list[Series]:
    """One series for each order of the tables. A query must be right in every pass."""
    by_order = {name: Series(name, passes[0].version) for name, _ in orders}
    for name, query in orders:
        if all(query.name in series.queries for series in passes):
            seconds = min(series.queries[query.name]["seconds"] for series in passes)
            by_order[name].queries[(query.variant_of or query).name] = {"seconds": seconds}
    return list(by_order.values())


def _timed(
    process: Session, stopwatch: Stopwatch, case: CaseResult, series: Series, query: Query
) -> Reply:
    sql = query.text(process.engine.is_duckdb)
    if process.engine.watches_heap:
        with heap_samples(process.process.pid) as heap:
            reply = process.execute(sql)
        series.heap_mb[query.name] = max(heap)
    else:
        reply = process.execute(sql)
    cost = stopwatch.lap() | {"seconds": reply.seconds}
    series.queries[query.name], series.statistics[query.name] = cost, reply.statistics
    progress(f"  {case.name}, {series.engine}, {query.name}: {report.cost_text(cost)}")
    return reply


def _give_up(case: CaseResult, engine: Engine, step: Step, error: BenchError) -> None:
    """A peer's error is a result. Nearside's is a failure of the run."""
    step.series.unfinished[step.query.name] = str(error)
    progress(f"  {case.name}, {step.series.engine}, {step.query.name}: {error}")
    if not engine.is_peer:
        case.failures.append(f"{step.series.engine}: {step.query.name}: {error}")


def _total(series: Series) -> Cost:
    """The queries' time, and all the traffic, including that of the start and the exit."""
    costs = [*series.queries.values(), series.start_and_exit | {"seconds": 0}]
    return {quantity: sum(cost.get(quantity, 0) for cost in costs) for quantity in costs[0]}
