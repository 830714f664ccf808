"""Plans selective queries on a Delta and an Iceberg table of very many files, in MinIO."""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median

import pyarrow.fs

from . import long_logs, servers
from .delay import delay_proxy
from .lake_tables import kept
from .processes import BenchError, environment, progress, run
from .results import CaseResult, Series
from .runner import Runner
from .session import Engine, session
from .tools import WORK

PEERS = {"delta": "deltalake", "iceberg": "pyiceberg"}
PEER = Path(__file__).with_name("log_peer.py")
COLD_RUNS = 3
WARM_RUNS = 5
ROWS_WANTED = 10


@dataclass
class LogPlanning:
    runner: Runner
    scratch: Path
    files: int = 100_000

    def measure(self, case: CaseResult) -> None:
        minio = self.runner.testbed.minio_address
        self._prepare()
        for form, peer in PEERS.items():
            url, ours = f"s3://{self._prefix}/{form}", f"nearside-{form}"
            engines: dict[str, tuple[Series, Callable[[str, str, str], float]]] = {
                ours: (Series(ours, self.runner.nearside_version), self._cold),
                peer: (Series(peer, version(peer)), partial(self._peer, peer)),
            }
            for name, wanted in ((ours, "nearside"), (peer, peer)):
                if not self.runner.wants(wanted):
                    del engines[name]
            for query, condition in self._conditions.items():
                # In turn, so that drift affects both alike.
                runs = [
                    [plan(minio, url, condition) for _, plan in engines.values()]
                    for _ in range(COLD_RUNS)
                ]
                for (series, _), times in zip(
                    engines.values(), zip(*runs, strict=True), strict=True
                ):
                    series.queries[query] = {"seconds": median(times)}
                    progress(f"  {case.name}, {series.engine}, {query}: {median(times):.3f} s")
            case.series += [series for series, _ in engines.values()]
            case.add_worst_ratio(ours, peer)
            if ours in engines:
                self._warm(case, minio, url, form)
            self.runner.save()

    @property
    def _prefix(self) -> str:
        return f"{servers.BUCKET}/logs-of-{self.files}"

    @property
    def _conditions(self) -> dict[str, str]:
        """The second has nothing that Iceberg's list of manifests could answer."""
        file = long_logs.needed(self.files)
        ids = f"id >= {file.row(0)['id']} AND id < {file.row(ROWS_WANTED)['id']}"
        return {"day-and-ids": f"day = '{file.day}' AND {ids}", "ids": ids}

    def _prepare(self) -> None:
        write = partial(long_logs.write, url=f"s3://{self._prefix}", files=self.files)
        folder = kept(WORK / "data" / f"logs-of-{self.files}", write)
        store = servers.s3()
        stored = pyarrow.fs.FileSelector(self._prefix, allow_not_found=True, recursive=True)
        found = {entry.path for entry in store.get_file_info(stored) if entry.is_file}
        local = (file for file in folder.rglob("*") if file.is_file())
        # Manifests have random names, so these differ once the tables have been written again.
        if found != {f"{self._prefix}/{file.relative_to(folder)}" for file in local}:
            progress(f"uploading {self._prefix}")
            store.delete_dir_contents(self._prefix, missing_dir_ok=True)
            pyarrow.fs.copy_files(str(folder), self._prefix, destination_filesystem=store)

    def _peer(self, name: str, minio: str, url: str, condition: str) -> float:
        variables = servers.s3_variables(minio) | {"AWS_EC2_METADATA_DISABLED": "true"}
        command = [sys.executable, "-P", str(PEER), name, url, condition]
        planned = json.loads(run(command, env=environment(variables), timeout=self.runner.timeout))
        wanted = Path(long_logs.needed(self.files).path).name
        if [Path(file).name for file in planned["files"]] != [wanted]:
            raise BenchError(f"{name} chose {len(planned['files'])} files for {condition}")
        return float(planned["seconds"])

    def _cold(self, minio: str, url: str, condition: str) -> float:
        engine = self._nearside(minio, "--no-cache")
        with session(engine, self.runner.testbed.logs / "logs.log", self.runner.timeout) as process:
            process.execute("SELECT 1")
            seconds = process.execute(f"EXPLAIN {_sum(url, condition)}").seconds
            self._check(process.execute(_sum(url, condition)).csv)
        return seconds

    def _warm(self, case: CaseResult, minio: str, url: str, form: str) -> None:
        """The requests are counted outside Nearside, and all are taken to be for metadata."""
        pool, log = self.scratch / "logs", self.runner.testbed.logs / "warm-logs.log"
        with delay_proxy(minio, 0) as proxy:
            engine = self._nearside(proxy.address, "--cache-dir", str(pool), "--cache-size=1GiB")
            with session(engine, log, self.runner.timeout) as process:
                for query, condition in self._conditions.items():
                    for _ in range(2):
                        self._check(process.execute(_sum(url, condition)).csv)
                    times, requests = [], []
                    for _ in range(WARM_RUNS):
                        before = proxy.requests()
                        times.append(process.execute(f"EXPLAIN {_sum(url, condition)}").seconds)
                        requests.append(proxy.requests() - before)
                    case.figures[f"seconds when warm, {form}, {query}"] = median(times)
                    case.figures[f"requests when warm, at most, {form}, {query}"] = max(requests)
        shutil.rmtree(pool)

    def _nearside(self, minio: str, *options: str) -> Engine:
        command = [str(self.runner.testbed.nearside), "--format=csv", *options]
        return Engine(command, servers.s3_variables(minio))

    def _check(self, csv: str) -> None:
        rows = map(long_logs.needed(self.files).row, range(ROWS_WANTED))
        if csv.split() != ["total", str(sum(row["amount"] for row in rows))]:
            raise BenchError(f"the sum is wrong: {csv}")


def _sum(url: str, condition: str) -> str:
    return f"SELECT sum(amount) AS total FROM '{url}' WHERE {condition}"
