"""A worker that is killed late in a long query."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .processes import Command, announced_address, environment, running
from .results import CaseResult
from .runner import Runner
from .session import Engine, session
from .workloads import Query

WORKERS = 3
KILLED_AT = 0.8
TRIALS = 3
# A scan with an aggregate, and a join of six tables.
QUERIES = ("q1", "q9")


@dataclass
class Recovery:
    runner: Runner
    scratch: Path

    def measure(self, case: CaseResult, queries: list[Query]) -> None:
        chosen = [query for query in queries if query.name.lower() in QUERIES] or queries
        spool = ["--spool-dir", str(self.scratch / "spool")]
        for query, answer in zip(chosen, self.runner.reference_answers(chosen), strict=True):
            for name, options in (("with spools", spool), ("without spools", [])):
                trials = [self._trial(case, query, answer, options) for _ in range(TRIALS)]
                label = f"{query.name} {name}"
                case.figures[f"seconds, {label}"] = median(whole for whole, _, _ in trials)
                if costs := [hit / whole - 1 for whole, hit, was_lost in trials if was_lost]:
                    case.figures[f"share of its time again after a kill, {label}"] = median(costs)
                else:
                    case.failures.append(f"{label}: the query ended before every kill")

    def _trial(
        self, case: CaseResult, query: Query, answer: str, options: list[str]
    ) -> tuple[float, float, bool]:
        """The seconds without a kill and with one, and whether the query noticed it."""
        testbed = self.runner.testbed
        log = testbed.logs / "recovery.log"
        with self._workers(options) as workers:
            shell: Command = [testbed.nearside, "--format=csv", "--no-cache", "--threads", "1"]
            places: Command = ["--data", testbed.workload.folder, "--workers", ",".join(workers)]
            with session(Engine([*shell, *places]), log, self.runner.timeout) as process:
                process.execute("SET nearside.min_distributed_bytes = 0")
                whole = min(process.execute(query.sql).seconds for _ in range(3))
                kill = threading.Timer(whole * KILLED_AT, next(iter(workers.values())).kill)
                kill.start()
                reply = process.execute(query.sql)
                kill.join()
        if wrong := self.runner.difference(query, answer, reply.csv):
            case.failures.append(f"{query.name} is wrong after a kill: {wrong}")
        return whole, reply.seconds, "was lost" in log.read_text()

    @contextmanager
    def _workers(self, options: list[str]) -> Iterator[dict[str, subprocess.Popen[bytes]]]:
        """By their addresses."""
        testbed = self.runner.testbed
        with ExitStack() as processes:
            workers = {}
            for name in (f"recovery-{number}" for number in range(WORKERS)):
                log = testbed.logs / f"{name}.log"
                own = ["--worker-name", name, "--no-cache", *options]
                common = ["--listen", "127.0.0.1:0", "--threads", "1", "--transport", "tcp"]
                command: Command = [testbed.nearside, "worker", *common, *own]
                worker = processes.enter_context(running(command, log, env=environment({})))
                workers[announced_address(worker, log)] = worker
            yield workers
