"""Times Nearside's planning, apart from execution."""

from collections.abc import Sequence
from statistics import median

from .processes import progress
from .results import Series
from .runner import Runner
from .session import Engine, session
from .workloads import Query

PROCESSES = 5
RULES_OFF = (
    "SET nearside.join_order = false",
    "SET nearside.key_filters = false",
    "SET nearside.common_subplans = false",
    "SET nearside.sample_row_groups = 0",
)


def measure(runner: Runner, engine: Engine, queries: Sequence[Query]) -> tuple[Series, Series]:
    """With the rules and without.

    Each `EXPLAIN` gets a new process, so that it finds nothing remembered in memory.
    """
    log = runner.testbed.logs / "planning.log"

    def milliseconds(query: Query, *settings: str) -> float:
        with session(engine, log, runner.timeout) as process:
            for statement in ("select 1", *settings):
                process.execute(statement)
            reply = process.execute(f"EXPLAIN {query.sql}")
            process.finish()
        return float(reply.statistics["elapsed_ms"])

    on, off = (Series(name, runner.nearside_version) for name in ("nearside", "rules-off"))
    for query in queries:
        # In turn, so that drift affects both alike.
        pairs = [(milliseconds(query), milliseconds(query, *RULES_OFF)) for _ in range(PROCESSES)]
        for series, times in zip((on, off), zip(*pairs, strict=True), strict=True):
            series.queries[query.name] = {"milliseconds": median(times)}
            progress(f"  planning, {series.engine}, {query.name}: {median(times):.1f} ms")
    return on, off
