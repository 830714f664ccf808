"""Workers on loopback, each a process with one thread, over the local files."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from .processes import Command, announced_address, environment, progress, run, running
from .results import CaseResult
from .runner import Runner
from .session import Engine, session
from .tools import REPOSITORY
from .workloads import Query

DATA_PER_MEMORY = 4
SORT = Query(
    "sort",
    "SELECT count(*) AS orders, count(*) FILTER (WHERE previous > o_totalprice) AS misplaced,"
    " sum(length(o_comment)) AS characters FROM (SELECT o_totalprice, o_comment,"
    " lag(o_totalprice) OVER (ORDER BY o_totalprice) AS previous FROM orders)",
)
# A decimal and a string view take 16 bytes each.
SORTED_BYTES = "SELECT sum(32 + octet_length(o_comment)) FROM orders"


@dataclass
class Cluster:
    runner: Runner
    scratch: Path

    def exchange(self, case: CaseResult) -> None:
        largest = self.runner.testbed.workload.largest
        bench = ["cargo", "bench", "--quiet", "--workspace", "--bench", "exchange", "--"]
        rates: dict[str, float] = json.loads(run([*bench, largest], cwd=REPOSITORY))
        case.figures |= {f"Gbit/s, {name}": rate for name, rate in rates.items()}
        ours = rates.pop("nearside")
        case.figures |= {f"nearside / {name}": ours / rate for name, rate in rates.items()}

    def against_one_process(self, case: CaseResult, queries: Sequence[Query], passes: int) -> None:
        alone = self._shell("--threads", "2", "--cache-dir", str(self.scratch / "alone"))
        for number in (1, 2):
            self.runner.run(case, f"filling pass {number}", alone, queries)
        with self._workers(2) as workers:
            together = self._coordinator(workers)
            self.runner.run(case, "workers' first pass", together, queries)
            [second] = self.runner.run(case, "workers' second pass", together, queries)
            self.runner.measure(case, "nearside-2-workers", lambda: together, queries, passes)
        self.runner.measure(case, "nearside-2-threads", lambda: alone, queries, passes)
        for suffix in ("", " pass 2"):
            case.add_ratio("seconds", f"nearside-2-workers{suffix}", f"nearside-2-threads{suffix}")
        cached, read, shuffled = (
            sum(line[key] for line in second.statistics.values())
            for key in ("cache_bytes", "storage_bytes", "shuffle_bytes")
        )
        case.figures |= {
            "share of the second pass's bytes from the caches": cached / max(cached + read, 1),
            "bytes shuffled in a pass": shuffled,
        }

    def fourth_worker(self, case: CaseResult) -> None:
        """A row group that has moved is one that no cache has."""
        scan = self.runner.testbed.workload.scan
        with self._workers(4, "growing") as workers:
            self.runner.run(case, "filling", self._always_on(workers[:3]), [scan], passes=2)
            for count in (3, 4):
                plan = self._ask(self._always_on(workers[:count]), f"EXPLAIN ANALYZE {scan.sql}")
                cached, read = (_total(plan, f"row_groups_{way}") for way in ("cached", "read"))
                name = f"share of row groups not in their worker's cache, with {count} workers"
                case.figures[name] = read / (cached + read)

    def sort(self, case: CaseResult) -> None:
        if "orders" not in (file.stem for file in self.runner.testbed.workload.files):
            progress("skipping the sort case: it sorts TPC-H's orders")
            return
        data = int(self._ask(self._shell("--no-cache"), SORTED_BYTES).split()[-1])
        limit = data // DATA_PER_MEMORY // 2
        case.figures |= {"bytes sorted": data, "memory limit of each of two workers": limit}
        limited = ["--no-cache", "--memory-limit", str(limit), "--temp-dir", str(self.scratch)]
        spooling = ["--spool-dir", str(self.scratch / "spool")]
        for name, options in (("nearside-2-workers", []), ("nearside-2-spools", spooling)):
            with self._workers(2, name, *limited, *options) as workers:
                self.runner.measure(case, name, partial(self._coordinator, workers), [SORT])
                spooled = sum(_metric(worker, "spooled_bytes_total") for worker in workers)
            case.figures[f"bytes spooled, {name}"] = spooled
        case.add_ratio("seconds", "nearside-2-spools", "nearside-2-workers")

    @contextmanager
    def _workers(self, count: int, group: str = "worker", *options: str) -> Iterator[list[str]]:
        testbed = self.runner.testbed
        with ExitStack() as processes:
            addresses = []
            for name in (f"{group}-{number}" for number in range(count)):
                log = testbed.logs / f"{name}.log"
                own = ["--worker-name", name, "--cache-dir", str(self.scratch / name), *options]
                common = ["--listen", "127.0.0.1:0", "--threads", "1", "--transport", "tcp"]
                command: Command = [testbed.nearside, "worker", *common, *own]
                worker = processes.enter_context(running(command, log, env=environment({})))
                addresses.append(announced_address(worker, log))
            yield addresses

    def _coordinator(self, workers: list[str]) -> Engine:
        pool = ["--cache-dir", str(self.scratch / "coordinator")]
        return self._shell("--threads", "1", "--workers", ",".join(workers), *pool)

    def _always_on(self, workers: list[str]) -> Engine:
        return replace(self._coordinator(workers), setup=["SET nearside.min_distributed_bytes = 0"])

    def _shell(self, *options: str) -> Engine:
        testbed = self.runner.testbed
        return Engine(
            [testbed.nearside, "--format=csv", "--data", testbed.workload.folder, *options]
        )

    def _ask(self, engine: Engine, sql: str) -> str:
        with session(engine, self.runner.testbed.logs / "ask.log", self.runner.timeout) as process:
            return [process.execute(statement) for statement in (*engine.setup, sql)][-1].csv


def _total(plan: str, metric: str) -> float:
    counts = re.findall(rf"\b{metric}=([\d.]+)( K)?", plan)
    return sum(float(count) * (1000 if thousands else 1) for count, thousands in counts)


def _metric(worker: str, name: str) -> int:
    with build_opener(ProxyHandler({})).open(f"http://{worker}/metrics") as page:
        return int(re.findall(rf"^nearside_{name} (\d+)", page.read().decode(), re.MULTILINE)[0])
