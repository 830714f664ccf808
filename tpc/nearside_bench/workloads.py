"""Tables and queries. A further suite is one more function that returns a `Workload`."""

import re
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet

from .processes import BenchError, progress, run
from .tools import WORK


@dataclass(frozen=True)
class Query:
    name: str
    sql: str


@dataclass(frozen=True)
class Workload:
    folder: Path
    """Holds one Parquet file for each table."""
    queries: list[Query]
    scan: Query
    """Filters and aggregates the largest table."""
    lookup: Query
    """Selects a few rows from all over the largest table."""
    certify: Callable[[Query, Path], None]
    """Raises `BenchError` if the suite has an official answer and this CSV file is not it."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.parquet"))

    def select(self, names: Iterable[str]) -> list[Query]:
        """The queries with these names, such as `q6` or `6`."""
        known = {query.name.removeprefix("q"): query for query in self.queries}
        try:
            return [known[name] for name in dict.fromkeys(name.lstrip("qQ") for name in names)]
        except KeyError as name:
            raise BenchError(f"there is no query {name}") from None

    def touched_bytes(self, queries: Iterable[Query]) -> int:
        """The size in Parquet of the columns that the queries name. No two tables share a name."""
        words = {word for query in queries for word in re.findall(r"\w+", query.sql)}
        footers = map(pyarrow.parquet.read_metadata, self.files)
        groups = (footer.row_group(i) for footer in footers for i in range(footer.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(group.num_columns))
        return sum(chunk.total_compressed_size for chunk in chunks if chunk.path_in_schema in words)


def tpch(nearside_tpc: Path, scale: float) -> Workload:
    name = f"tpch-sf{scale:g}"
    data, sql = WORK / "data" / name, WORK / "queries" / name
    progress(f"preparing {data}")
    run([nearside_tpc, "generate", f"--scale={scale}", data])
    run([nearside_tpc, "queries", f"--scale={scale}", sql])
    queries = [Query(f"q{n}", (sql / f"q{n}.sql").read_text().rstrip(";\n")) for n in range(1, 23)]

    def certify(query: Query, answer: Path) -> None:
        if scale == 1 and query in queries:
            number = query.name.removeprefix("q")
            run([nearside_tpc, "check", number, answer], stderr=subprocess.PIPE)

    one_date = (
        "SELECT l_orderkey, l_shipdate, l_linenumber FROM lineitem WHERE l_shipdate = '1995-01-17'"
    )
    return Workload(data, queries, queries[5], Query("one-date", one_date), certify)


SUITES = {"tpch": tpch}
