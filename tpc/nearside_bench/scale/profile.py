"""What one run measured. It is all that the model knows of a workload."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class QueryRun:
    name: str
    plan: str
    """From `EXPLAIN ANALYZE VERBOSE`, which leaves out scalar subqueries. The totals have them."""
    worker_seconds: float
    """The processor time of all workers."""
    coordinator_seconds: float
    store_bytes: int
    shuffle_bytes: int


@dataclass(frozen=True)
class Profile:
    scale: float
    workers: int
    threads: int
    """Of each worker."""
    fixed_tables: list[str]
    """Those that have the same rows at every scale."""
    key_spans: dict[str, dict[str, int]]
    """How many values lie between the bounds of each integer column, by table."""
    queries: list[QueryRun]

    def key_span(self, column: str, scale: float) -> float | None:
        for table, spans in self.key_spans.items():
            if column in spans:
                return spans[column] * self.growth(table, scale)
        return None

    def growth(self, table: str, scale: float) -> float:
        return 1 if table in self.fixed_tables else scale / self.scale

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Profile":
        fields = json.loads(path.read_text())
        return Profile(**fields | {"queries": [QueryRun(**run) for run in fields["queries"]]})
