"""Measures a profile for the scale model, and checks the model on runs that it has not seen."""

import csv
import io
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.parquet

from . import network, servers, tools
from .network import Machine
from .processes import BenchError, Command, announced_address, environment, progress, running
from .results import CaseResult, Series
from .runner import Runner
from .scale.cluster import Cluster, Limit
from .scale.prediction import Prediction, predict, table
from .scale.profile import Profile, QueryRun
from .session import Engine, session
from .workloads import Query, Workload, tpch

PROFILED_WORKERS = 3
CHECKED_WORKERS = (2, 4, 8)
MAX_CHECKED_SCALE = 1
LINK_CHECK_SECONDS, STORE_CHECK_SECONDS = 120, 30
STORE_QUERIES = ("q6", "q14")
STORE_LINKS = 3
"""The store is as fast as this many links, so it is the limit of four workers and not of two."""
FIXED_TABLES = ["nation", "region"]
PREDICTED_SCALE = 1000
PREDICTED = [
    Cluster(workers, threads=16, link_bits=10e9, store_bits=store)
    for store in (None, 200e9)
    for workers in (10, 100)
]
SETUP = ["SET nearside.min_distributed_bytes = 0"]

Process = subprocess.Popen[bytes]


def check_model(runner: Runner, case: CaseResult, queries: Sequence[Query]) -> None:
    workload = runner.testbed.workload
    scale = min(_scale_of(workload), MAX_CHECKED_SCALE)
    small = tpch(tools.binaries(build=False) / "nearside-tpc", scale)
    small_queries = small.select(query.name for query in queries)
    with ExitStack() as cleanup:
        checker = _Rig(replace(runner, testbed=runner.testbed.on(small, cleanup)))
        # Every prediction is made from these, before any link is shaped.
        profile = own = checker.profile(small_queries)
        if workload.name != small.name:
            profile = _Rig(runner).profile(queries)
        predictions = [predict(profile, cluster, PREDICTED_SCALE) for cluster in PREDICTED]
        print(f"\nA model of scale {PREDICTED_SCALE}, from scale {profile.scale:g}:\n")
        print(table(predictions), flush=True)
        for it in predictions:
            where = "a store" if it.cluster.store_bits else "the workers"
            name = f"scale {PREDICTED_SCALE} on {it.cluster.workers} workers, data on {where}"
            case.figures[f"modelled seconds, {name} ({it.bottlenecks()[0][0]})"] = it.seconds

        checker.check(case, small_queries, own, profile, store_links=None)
        if scans := [query for query in small_queries if query.name in STORE_QUERIES]:
            checker.check(case, scans, own, profile, STORE_LINKS)


