"""Nearside, DuckDB and Hyper take turns at a user's queries on local tables."""

import argparse
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from . import chart, own_workload, report, servers, setting, tools
from .cases import FILLING_PASSES
from .processes import BenchError, progress
from .results import CaseResult, Results, Series
from .session import Engine, Session, StatementError, session
from .testbed import Testbed
from .workloads import size_of

ADDED_MS = 10
"""Added to both sides of a single query's ratio, so that a short one's noise does not count."""


@dataclass
class Contender:
    """An engine, whose process starts when it is needed, and all that it has answered."""

    series: Series
    engine: Engine
    texts: dict[str, str]
    logs: Path
    timeout: float
    is_loaded: bool = False
    """It keeps its process, and so its tables, from pass to pass."""
    answers: dict[str, set[str]] = field(default_factory=dict)
    _running: ExitStack = field(default_factory=ExitStack)
    _process: Session | None = None
    _starts: int = 0

    def run(self, name: str, is_timed: bool = True) -> None:
        series = self.series
        if name in series.unfinished:
            return
        try:
            process = self._process or self._start()
        except BenchError as error:
            self.kill()
            for query in self.texts:
                self.give_up(query, f"did not start: {error}")
            return
        try:
            reply = process.execute(self.texts[name])
        except BenchError as error:
            self.give_up(name, str(error))
            progress(f"  {series.engine}, {name}: {error}")
            if not (self.engine.is_peer and isinstance(error, StatementError)):
                self.kill()
            return
        self.answers.setdefault(name, set()).add(reply.csv)
        progress(f"  {series.engine}, {name}: {reply.seconds:.3f} s")
        best = series.queries.get(name)
        if is_timed and (not best or reply.seconds < best["seconds"]):
            series.queries[name] = {"seconds": reply.seconds}
            series.statistics[name] = reply.statistics

    def give_up(self, name: str, reason: str) -> None:
        self.series.unfinished.setdefault(name, reason)
        self.series.queries.pop(name, None)

    def finish(self) -> None:
        """Lets the process exit by itself, which completes its cache fills."""
        if self._process:
            self._process.finish()
        self.kill()

    def kill(self) -> None:
        self._running.close()
        self._process = None

    def _start(self) -> Session:
        self._starts += 1
        log = self.logs / f"{self.series.engine}-{self._starts}.log"
        process = self._running.enter_context(session(self.engine, log, self.timeout))
        statistics = process.execute("select 1").statistics
        self.series.version = statistics.get("version", self.series.version)
        for statement in self.engine.setup:
            process.execute(statement)
        self._process = process
        return process


@dataclass
class Checker:
    """Compares answers with DuckDB's."""

    reference: Contender
    oracle: own_workload.Oracle

    def check(self, contenders: Iterable[Contender], name: str) -> None:
        expected = min(self.reference.answers.get(name, ()), default=None)
        for contender in contenders:
            if expected is None:
                contender.give_up(name, "not checked, since DuckDB has no answer")
                continue
            for actual in contender.answers.get(name, set()) - {expected}:
                if wrong := self.oracle.difference(self.reference.texts[name], expected, actual):
                    contender.give_up(name, f"not DuckDB's answer: {wrong}")


def benchmark(chosen: argparse.Namespace, cleanup: ExitStack) -> Results:
    workload = own_workload.chosen_by(chosen)
    folder, queries = workload.folder, workload.queries
    texts = {
        name: own_workload.peer_texts(queries, getattr(chosen, f"{name}_sql"))
        for name in own_workload.PEERS
    }
    texts["nearside"] = own_workload.peer_texts(queries, None)
    names = [it.name for it in (workload.select(chosen.queries) if chosen.queries else queries)]
    nearside = chosen.nearside or tools.binaries(build=not chosen.no_build) / "nearside"

    logs = tools.WORK / "runs" / time.strftime("%Y%m%d-%H%M%S")
    logs.mkdir(parents=True, exist_ok=True)
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pools-", dir=logs)))
    for table in workload.tables.values():
        servers.read_into_page_cache(table)
    size = sum(map(size_of, workload.tables.values()))
    results = Results(setting.describe(workload, "none"))
    results.setting["data"] = f"{folder.name}, {size / 1e9:.2f} GB"
    print(*(f"- {name}: {value}" for name, value in results.setting.items()), "", sep="\n")

    testbed = Testbed(workload, nearside.resolve(), chosen.rate, logs, cleanup)
    version = setting.first_line([testbed.nearside, "--version"]).removeprefix("nearside ")
    contenders = {}
    for name, engine in _engines(testbed, scratch, chosen.cache_size).items():
        # DuckDB gives the reference answers.
        if name in chosen.engines or name == "duckdb":
            own = {query: texts[name.partition("-")[0]][query] for query in names}
            series = Series(name, "" if engine.is_peer else version)
            is_loaded = name in ("duckdb-loaded", "hyper")
            contenders[name] = Contender(series, engine, own, logs, chosen.timeout, is_loaded)
            cleanup.callback(contenders[name].kill)
    _take_turns(contenders, names, chosen.passes)

    progress("checking the answers")
    checker = Checker(contenders["duckdb"], own_workload.Oracle(workload))
    for name in names:
        checker.check(contenders.values(), name)
    results.cases = _cases({name: it.series for name, it in contenders.items()})
    for case in results.cases:
        print(report.case_text(case), flush=True)
    results.save(json_path := chosen.json or logs / "results.json")
    progress(f"results: {json_path}")
    if chosen.chart:
        chart.draw(results, chosen.chart)
    return results


def _engines(testbed: Testbed, scratch: Path, cache_size: str | None) -> dict[str, Engine]:
    size = ["--cache-size", cache_size] if cache_size else []
    return {
        "nearside": testbed.nearside_on_files("--cache-dir", str(scratch / "pool"), *size),
        "duckdb": testbed.local_peer("duckdb"),
        "nearside-no-cache": testbed.local_nearside(),
        "duckdb-loaded": testbed.local_peer("duckdb", "--load"),
        "hyper": testbed.local_peer("hyper", f"--scratch={scratch}"),
    }


def _take_turns(contenders: dict[str, Contender], names: list[str], passes: int) -> None:
    if warm := contenders.get("nearside"):
        for number in range(1, FILLING_PASSES + 1):
            progress(f"filling pass {number}")
            for name in names:
                warm.run(name, is_timed=False)
            warm.finish()
    for number in range(1, passes + 1):
        progress(f"pass {number}")
        for name in names:
            for contender in contenders.values():
                contender.run(name)
        for contender in contenders.values():
            if number == passes or not contender.is_loaded:
                contender.finish()


def _cases(measured: dict[str, Series]) -> list[CaseResult]:
    for series in measured.values():
        if not series.unfinished:
            series.total = {"seconds": sum(cost["seconds"] for cost in series.queries.values())}
    peers = [series for name, series in measured.items() if not name.startswith("nearside")]
    cases = []
    for ours, case in (
        ("nearside", CaseResult("warm", "a new process on a filled cache, on local files")),
        ("nearside-no-cache", CaseResult("local", "on local files, with no cache")),
    ):
        if ours in measured:
            case.series = [measured[ours], *peers]
            for series in peers:
                case.add_ratio("seconds", ours, series.engine)
                case.add_worst_ratio(ours, series.engine, ADDED_MS)
            if unfinished := measured[ours].unfinished:
                case.failures.append(f"{ours} has no right answer to {', '.join(unfinished)}")
            cases.append(case)
    return cases or [CaseResult("peers", "on local files", peers)]
