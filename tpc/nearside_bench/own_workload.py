"""A user's folder of tables and file of queries, and the generated tables that are not TPC's."""

import argparse
import hashlib
import json
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import duckdb
import sqlglot

from . import peer, ties
from .answers import Row
from .peer import quoted
from .processes import BenchError, progress
from .tools import WORK
from .workloads import Query, Workload

GENERATED = {"clicks": "hits", "groups": "x_group"}
PEERS = ("duckdb", "hyper")
GENERATORS = Path(__file__).with_name("generators")
EXTENSIONS = {".parquet", ".csv", ".tsv", ".json", ".jsonl", ".ndjson"}


def chosen_by(options: argparse.Namespace) -> Workload:
    queries = read_queries(options.sql)
    texts = peer_texts(queries, options.duckdb_sql)
    queries = [replace(query, duckdb_sql=texts[query.name]) for query in queries]
    folder = (options.tables or generate(options.generate, options.scale)).resolve()
    return Workload(folder, queries, queries[0], queries[0], [], own_tables=tables_in(folder))


@dataclass
class Oracle:
    """A DuckDB for the answers that may be ties. What it says is kept between runs."""

    workload: Workload

    def difference(self, sql: str, expected: str, actual: str) -> str | None:
        try:
            return ties.difference(sql, expected, actual, self._ask)
        except duckdb.Error as error:
            return f"it differs, and other answers cannot be checked: {error}"

    def _ask(self, sql: str) -> list[Row]:
        digest = hashlib.sha256(sql.encode()).hexdigest()
        path = WORK / "answers" / self.workload.name / f"ties-{digest[:16]}.json"
        if not path.exists():
            # DuckDB warns of a copy, which matters little where nothing is timed.
            with warnings.catch_warnings(action="ignore"):
                rows = peer.rows_of(self._execute(sql))[1:]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".partial").write_text(json.dumps(rows))
            path.with_suffix(".partial").replace(path)
        return list(json.loads(path.read_text()))

    @cached_property
    def _execute(self) -> peer.Execute:
        options = argparse.Namespace(httpfs=None, no_cache=False, load=False)
        tables = {name: str(path) for name, path in self.workload.tables.items()}
        _, execute = peer.duckdb_engine(options, tables)
        for statement in ties.SETTINGS:
            execute(statement)
        return execute


def generate(name: str, millions: float) -> Path:
    """The folder of a generated table, which is kept between runs."""
    folder, table = WORK / "data" / f"{name}-sf{millions:g}", GENERATED[name]
    file = folder / f"{table}.parquet"
    if not file.exists():
        progress(f"generating {file}")
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder.with_name(f"{folder.name}.partial")
        select = (GENERATORS / f"{table}.sql").read_text()
        with duckdb.connect() as connection:
            connection.execute((GENERATORS / "macros.sql").read_text())
            connection.execute(f"SET VARIABLE row_count = {round(millions * 1e6)}")
            connection.execute(f"COPY ({select}) TO {quoted(str(partial))} (FORMAT parquet)")
        partial.replace(file)
    return folder


def tables_in(folder: Path) -> dict[str, Path]:
    """The files, and the folders of Parquet files, that every engine can read."""
    tables = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")):
            continue
        has_log = (path / "_delta_log").exists() or any(path.glob("metadata/*.metadata.json"))
        if path.is_file() and path.suffix in EXTENSIONS:
            tables[path.stem] = path
        elif any(path.rglob("*.parquet")) and not has_log:
            tables[path.name] = path
        else:
            progress(f"the peers will not read {path}")
    if not tables:
        raise BenchError(f"{folder} has no tables")
    return tables


def read_queries(path: Path) -> list[Query]:
    """A file's queries are q1, q2 and so on. In a folder each has the name of its file."""
    if not path.is_dir():
        queries = [Query(f"q{n}", sql) for n, sql in enumerate(_statements(path), start=1)]
    else:
        queries = []
        for file in sorted(path.glob("*.sql"), key=lambda file: (len(file.name), file.name)):
            if len(statements := _statements(file)) != 1:
                raise BenchError(f"{file} must hold one query")
            queries.append(Query(file.stem, statements[0]))
    if not queries:
        raise BenchError(f"{path} has no queries")
    return queries


def peer_texts(queries: list[Query], path: Path | None) -> dict[str, str]:
    """The text that a peer runs for each query. A folder need have only those that differ."""
    texts = {query.name: query.sql for query in queries}
    if path is None:
        return texts
    own = {query.name: query.sql for query in read_queries(path)}
    if not (own.keys() <= texts.keys() if path.is_dir() else own.keys() == texts.keys()):
        raise BenchError(f"the {len(own)} queries of {path} do not match the {len(texts)} of --sql")
    return texts | own


def _statements(file: Path) -> list[str]:
    """Without comments, so that only a statement's end is a semicolon at the end of a line."""
    text = file.read_text()
    try:
        tokens = sqlglot.tokenize(text, read="duckdb")
    except sqlglot.TokenError as error:
        raise BenchError(f"{file}: {error}") from error
    statements, end = [""], 0
    for token in tokens:
        if token.token_type == sqlglot.TokenType.SEMICOLON:
            statements.append("")
        else:
            gap = " " if token.start > end else ""
            statements[-1] += gap + text[max(token.start, end) : token.end + 1]
        end = token.end + 1
    return [statement.strip() for statement in statements if statement]
