"""Runs DuckDB or DataFusion the way the benchmark drives `nearside`.

Statements come on standard input and results leave as CSV on standard output, each followed by a
line in the statistics file. It imports nothing from its package: a second Python also runs it.
"""

import argparse
import csv
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow

Execute = Callable[[str], pyarrow.Table]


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
        kind, literal = "TABLE" if options.load else "VIEW", url.replace("'", "''")
        connection.execute(f"CREATE {kind} {name} AS FROM read_parquet('{literal}')")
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


ENGINES = {"duckdb": duckdb_engine, "datafusion": datafusion_engine}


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
    parser.add_argument("--table", action="append", required=True)
    parser.add_argument("--stats", type=Path, required=True)
    parser.add_argument("--httpfs", help="DuckDB: the file of its S3 extension")
    parser.add_argument("--no-cache", action="store_true", help="DuckDB: keep no file in memory")
    parser.add_argument("--load", action="store_true", help="DuckDB: load the tables first")
    options = parser.parse_args()

    tables = {name: f"{options.data}/{name}.parquet" for name in options.table}
    version, execute = ENGINES[options.engine](options, tables)
    with options.stats.open("a") as stats:
        for sql in statements():
            start = time.perf_counter()
            try:
                result = execute(sql)
            except Exception as error:
                print(json.dumps({"error": str(error)}), file=stats, flush=True)
                continue
            elapsed_ms = (time.perf_counter() - start) * 1000
            rows = zip(*(column.to_pylist() for column in result.columns), strict=True)
            csv.writer(sys.stdout).writerows([result.column_names, *rows])
            sys.stdout.flush()
            print(
                json.dumps({"elapsed_ms": elapsed_ms, "version": version}), file=stats, flush=True
            )


if __name__ == "__main__":
    main()
