"""Many clients of one server, each of which mixes large queries with small ones."""

import io
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from statistics import median

import adbc_driver_flightsql.dbapi as adbc
import pyarrow.csv

from . import flight_sql, servers
from .heap import heap_samples
from .memory import MB_IN_A_MIB
from .processes import BenchError, Command, progress
from .results import CaseResult
from .runner import Runner
from .workloads import Query

CLIENTS = 30
SMALL_SHARE = 0.8
PASSES_ALONE = 20
SAMPLE_SECONDS = 0.01
SERVER_NICENESS = 10
"""The clients share its cores, and their wait for one must not count as its time."""
SMALL = [
    Query("order", "SELECT o_custkey, o_totalprice FROM orders WHERE o_orderkey = 4001"),
    Query("customer", "SELECT c_name, c_acctbal FROM customer WHERE c_custkey = 777"),
    Query(
        "order-lines",
        "SELECT o_orderkey, sum(l_quantity) AS quantity FROM orders JOIN lineitem"
        " ON l_orderkey = o_orderkey WHERE o_orderkey < 100 AND l_orderkey < 100 GROUP BY 1",
    ),
    Query(
        "suppliers",
        "SELECT n_name, count(*) AS suppliers, sum(s_acctbal) AS balance FROM supplier"
        " JOIN nation ON s_nationkey = n_nationkey GROUP BY 1 ORDER BY 1",
    ),
    Query(
        "dearest-parts",
        "SELECT p_partkey, p_retailprice FROM part WHERE p_partkey < 50000"
        " ORDER BY p_retailprice DESC, p_partkey LIMIT 10",
    ),
]


@dataclass
class Load:
    """What clients have asked of a server. Answers are kept, to be checked when it is idle."""

    server: flight_sql.Server
    seconds: dict[Query, list[float]] = field(default_factory=lambda: defaultdict(list))
    answers: list[tuple[Query, pyarrow.Table]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def client(self, queries: Iterable[Query]) -> None:
        with self.server.cursor() as cursor:
            for query in queries:
                start = time.perf_counter()
                try:
                    cursor.execute(query.sql)
                    table = cursor.fetch_arrow_table()
                except (adbc.Error, OSError, pyarrow.ArrowException) as error:
                    self.errors.append(f"{query.name}: {error}")
                    if self.server.has_exited():
                        return
                    continue
                self.seconds[query].append(time.perf_counter() - start)
                self.answers.append((query, table))

    def times_of(self, queries: Iterable[Query]) -> list[float]:
        return [taken for query in queries for taken in self.seconds[query]]


def measure(
    runner: Runner,
    case: CaseResult,
    large: Sequence[Query],
    seconds: float,
    limit: str,
    scratch: Path,
) -> None:
    queries, testbed = [*large, *SMALL], runner.testbed
    expected = dict(zip(queries, runner.reference_answers(queries), strict=True))
    if not runner.wants("nearside"):
        return
    case.description += f". The limit is {limit}"
    servers.read_into_page_cache(testbed.workload.folder)
    command: Command = [
        *("nice", f"-n{SERVER_NICENESS}", testbed.nearside, "serve", "--listen=127.0.0.1:0"),
        *(f"--data={testbed.workload.folder}", f"--catalog={scratch / 'catalog'}"),
        *(f"--cache-dir={scratch / 'clients'}", f"--temp-dir={scratch}"),
        *(f"--memory-limit={limit}", f"--query-timeout={runner.timeout:.0f}"),
    ]
    with flight_sql.server(command, testbed.logs / "clients.log") as server:
        filling, alone, together = Load(server), Load(server), Load(server)
        progress("  one client")
        filling.client([*SMALL, *large, *SMALL])
        flight_sql.wait_until_idle(server)
        alone.client(SMALL * PASSES_ALONE)
        if errors := filling.errors + alone.errors:
            raise BenchError(f"with one client, {errors[0]}")
        progress(f"  {CLIENTS} clients for {seconds:g} s")
        start, own_cpu = time.perf_counter(), time.process_time()
        mixes = (_mix(number, large, start + seconds) for number in range(CLIENTS))
        with (
            heap_samples(server.pid, SAMPLE_SECONDS) as heap,
            ThreadPoolExecutor(CLIENTS) as threads,
        ):
            list(threads.map(together.client, mixes))
        elapsed, own_cpu = time.perf_counter() - start, time.process_time() - own_cpu

    case.figures["errors"] = len(together.errors)
    case.failures += [f"{n} times, {error}" for error, n in Counter(together.errors).most_common(9)]
    given = {(query, _csv(it)) for load in (filling, alone, together) for query, it in load.answers}
    for query, csv in given:
        if wrong := runner.difference(query, expected[query], csv):
            case.failures.append(f"{query.name} is wrong: {wrong}")
    case.figures |= _times(alone, together, large) | {
        "seconds until the last answer": elapsed,
        "MiB of heap at most": max(heap) / MB_IN_A_MIB,
        "MiB of heap, median of the first half": median(heap[: len(heap) // 2]) / MB_IN_A_MIB,
        "MiB of heap, median of the second half": median(heap[len(heap) // 2 :]) / MB_IN_A_MIB,
        "cores that the clients and the heap's sampling took": own_cpu / elapsed,
    }


def _mix(seed: int, large: Sequence[Query], deadline: float) -> Iterator[Query]:
    chance = random.Random(seed)
    endless = iter(lambda: chance.choice(SMALL if chance.random() < SMALL_SHARE else large), None)
    return takewhile(lambda _: time.perf_counter() < deadline, endless)


def _times(alone: Load, together: Load, large: Sequence[Query]) -> dict[str, float]:
    small_times, large_times = together.times_of(SMALL), together.times_of(large)
    if not (small_times and large_times):
        raise BenchError("the clients did not finish both small and large queries")
    usual = {query: median(alone.seconds[query]) for query in SMALL}
    slowdowns = [taken / usual[query] for query in SMALL for taken in together.seconds[query]]
    return {
        "small queries answered": len(small_times),
        **{f"ms alone, median, {query.name}": 1000 * usual[query] for query in SMALL},
        "ms for a small one alone, 95th percentile": 1000 * _p95(alone.times_of(SMALL)),
        "ms for a small one, median": 1000 * median(small_times),
        "ms for a small one, 95th percentile": 1000 * _p95(small_times),
        "a small one's time / its median alone, 95th percentile": _p95(slowdowns),
        "large queries answered": len(large_times),
        "seconds for a large one, median": median(large_times),
        "seconds for a large one, at most": max(large_times),
    }


def _p95(values: list[float]) -> float:
    return sorted(values)[len(values) * 95 // 100]


def _csv(table: pyarrow.Table) -> str:
    csv = io.BytesIO()
    pyarrow.csv.write_csv(table, csv)
    return csv.getvalue().decode()
