"""Spark reads the Delta and Iceberg tables that Nearside makes and appends to, in MinIO."""

import contextlib
import functools
import operator
import subprocess
import tempfile
import time
import unittest
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
from pyspark.sql import functions

import command
import queries
import servers
from samples import SCALARS, TEXTS
from servers import BUCKET, PATIENCE_SECONDS, S3_VARIABLES
from tools import spark
from values import Value, columns_of, differences, plain, rank

STEPS = 8
NESTED = {
    "record": pa.array([{"n": 1, "inner": {"text": "a"}}, {"n": None, "inner": None}]),
    "list": pa.array([[], [{"n": 1}, None]]),
    "map": pa.array([[], [("k", 1), ("none", None)]], pa.map_(pa.string(), pa.int64())),
}
KEYS = {
    # Delta's log cannot tell an empty partition value from NULL.
    "text": pa.array(["a/b c", "k=v%20+", "NULL", "é:日本語", TEXTS[-1][:3]]),
    "day": pa.array([date(1969, 12, 31), date(2024, 2, 29)]),
    "number": pa.array([-7, 0, 12]),
    "amount": SCALARS["decimal4"],
    "zoned": SCALARS["zoned_us"][5:8],
}


def rising(columns):
    """Rows in which all columns rise together, and one of NULLs.

    So the two rows of a file are its bounds, and one filter tries the bounds of every column.
    """
    spread = {"id": pa.array(range(STEPS + 1))}
    for name, values in columns.items():
        order = range(len(values))
        if not pa.types.is_nested(values.type):
            order = sorted(order, key=lambda at: rank(plain(values[at])))
        taken = [order[step * (len(order) - 1) // (STEPS - 1)] for step in range(STEPS)]
        spread[name] = values.take(pa.array([*taken, None]))
    return pa.table(spread)


def numbered(*ids):
    return pa.table({"id": pa.array(ids, pa.int64()), "text": [f"row {id}" for id in ids]})


def matching(frame, columns, row):
    """Spark's condition that each plain column has its value in that row."""
    conditions = []
    for field in frame.schema:
        column, value = frame[field.name], columns[field.name][row]
        if value is None:
            conditions.append(column.isNull())
        elif not isinstance(value, list | dict):
            text = value.text if isinstance(value, Value) else value
            constant = functions.lit(text if isinstance(text, bytes) else str(text))
            conditions.append(column == constant.cast(field.dataType))
    return functools.reduce(operator.and_, conditions)


class Appends:
    """The tests of both formats. Each has its own table."""

    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.name = self._testMethodName[5:30]
        self.variables = S3_VARIABLES

    def select(self, rows):
        file = tempfile.mkdtemp(dir=self.home) + "/rows.parquet"
        pyarrow.parquet.write_table(rows, file)
        return f"SELECT * FROM '{file}'"

    def insert(self, rows):
        return f"INSERT INTO {self.ours} {self.select(rows)}"

    def nearside(self, *statements):
        options = ["--no-cache", "--threads", "1", *self.options()]
        answers = command.run(self.home, statements, *options, variables=self.variables)
        self.assertEqual([answer.error for answer in answers if answer.error], [])
        return answers

    def in_spark(self):
        # The session remembers a table's snapshot.
        spark().sql(f"REFRESH TABLE {self.theirs}")
        return spark().table(self.theirs)

    def assert_both_read(self, rows):
        expected = columns_of(rows)
        self.assertEqual(differences(columns_of(self.in_spark().toArrow()), expected), [], "Spark")
        sql, read = queries.copied(f"SELECT * FROM {self.ours}", self.home / "read.arrow")
        self.nearside(sql)
        self.assertEqual(differences(read(), expected), [], "Nearside")
        (self.home / "read.arrow").unlink()

    def assert_spark_prunes_rightly(self, rows, partitions=""):
        self.nearside(self.create(self.select(rows[:2]), partitions))
        first_files = {key for key in servers.keys(self.folder) if key.endswith(".parquet")}
        self.nearside(*(self.insert(rows[at : at + 2]) for at in range(2, len(rows), 2)))
        self.assert_both_read(rows)

        def assert_finds(ids):
            frame, columns = self.in_spark(), columns_of(rows)
            condition = functools.reduce(operator.or_, (matching(frame, columns, it) for it in ids))
            found = frame.where(condition).select("id").collect()
            self.assertEqual(sorted(row.id for row in found), list(ids))

        for bound in (0, 1):
            assert_finds(range(bound, len(rows), 2))
        # Only by the statistics can Spark do without these files.
        self.assertTrue(first_files)
        for key in first_files:
            servers.s3().delete_file(key)
        self.assertEqual(len(self.in_spark().where("id >= 2").collect()), len(rows) - 2)

    @contextlib.contextmanager
    def held_in_mid_commit(self, rows, forwards_first=False):
        """A process that has written its files and sent its commit, and the proxy that holds it."""
        with servers.HoldingProxy(self.committer(), self.commit, forwards_first) as proxy:
            options, variables = self.through(proxy.url)
            with subprocess.Popen(
                [command.BINARY, "--no-cache", *options, "-c", self.insert(rows)],
                env=variables | {"HOME": str(self.home)},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ) as writer:
                try:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                    while not proxy.holding.wait(0.02):
                        if writer.poll() is not None:
                            self.fail(f"no commit was sent: {writer.stdout.read().decode()}")
                        self.assertLess(time.monotonic(), deadline, "no commit was sent")
                    yield writer, proxy
                finally:
                    writer.kill()

    def test_all_types_with_their_statistics(self):
        self.assert_spark_prunes_rightly(rising(SCALARS | NESTED))

    def test_partitions(self):
        self.assert_spark_prunes_rightly(rising(KEYS), f"PARTITIONED BY ({self.partitions})")

    def test_in_turn_with_spark(self):
        made = "SELECT id, concat('row ', id) AS old FROM range(0, 4, 1, 1)"
        spark().sql(f"CREATE TABLE {self.theirs} {self.with_deletion_vectors} AS {made}")
        spark().sql(f"ALTER TABLE {self.theirs} RENAME COLUMN old TO text")
        self.nearside(self.insert(numbered(4, 5)))
        self.in_spark()
        spark().sql(f"DELETE FROM {self.theirs} WHERE id IN (1, 5)")
        self.nearside(self.insert(numbered(6)))
        self.assert_both_read(numbered(0, 2, 3, 4, 6))

    def test_the_loser_of_a_race_commits_after_the_winner(self):
        self.nearside(self.create(self.select(numbered(0))))
        with self.held_in_mid_commit(numbered(1)) as (loser, proxy):
            self.nearside(self.insert(numbered(2)))
            proxy.released.set()
            output, _ = loser.communicate(timeout=PATIENCE_SECONDS)
            self.assertEqual(loser.returncode, 0, output)
        self.assertEqual(proxy.statuses, [self.conflict, 200])
        self.assert_both_read(numbered(0, 1, 2))

    def test_a_killed_writer_leaves_all_of_its_rows_or_none(self):
        self.nearside(self.create(self.select(numbered(0))))
        with self.held_in_mid_commit(numbered(1, 2)) as (writer, proxy):
            writer.kill()
        self.assertEqual(proxy.statuses, [])
        self.assert_both_read(numbered(0))
        with self.held_in_mid_commit(numbered(3, 4), forwards_first=True) as (writer, proxy):
            writer.kill()
        self.assertEqual(proxy.statuses, [200])
        self.nearside(self.insert(numbered(5)))
        self.assert_both_read(numbered(0, 3, 4, 5))


class DeltaAppends(Appends, unittest.TestCase):
    partitions = "text, day, number, amount, zoned"
    with_deletion_vectors = """USING delta TBLPROPERTIES (
        'delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name')"""
    commit, conflict = r"/_delta_log/\d{20}\.json$", 412

    def setUp(self):
        super().setUp()
        self.folder = f"appended/{self.name}"
        self.ours = f"'s3://{BUCKET}/{self.folder}'"
        self.theirs = f"delta.`s3a://{BUCKET}/{self.folder}`"

    def create(self, select, partitions=""):
        return f"CREATE TABLE made USING DELTA {partitions} LOCATION {self.ours} AS {select}"

    def options(self):
        return []

    def committer(self):
        return servers.ENDPOINT

    def through(self, proxy):
        return [], S3_VARIABLES | {"AWS_ENDPOINT_URL": proxy}


class IcebergAppends(Appends, unittest.TestCase):
    partitions = "truncate(3, text), month(day), bucket(4, number), amount, hour(zoned)"
    with_deletion_vectors = """USING iceberg TBLPROPERTIES (
        'format-version' = '3', 'write.delete.mode' = 'merge-on-read')"""
    commit, conflict = r"/tables/\w+$", 409

    def setUp(self):
        super().setUp()
        self.use_namespace("appended")

    def use_namespace(self, namespace):
        self.folder = f"iceberg/{servers.namespace(namespace)}/{self.name}"
        self.ours = self.theirs = f"lake.{namespace}.{self.name}"

    def create(self, select, partitions=""):
        return f"CREATE TABLE {self.ours} {partitions} AS {select}"

    def options(self):
        return ["--iceberg", f"lake={servers.catalog()}"]

    def committer(self):
        return servers.catalog()

    def through(self, proxy):
        return ["--iceberg", f"lake={proxy}"], S3_VARIABLES

    def test_vended_credentials_do_what_our_own_may_not(self):
        self.variables = S3_VARIABLES | {"AWS_ACCESS_KEY_ID": "nobody"}
        self.use_namespace("vended")
        self.nearside(self.create(self.select(numbered(0))), self.insert(numbered(1)))
        self.assert_both_read(numbered(0, 1))

        file = servers.ask_catalog(f"namespaces/vended/tables/{self.name}")["metadata-location"]
        direct = [f"SELECT * FROM '{file}'"]
        [refused] = command.run(self.home, direct, "--no-cache", variables=self.variables)
        self.assertTrue(refused.error)
        self.variables = S3_VARIABLES
        self.assertEqual(len(self.nearside(*direct)[0].rows), 2)
