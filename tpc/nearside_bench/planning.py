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


def measure(
    runner: Runner, name: str, engine: Engine, queries: Sequence[Query], settings: Sequence[str]
) -> Series:
    """Each `EXPLAIN` gets a new process, so that it finds nothing remembered in memory."""
    log = runner.testbed.logs / f"planning-{name}.log"

    def milliseconds(query: Query) -> float:
        with session(engine, log, runner.timeout) as process:
            for statement in ("select 1", *settings):
                process.execute(statement)
            reply = process.execute(f"EXPLAIN {query.sql}")
            process.finish()
        return float(reply.statistics["elapsed_ms"])

    series = Series(name, runner.nearside_version)
    for query in queries:
        typical = median(milliseconds(query) for _ in range(PROCESSES))
        series.queries[query.name] = {"milliseconds": typical}
        progress(f"  planning, {name}, {query.name}: {typical:.1f} ms")
    return series
