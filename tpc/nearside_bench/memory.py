"""Queries under a memory limit: beside DuckDB, and beside themselves with none."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .peer import quoted
from .results import CaseResult, Series
from .runner import Runner, fastest_of_passes
from .session import Engine
from .workloads import Query

MB_IN_A_MIB = 2**20 / 1e6
STATE_IN_LIMITS = 10
# Each must hold the comments of all of TPC-H's orders.
SPILLING = [
    Query(
        "join",
        "SELECT count(*) AS pairs, count(*) FILTER (WHERE o_comment > l_shipmode) AS later,"
        " count(*) FILTER (WHERE o_clerk > l_shipmode) AS clerks"
        " FROM lineitem JOIN orders ON l_orderkey = o_orderkey",
    ),
    Query(
        "distinct",
        "SELECT o_orderstatus, count(DISTINCT o_comment) AS comments FROM orders GROUP BY 1",
    ),
    Query(
        "window",
        "SELECT count(*) FILTER (WHERE o_comment > previous) AS later,"
        " max(highest - o_totalprice) AS gap FROM (SELECT o_comment, o_totalprice,"
        " lag(o_comment) OVER (PARTITION BY o_orderstatus ORDER BY o_custkey, o_orderkey)"
        " AS previous, max(o_totalprice) OVER (PARTITION BY o_orderstatus) AS highest FROM orders)",
    ),
]


@dataclass
class Memory:
    runner: Runner
    scratch: Path

    def limited(self, case: CaseResult, queries: Sequence[Query], limit: str) -> None:
        self.runner.reference_answers(queries)
        pool = self.scratch / "limited"
        ours = {
            "nearside-no-cache": partial(self._nearside, limit, "--no-cache"),
            "nearside": partial(self._nearside, limit, "--cache-dir", str(pool)),
        }
        for name, engine in {**ours, "duckdb": partial(self._duckdb, limit)}.items():
            self.runner.measure(case, name, engine, queries)
            shutil.rmtree(pool, ignore_errors=True)
        case.description += f". The limit is {limit}"
        for name in ours:
            case.add_ratio("seconds", name, "duckdb")
        for series in case.series:
            if peaks := series.heap_mb:
                query = max(peaks, key=peaks.__getitem__)
                name = f"MiB of heap at most, {series.engine} ({query})"
                case.figures[name] = peaks[query] / MB_IN_A_MIB

    def spilling(self, case: CaseResult, passes: int) -> None:
        """Each query's limit is a tenth of the heap that it takes with none."""
        self.runner.reference_answers(SPILLING)
        if not self.runner.wants("nearside"):
            return
        version = self.runner.nearside_version
        limited, unlimited = Series("limited", version), Series("unlimited", version)
        case.series += [limited, unlimited]
        for query in SPILLING:
            if not self._add(case, unlimited, query, None, passes):
                continue
            state = unlimited.heap_mb[query.name] / MB_IN_A_MIB
            limit = round(state / STATE_IN_LIMITS)
            case.figures[f"{query.name}, MiB of heap with no limit"] = state
            case.figures[f"{query.name}, MiB of limit"] = limit
            if self._add(case, limited, query, f"{limit}MiB", passes):
                heap = limited.heap_mb[query.name] / MB_IN_A_MIB
                ours, theirs = limited.shared_seconds(unlimited)[query.name]
                case.figures[f"{query.name}, MiB of heap under the limit"] = heap
                case.figures[f"{query.name}, seconds, limited / unlimited"] = ours / theirs

    def _add(
        self, case: CaseResult, series: Series, query: Query, limit: str | None, passes: int
    ) -> bool:
        """The fastest pass, and the heap of the first, which has nothing left from another."""
        engine = self._nearside(limit, "--no-cache")
        measured = self.runner.run(case, f"{series.engine} {query.name}", engine, [query], passes)
        if not all(each.total for each in measured):
            return False
        series.queries |= fastest_of_passes(measured)[0].queries
        series.heap_mb |= measured[0].heap_mb
        return True

    def _nearside(self, limit: str | None, *options: str) -> Engine:
        options += ("--temp-dir", str(self.scratch), *(["--memory-limit", limit] if limit else []))
        return replace(self.runner.testbed.nearside_on_files(*options), watches_heap=True)

    def _duckdb(self, limit: str) -> Engine:
        engine = self.runner.testbed.local_peer("duckdb")
        settings = [
            f"SET memory_limit = {quoted(limit)}",
            f"SET temp_directory = {quoted(str(self.scratch / 'duckdb'))}",
        ]
        return replace(engine, setup=[*engine.setup, *settings], watches_heap=True)
