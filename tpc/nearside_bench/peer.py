"""Runs DuckDB, DataFusion or Hyper the way the benchmark drives `nearside`.

Statements come on standard input and results leave as CSV on standard output, each followed by a
line in the statistics file. It imports nothing from its package: a second Python also runs it.
"""

import argparse
import atexit
import csv
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow

Execute = Callable[[str], pyarrow.Table | list[list[object]]]
"""Gives an Arrow table, or a header and rows."""


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def duckdb_source(url: str) -> str:
    if url.endswith("/"):
        # Files of one schema, of which DuckDB need not read every footer to plan.
        return f"read_parquet({quoted(f'{url}**/*.parquet')})"
    if Path(url).is_dir():
        return f"read_parquet({quoted(f'{url}/**/*.parquet')}, union_by_name = true)"
    return f"read_parquet({quoted(url)})" if url.endswith(".parquet") else quoted(url)


def duckdb_engine(options: argparse.Namespace, tables: dict[str, str]) -> tuple[str, Execute]:
    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            # conda-forge's build of the extension carries no signature.
            "allow_unsigned_extensions": bool(options.httpfs),
        }
    )
    connection.execute("SET enable_progress_bar = false")
    if options.httpfs:
        connection.load_extension(options.httpfs)
        connection.execute(f"""CREATE SECRET (
            TYPE s3, URL_STYLE 'path', USE_SSL false,
            ENDPOINT '{urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc}',
            KEY_ID '{os.environ["AWS_ACCESS_KEY_ID"]}',
            SECRET '{os.environ["AWS_SECRET_ACCESS_KEY"]}',
            REGION '{os.environ["AWS_REGION"]}')""")
    if options.no_cache:
        connection.execute("SET enable_external_file_cache = false")
    for name, url in tables.items():
        kind, table = "TABLE" if options.load else "VIEW", quoted(name, '"')
        connection.execute(f"CREATE {kind} {table} AS FROM {duckdb_source(url)}")
    return duckdb.__version__, lambda sql: connection.execute(sql).to_arrow_table()


def datafusion_engine(options: argparse.Namespace, tables: dict[str, str]) -> tuple[str, Execute]:
    import datafusion
    from datafusion.object_store import AmazonS3

    context = datafusion.SessionContext()
    if options.data.startswith("s3://"):
        store = AmazonS3(
            bucket_name=urlsplit(options.data).netloc,
            endpoint=os.environ["AWS_ENDPOINT_URL"],
            access_key_id=os.environ["AWS_ACCESS_KEY_ID"],
            secret_access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
            region=os.environ["AWS_REGION"],
            allow_http=True,
        )
        context.register_object_store("s3://", store)
    for name, url in tables.items():
        context.register_parquet(name, url)
    return datafusion.__version__, lambda sql: context.sql(sql).to_arrow_table()


def hyper_engine(options: argparse.Namespace, tables: dict[str, str]) -> tuple[str, Execute]:
    import tableauhyperapi as hyper

    folder = Path(tempfile.mkdtemp(prefix="hyper-", dir=options.scratch))
    telemetry = hyper.Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU
    process = hyper.HyperProcess(telemetry, parameters={"log_config": ""})
    atexit.register(process.close)
    connection = hyper.Connection(process.endpoint, folder / "db.hyper", hyper.CreateMode.CREATE)
    atexit.register(connection.close)
    flat = folder / "flat.parquet"
    for name, url in tables.items():
        write_flat(url, flat)
        table = quoted(name.lower(), '"')
        source = f"external({quoted(str(flat))})"
        connection.execute_command(f"CREATE TABLE {table} AS SELECT * FROM {source}")
        flat.unlink()

    def execute(sql: str) -> list[list[object]]:
        with connection.execute_query(sql) as result:
            return [[column.name.unescaped for column in result.schema.columns], *result]

    return hyper.__version__, execute


def write_flat(url: str, target: Path) -> None:
    """Hyper reads nothing nested, so the field `a.b` becomes `a_b`, and lists are left out."""
    import duckdb

    def leaves(path: list[str], kind: pyarrow.DataType) -> Iterator[str]:
        if pyarrow.types.is_struct(kind):
            for field in kind:
                yield from leaves([*path, field.name], field.type)
        elif not pyarrow.types.is_nested(kind):
            value = ".".join(quoted(part, '"') for part in path)
            yield value + " AS " + quoted("_".join(path), '"')

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        source = duckdb_source(url)
        schema = connection.sql(f"FROM {source} LIMIT 0").to_arrow_table().schema
        columns = ", ".join(leaf for field in schema for leaf in leaves([field.name], field.type))
        connection.execute(f"COPY (SELECT {columns} FROM {source}) TO {quoted(str(target))}")


ENGINES = {"duckdb": duckdb_engine, "datafusion": datafusion_engine, "hyper": hyper_engine}


def cell(value: object, null: str = "") -> str:
    """A value as `nearside` writes it."""
    if value is None:
        return null
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k}: {cell(v, 'NULL')}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(cell(member, "NULL") for member in value) + "]"
    if hasattr(value, "months") and hasattr(value, "days"):
        nanos = getattr(value, "nanoseconds", 0) + 1000 * getattr(value, "microseconds", 0)
        return f"{value.months} mons {value.days} days {Decimal(nanos).scaleb(-9):f} secs"
    return str(value)


def rows_of(result: pyarrow.Table | list[list[object]]) -> list[list[str]]:
    """The header and the rows, as text."""

    def values(column: pyarrow.ChunkedArray) -> list[object]:
        # Python's own times have no nanoseconds.
        is_time = pyarrow.types.is_timestamp(column.type) or pyarrow.types.is_time(column.type)
        return list((column.cast(pyarrow.string()) if is_time else column).to_pylist())

    if not isinstance(result, list):
        result = [result.column_names, *zip(*map(values, result.columns), strict=True)]
    return [list(map(cell, row)) for row in result]


def statements() -> Iterator[str]:
    statement = ""
    for line in sys.stdin:
        statement += line
        if line.endswith(";\n"):
            yield statement
            statement = ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("--data", required=True, help="the folder of the tables' files")
    parser.add_argument("--source", action="append", nargs=2, default=[], metavar=("TABLE", "PATH"))
    parser.add_argument("--scratch", help="Hyper: the folder for its database")
    parser.add_argument("--stats", type=Path, required=True)
    parser.add_argument("--httpfs", help="DuckDB: the file of its S3 extension")
    parser.add_argument("--no-cache", action="store_true", help="DuckDB: keep no file in memory")
    parser.add_argument("--load", action="store_true", help="DuckDB: load the tables first")
    options = parser.parse_args()

    version, execute = ENGINES[options.engine](options, dict(options.source))
    with options.stats.open("a") as stats:
        for sql in statements():
            start = time.perf_counter()
            try:
                result = execute(sql)
            except Exception as error:
                print(json.dumps({"error": str(error)}), file=stats, flush=True)
                continue
            elapsed_ms = (time.perf_counter() - start) * 1000
            csv.writer(sys.stdout).writerows(rows_of(result))
            sys.stdout.flush()
            print(
                json.dumps({"elapsed_ms": elapsed_ms, "version": version}), file=stats, flush=True
            )


if __name__ == "__main__":
    main()
