"""The Flight SQL server under ADBC clients: many at once, a tiny query and a huge result."""

import io
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import adbc_driver_flightsql.dbapi as adbc
import pyarrow.csv

from . import answers
from .heap import heap_mb, heap_samples
from .processes import BenchError, Command, announced_address, environment, progress, running
from .workloads import Query

CLIENTS = 9
SINGLE_PASSES = 2
TINY_QUERIES = 200
# The allocator returns freed memory after a delay.
# The allocator returns freed memory every ten seconds.
SETTLE_SECONDS = 12


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    @contextmanager
    def cursor(self) -> Iterator[adbc.Cursor]:
        with adbc.connect(self.url, autocommit=True) as connection, connection.cursor() as cursor:
            yield cursor


@contextmanager
def server(command: Command, log: Path) -> Iterator[Server]:
    with running(command, log, env=environment({})) as process:
        address = announced_address(process, log)
        try:
            yield Server(f"grpc://{address}", process.pid)
        except (adbc.Error, OSError) as error:
            raise BenchError(f"a client failed: {error}") from error


def tiny_query(server: Server) -> dict[str, float]:
    with server.cursor() as cursor:

        def once(sql: str) -> float:
            start = time.perf_counter()
            cursor.execute(sql)
            cursor.fetch_arrow_table()
            return (time.perf_counter() - start) * 1000

        # The driver prepares a text unless it was also the last one.
        anew = [once("SELECT 1" + " " * number) for number in range(TINY_QUERIES)]
        again = [once("SELECT 1") for _ in range(TINY_QUERIES)]
    return {
        "ms for SELECT 1, median": median(again),
        "ms for SELECT 1 with preparing and closing it, median": median(anew),
    }


def huge_result(server: Server, table: str) -> dict[str, float]:
    start, rows, size = time.perf_counter(), 0, 0
    with server.cursor() as cursor, heap_samples(server.pid) as heap:
        cursor.execute(f"SELECT * FROM {table}")
        for batch in cursor.fetch_record_batch():
            rows, size = rows + batch.num_rows, size + batch.nbytes
    return {
        f"rows of {table} streamed": rows,
        "MB of Arrow streamed": size / 1e6,
        "seconds to stream them": time.perf_counter() - start,
        "MB of heap at most while streaming": max(heap),
    }


def many_clients(
    server: Server, queries: Sequence[Query], expected: Sequence[str], seconds: float
) -> dict[str, float]:
    """Each client starts at another query. A query is worth the time that it takes alone."""

    def client(first: int, most: int, deadline: float) -> list[tuple[int, float, pyarrow.Table]]:
        done: list[tuple[int, float, pyarrow.Table]] = []
        with server.cursor() as cursor:
            while len(done) < most and (start := time.perf_counter()) < deadline:
                number = (first + len(done)) % len(queries)
                cursor.execute(queries[number].sql)
                table = cursor.fetch_arrow_table()
                done.append((number, time.perf_counter() - start, table))
        return done

    def idle_heap() -> float:
        time.sleep(SETTLE_SECONDS)
        tiny_query(server)
        return heap_mb(server.pid)

    alone = client(0, SINGLE_PASSES * len(queries), float("inf"))
    worth = {number: taken for number, taken, _ in alone}
    before = idle_heap()
    progress(f"  {CLIENTS} clients for {seconds:g} s")
    start = time.perf_counter()
    with heap_samples(server.pid) as heap, ThreadPoolExecutor(CLIENTS) as pool:
        firsts = (number * len(queries) // CLIENTS for number in range(CLIENTS))
        clients = [pool.submit(client, first, 1 << 30, start + seconds) for first in firsts]
        together = [result for each in clients for result in each.result()]
    elapsed = time.perf_counter() - start
    after = idle_heap()

    for number, _, table in [*alone, *together]:
        csv = io.BytesIO()
        pyarrow.csv.write_csv(table, csv)
        query = queries[number]
        if wrong := answers.difference(query.sql, expected[number], csv.getvalue().decode()):
            raise BenchError(f"{query.name} is wrong: {wrong}")
    first, second = heap[: len(heap) // 2], heap[len(heap) // 2 :]
    return {
        "seconds for one client's pass": sum(worth.values()),
        f"queries answered to {CLIENTS} clients": len(together),
        f"rate, {CLIENTS} clients / 1": sum(worth[number] for number, _, _ in together) / elapsed,
        "MB of heap, median of the first half": median(first),
        "MB of heap, median of the second half": median(second),
        "MB of heap, at most": max(heap),
        "MB of heap when idle, before": before,
        "MB of heap when idle, after": after,
    }
