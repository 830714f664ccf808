"""Checks that Nearside reads each snapshot of a table in MinIO as Spark did, on every path."""

import contextlib
import datetime
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

import command
import queries
import servers
from command import BINARY
from queries import Query
from servers import BUCKET, S3_VARIABLES
from values import columns_of

PATHS = ("plain", "cached", "pushed", "workers")


class Snapshot(NamedTuple):
    # None for the table as it is now.
    version: int | None
    time: datetime.datetime | None
    rows: pa.Table


def source(name, version=None):
    """A Delta table is in the folder `delta`, and an Iceberg table in the namespace `db`."""
    table = name if name.startswith("delta") else f"lake.db.{name}"
    return table if version is None else f"{table} VERSION AS OF {version}"


def finding(name):
    """The options with which `source` finds the table."""
    if name.startswith("delta"):
        return ["--data", f"s3://{BUCKET}/delta/"]
    return ["--iceberg", f"lake={servers.catalog()}"]


@contextlib.contextmanager
def paths():
    """The options of each path, with its servers running."""
    with contextlib.ExitStack() as cleanup:
        variables = S3_VARIABLES | {"HOME": cleanup.enter_context(tempfile.TemporaryDirectory())}

        def start(*arguments):
            own = [BINARY, *arguments, "--listen", "127.0.0.1:0", "--no-cache", "--threads", "1"]
            return cleanup.enter_context(command.server(own, variables))

        node = f"s3://{BUCKET}={start('storage', '--root', f's3://{BUCKET}')}"
        workers = ",".join(start("worker", "--transport", "tcp") for _ in range(2))
        yield {
            "plain": ["--no-cache", "--threads", "2"],
            "cached": ["--cache-dir", "cache", "--cache-size", "64MiB", "--threads", "1"],
            "pushed": ["--no-cache", "--pushdown", "always", "--ndp", node, "--threads", "1"],
            "workers": ["--no-cache", "--workers", workers, "--transport", "tcp", "--threads", "2"],
        }


def shortcuts(table, ids):
    """What a log's counts and bounds could answer, or cut short, if no row had been deleted."""
    ids, most = sorted(ids), len(ids) - 1
    expected = {
        f"SELECT count(*) FROM {table}": [len(ids)],
        f"SELECT min(id) FROM {table}": ids[:1],
        f"SELECT max(id) FROM {table}": ids[-1:],
        f"SELECT id FROM {table} ORDER BY id LIMIT 2": ids[:2],
        f"SELECT id FROM {table} LIMIT 2": 2,
        f"SELECT id FROM {table} LIMIT {most}": most,
    }

    def faults(rows):
        for at, (sql, wanted) in enumerate(expected.items()):
            found = sorted(row["n"] for row in rows if row["test"] == at)
            # A LIMIT with no order may give any rows that exist.
            is_any = len(found) == len(set(found) & set(ids)) == wanted
            if found != wanted and not is_any:
                yield f"{sql} gives {found}, not {wanted} of {ids}"

    scans = (f"SELECT {at} AS test, n FROM ({sql}) s(n)" for at, sql in enumerate(expected))
    return Query("counts, bounds and limits", " UNION ALL ".join(scans), faults)


def filters(table, columns, turn):
    """One condition on each column and each field. The next `turn` gives each another."""
    named = [(command.quoted(name), values) for name, values in columns.items()]
    named += [part for column in named for part in queries.parts(*column)]
    choices = (queries.conditions(*each) for each in named)
    tests = [choice[(at + turn) % len(choice)] for at, choice in enumerate(choices)]
    return queries.filtered(table, "each column", columns["id"], tests)


def only_cached(table):
    """The statement's own counts cannot tell, since the log comes through the cache too."""

    def faults(rows):
        cached, read = (
            sum(map(int, re.findall(rf"\brow_groups_{way}=(\d+)", str(rows))))
            for way in ("cached", "read")
        )
        return [] if cached and not read else [f"{cached} row groups are cached, and {read} read"]

    return Query("the path", f"EXPLAIN ANALYZE SELECT * FROM {table} WHERE id % 5 < 3", faults)


def took(path, cost):
    counts = {"cached": "cache_bytes", "pushed": "pushed_row_groups", "workers": "shuffle_bytes"}
    return all((cost[count] > 0) == (path == other) for other, count in counts.items())


def questions(table, snapshot, path, turn, folder):
    columns = columns_of(snapshot.rows)
    yield from queries.whole_rows(table, columns, folder)
    yield shortcuts(table, columns["id"])
    yield filters(table, columns, turn)
    yield queries.aggregates(table, columns, folder)
    if path == "cached":
        yield only_cached(table)


def travels(name, snapshots, folder):
    """The history lists the snapshots, and the time of one in the middle leads to its rows."""
    versions = sorted(it.version for it in snapshots[:-1])

    def faults(rows):
        found = sorted(row["version"] for row in rows)
        return [] if found == versions else [f"the versions are {found}, not {versions}"]

    yield Query("history", f"SELECT version FROM table_history('{source(name)}')", faults)
    if (middle := snapshots[len(snapshots) // 2]).time:
        table = f"{source(name)} TIMESTAMP AS OF '{middle.time}'"
        yield next(queries.whole_rows(table, columns_of(middle.rows), folder))


def faults(name, snapshots, path, options):
    """What is wrong on one path, which takes one process unless a statement fails."""
    with tempfile.TemporaryDirectory() as home:
        options, asked = [*options, *finding(name)], []
        tables = [source(name, snapshot.version) for snapshot in snapshots]
        for at, (table, snapshot) in enumerate(zip(tables, snapshots, strict=True)):
            (folder := Path(home) / str(at)).mkdir()
            turn = at + PATHS.index(path)
            asked += [(table, it) for it in questions(table, snapshot, path, turn, folder)]
        if path == "plain":
            asked += [(name, it) for it in travels(name, snapshots, Path(home))]
        if path == "cached":
            # The fills are complete when this process ends.
            filling = [f"SELECT * FROM {table}" for table in tables]
            command.run(home, filling, *options, variables=S3_VARIABLES)
        setup = ["SET nearside.min_distributed_bytes = 0"] * (path == "workers")
        statements = [query.sql for _, query in asked]
        answers = command.run(home, statements, *options, setup=setup, variables=S3_VARIABLES)
        found = []
        for (table, query), answer in zip(asked, answers, strict=True):
            wrong = [answer.error] if answer.error else list(query.faults(answer.rows))
            if not wrong and query.must_scan and not took(path, answer.cost):
                wrong.append(f"the path was not taken: {answer.cost}")
            found += [f"{path}: {table}: {query.subject}: {fault:.400}" for fault in wrong]
        return found