@dataclass
class _Rig:
    """Workers of one thread with no cache, a coordinator and a store, each behind its own link."""

    runner: Runner

    @property
    def workload(self) -> Workload:
        return self.runner.testbed.workload

    def profile(self, queries: Sequence[Query]) -> Profile:
        logs, runs = self.runner.testbed.logs, []
        progress(f"profiling {self.workload.name} on {PROFILED_WORKERS} workers")
        servers.read_into_page_cache(self.workload.folder)
        with (
            self._cluster(PROFILED_WORKERS, has_store=False) as (engine, workers, _),
            session(engine, logs / "profile.log", self.runner.timeout) as shell,
        ):
            for statement in engine.setup:
                shell.execute(statement)
            for query in queries:
                before = _processor_seconds(workers), _processor_seconds([shell.process])
                reply = shell.execute(f"EXPLAIN ANALYZE VERBOSE {query.sql}")
                csv.field_size_limit(max(csv.field_size_limit(), len(reply.csv)))
                shown = dict(csv.reader(io.StringIO(reply.csv)))
                run = QueryRun(
                    query.name,
                    shown["Plan with Full Metrics"],
                    _processor_seconds(workers) - before[0],
                    _processor_seconds([shell.process]) - before[1],
                    reply.statistics["storage_bytes"],
                    reply.statistics["shuffle_bytes"],
                )
                runs.append(run)
        spans = {name: _key_spans(file) for name, file in self.workload.tables.items()}
        profile = Profile(_scale_of(self.workload), PROFILED_WORKERS, 1, FIXED_TABLES, spans, runs)
        profile.save(path := logs / f"profile-{self.workload.name}.json")
        progress(f"profile: {path}")
        return profile

    def check(
        self,
        case: CaseResult,
        queries: Sequence[Query],
        profile: Profile,
        other: Profile,
        store_links: int | None,
    ) -> None:
        """`other` may be of another scale."""

        def predicted(source: Profile, workers: int, bits: float) -> Prediction:
            runs = [run for run in source.queries if run.name in (it.name for it in queries)]
            cluster = Cluster(workers, 1, bits, store_links and store_links * bits)
            return predict(replace(source, queries=runs), cluster, profile.scale)

        # A rate at which the runs take about the same time, however many bytes a build moves.
        bits_in_all = sum(predicted(profile, count, 1).seconds for count in CHECKED_WORKERS)
        budget = STORE_CHECK_SECONDS if store_links else LINK_CHECK_SECONDS
        bits = max(5e5, round(bits_in_all / budget, -5))
        kind = "from a store" if store_links else "on local files"
        case.figures[f"Mbit/s of each link, {kind}"] = bits / 1e6
        for count in CHECKED_WORKERS:
            name = f"{count} workers {kind}"
            model = predicted(profile, count, bits)
            measured, busy = self._run(case, name, model.cluster, queries)
            case.series.append(measured)
            for query, statistics in measured.statistics.items():
                statistics["modelled_ms"] = model.seconds_of(query) * 1000
            if not measured.total:
                continue
            seconds = measured.total["seconds"]
            limit: Limit = model.bottlenecks()[0][0]
            case.figures[f"model / measured, {name} ({limit})"] = model.seconds / seconds
            errors = (
                abs(model.seconds_of(q) - it["seconds"]) for q, it in measured.queries.items()
            )
            case.figures[f"sum of the queries' errors / measured, {name}"] = sum(errors) / seconds
            if other is not profile:
                ratio = predicted(other, count, bits).seconds / seconds
                case.figures[f"model from scale {other.scale:g} / measured, {name}"] = ratio
            case.figures[f"share of this machine's cores that was busy, {name}"] = busy

    def _run(
        self, case: CaseResult, name: str, cluster: Cluster, queries: Sequence[Query]
    ) -> tuple[Series, float]:
        """Also gives how busy the cores were, which must not be the limit."""
        with self._cluster(cluster.workers, bool(cluster.store_bits)) as (engine, _, nodes):
            for role, machine in nodes.items():
                bits = cluster.store_bits if role == "store" else None
                machine.shape(bits or cluster.link_bits)
            if cluster.store_bits:
                # The coordinator reads footers and samples once, which the model leaves out.
                planning = [f"EXPLAIN {query.sql}" for query in queries]
                engine = replace(engine, setup=[*engine.setup, *planning])
            idle, start = _idle_seconds(), time.monotonic()
            [series] = self.runner.run(case, name, engine, queries)
            available = (time.monotonic() - start) * (os.cpu_count() or 1)
            return series, 1 - (_idle_seconds() - idle) / available

    @contextmanager
    def _cluster(
        self, count: int, has_store: bool
    ) -> Iterator[tuple[Engine, list[Process], dict[str, Machine]]]:
        testbed, names = self.runner.testbed, [f"worker-{number}" for number in range(count)]
        common = ["--insecure", "--no-cache", "--threads", "1"]
        with ExitStack() as cleanup:
            nodes = cleanup.enter_context(network.machines(["coordinator", "store", *names]))

            def start(name: str, kind: str, *options: str) -> tuple[Process, str]:
                log, listen = testbed.logs / f"model-{name}.log", f"{nodes[name].host}:0"
                command: Command = [testbed.nearside, kind, "--listen", listen, *common, *options]
                server = running(nodes[name].running(command), log, env=environment({}))
                process = cleanup.enter_context(server)
                return process, announced_address(process, log)

            data = str(self.workload.folder)
            if has_store:
                data = f"ndp://{start('store', 'storage', '--root', data)[1]}/"
            workers = [start(it, "worker", "--worker-name", it, "--transport=tcp") for it in names]
            addresses = ",".join(address for _, address in workers)
            options = ["--format=csv", "--pushdown=never", "--data", data, "--workers", addresses]
            shell = nodes["coordinator"].running([testbed.nearside, *common, *options])
            yield Engine(shell, setup=SETUP), [process for process, _ in workers], nodes


def _scale_of(workload: Workload) -> float:
    return float(workload.name.split("-sf")[1])


def _idle_seconds() -> float:
    """Of all cores."""
    return float(Path("/proc/uptime").read_text().split()[1])


def _processor_seconds(processes: Sequence[Process]) -> float:
    ticks = 0
    for process in processes:
        if process.poll() is not None:
            raise BenchError(f"a process ended with status {process.returncode}")
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def _key_spans(file: Path) -> dict[str, int]:
    footer, spans = pyarrow.parquet.read_metadata(file), {}
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    for number in range(footer.num_columns):
        bounds = [group.column(number).statistics for group in groups]
        if all(it and it.has_min_max and isinstance(it.min, int) for it in bounds):
            span = max(it.max for it in bounds) - min(it.min for it in bounds) + 1
            spans[footer.schema.column(number).name] = span
    return spans
