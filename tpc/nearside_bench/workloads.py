"""Tables and queries. A further suite is one more function that returns a `Workload`."""

import hashlib
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet

from . import tpcds_queries
from .processes import BenchError, progress, run
from .tools import WORK


@dataclass(frozen=True)
class Query:
    name: str
    sql: str
    variant_of: "Query | None" = None
    """The query whose answer this one must give."""
    duckdb_sql: str | None = None
    """Where DuckDB needs other words."""

    def text(self, is_for_duckdb: bool) -> str:
        return self.duckdb_sql if is_for_duckdb and self.duckdb_sql else self.sql


class Column(NamedTuple):
    table: str
    name: str


ForeignKey = tuple[Column, Column]


@dataclass(frozen=True)
class Workload:
    folder: Path
    """Holds one Parquet file for each table."""
    queries: list[Query]
    scan: Query
    """Filters and aggregates the largest table."""
    lookup: Query
    """Selects a few rows from all over the largest table."""
    foreign_keys: list[ForeignKey]
    """Enough of them to generate joins from."""
    certify: Callable[[Query, Path], None] | None = None
    """Raises `BenchError` if the suite has an official answer and this CSV file is not it."""
    own_tables: Mapping[str, Path] | None = None
    """A user's files and folders, in place of the Parquet files. Queries on them may have ties."""

    @cached_property
    def name(self) -> str:
        """Names what is kept between runs, so it changes with a user's files."""
        if not self.own_tables:
            return self.folder.name
        files = (file for table in self.own_tables.values() for file in files_of(table))
        versions = repr([(str(it), it.stat().st_size, it.stat().st_mtime_ns) for it in files])
        plain = re.sub(r"[^\w.-]", "-", self.folder.name)
        return f"{plain}-{hashlib.sha256(versions.encode()).hexdigest()[:8]}"

    @property
    def tables(self) -> Mapping[str, Path]:
        return self.own_tables or {file.stem: file for file in self.files}

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.parquet"))

    @property
    def largest(self) -> Path:
        return max(self.files, key=lambda file: file.stat().st_size)

    def select(self, names: Iterable[str]) -> list[Query]:
        """The queries with these names, such as `q6`, `6` or `14a`. `14` is both its parts."""
        chosen = []
        for name in names:
            pattern = f"q{re.escape(name.lstrip('qQ'))}[ab]?"
            if not (found := [each for each in self.queries if re.fullmatch(pattern, each.name)]):
                raise BenchError(f"there is no query {name}")
            chosen += found
        return list(dict.fromkeys(chosen))

    def touched_bytes(self, queries: Iterable[Query]) -> int:
        """The size in Parquet of the columns that the queries name. No two tables share a name."""
        words = {word for query in queries for word in re.findall(r"\w+", query.sql)}
        footers = map(pyarrow.parquet.read_metadata, self.files)
        groups = (footer.row_group(i) for footer in footers for i in range(footer.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(group.num_columns))
        return sum(chunk.total_compressed_size for chunk in chunks if chunk.path_in_schema in words)


def files_of(path: Path) -> list[Path]:
    return sorted(file for file in (path, *path.rglob("*")) if file.is_file())


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in files_of(path))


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
    foreign_keys = _foreign_keys(
        "lineitem.l_orderkey orders.o_orderkey",
        "lineitem.l_partkey part.p_partkey",
        "lineitem.l_suppkey supplier.s_suppkey",
        "partsupp.ps_partkey part.p_partkey",
        "partsupp.ps_suppkey supplier.s_suppkey",
        "orders.o_custkey customer.c_custkey",
        "customer.c_nationkey nation.n_nationkey",
        "supplier.s_nationkey nation.n_nationkey",
        "nation.n_regionkey region.r_regionkey",
    )
    return Workload(data, queries, queries[5], Query("one-date", one_date), foreign_keys, certify)


def tpcds(nearside_tpc: Path, scale: float) -> Workload:
    name = f"tpcds-sf{scale:g}"
    data, folder = WORK / "data" / name, WORK / "queries" / name
    progress(f"preparing {data} and {folder}")
    statements = tpcds_queries.statements(WORK / "downloads")
    run([nearside_tpc, "generate", "--suite=tpcds", f"--scale={scale}", data])
    queries = {name: Query(name, sql) for name, sql in statements.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for query in queries.values():
        (folder / f"{query.name}.sql").write_text(f"{query.sql};\n")

    one_date = (
        "SELECT ss_ticket_number, ss_sold_date_sk, ss_item_sk FROM store_sales"
        " WHERE ss_sold_date_sk = 2451813"
    )
    foreign_keys = _foreign_keys(
        "store_sales.ss_sold_date_sk date_dim.d_date_sk",
        "store_sales.ss_item_sk item.i_item_sk",
        "store_sales.ss_customer_sk customer.c_customer_sk",
        "store_sales.ss_store_sk store.s_store_sk",
        "web_sales.ws_sold_date_sk date_dim.d_date_sk",
        "web_sales.ws_item_sk item.i_item_sk",
        "web_sales.ws_bill_customer_sk customer.c_customer_sk",
        "customer.c_current_addr_sk customer_address.ca_address_sk",
    )
    return Workload(
        data, list(queries.values()), queries["q28"], Query("one-date", one_date), foreign_keys
    )


def _foreign_keys(*pairs: str) -> list[ForeignKey]:
    return [
        (Column(*source.split(".")), Column(*to.split("."))) for source, to in map(str.split, pairs)
    ]


SUITES = {"tpch": tpch, "tpcds": tpcds}
