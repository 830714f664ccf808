"""MinIO with the latency of S3 and its limit on a connection, and no storage node."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from . import layouts, servers
from .results import CaseResult
from .runner import Runner
from .session import Engine
from .workloads import Query, size_of


@dataclass
class Bucket:
    runner: Runner
    scratch: Path
    layout: str
    cache_size: str | None

    def first_pass(self, case: CaseResult, queries: Sequence[Query]) -> None:
        self._prepare(queries)
        for name in ("nearside", "duckdb"):
            self._measure(case, name, queries)
        for quantity in ("seconds", "bytes", "requests"):
            case.add_ratio(quantity, "nearside", "duckdb")

    def full_scan(self, case: CaseResult) -> None:
        testbed = self.runner.testbed
        tables = testbed.workload.tables
        widest = max(
            tables, key=lambda it: (len(layouts.dataset(tables[it]).schema), size_of(tables[it]))
        )
        query = layouts.full_scan(widest, tables[widest])
        self._prepare([query])
        for name in ("nearside", "duckdb"):
            before = testbed.link.busy_seconds()
            self._measure(case, name, [query])
            busy = testbed.link.busy_seconds() - before
            for series in case.series:
                if series.engine == name and series.total:
                    share = busy / series.total["seconds"]
                    case.figures[f"share of the link that {name} keeps busy on {widest}"] = share
        case.add_ratio("seconds", "nearside", "duckdb")

    def _prepare(self, queries: Sequence[Query]) -> None:
        self.runner.reference_answers(queries)
        _ = self._stored

    def _measure(self, case: CaseResult, name: str, queries: Sequence[Query]) -> None:
        self.runner.measure(case, name, partial(self._engine, name), queries)
        shutil.rmtree(self.scratch / "bucket", ignore_errors=True)

    def _engine(self, name: str) -> Engine:
        testbed, (prefix, tables) = self.runner.testbed, self._stored
        if name == "duckdb":
            return testbed.duckdb_on_s3(prefix, tables)
        size = ["--cache-size", self.cache_size] if self.cache_size else []
        return testbed.nearside_on_s3(prefix, "--cache-dir", str(self.scratch / "bucket"), *size)

    @cached_property
    def _stored(self) -> tuple[str, dict[str, str]]:
        """The prefix in the bucket, and each table's path under it."""
        testbed = self.runner.testbed
        workload, _ = testbed.workload, testbed.minio_address
        tables = workload.tables
        if self.layout == "large":
            servers.upload(workload)
            paths = {name: it.name + "/" * it.is_dir() for name, it in tables.items()}
            return workload.name, paths
        prefix = f"{workload.name}-{self.layout}"
        sizes = {name: size_of(table) for name, table in tables.items()}
        for name, files in layouts.file_counts(sizes, layouts.LAYOUTS[self.layout]).items():
            folder = f"{servers.BUCKET}/{prefix}/{name}"
            layouts.write(tables[name], servers.s3(), folder, files, "snappy")
        return prefix, {name: f"{name}/" for name in tables}
