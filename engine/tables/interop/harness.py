"""Checks that Nearside reads a table as its writer does, on every path."""

import collections
import re
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import command
import queries
from samples import DECLARED_PARTITIONS, DECLARED_TYPES
from values import columns_of

OPTIONS = {
    "plain": ["--no-cache", "--threads", "2"],
    "cached": ["--cache-dir", "cache", "--cache-size", "64MiB", "--threads", "1"],
    "pushed": ["--no-cache", "--pushdown", "always", "--threads", "1"],
}


def took(path, cost, has_log):
    is_cached, is_pushed = cost["cache_bytes"] > 0, cost["pushed_row_groups"] > 0
    if path == "cached":
        # A stream's log is always read from the store.
        return is_cached and (has_log or cost["storage_bytes"] == 0)
    return not is_cached and is_pushed == (path == "pushed")


class LakeCase(unittest.TestCase):
    """Has a `lake` folder, which a storage node serves."""

    @classmethod
    def setUpClass(cls):
        cls.home = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.lake = cls.home / "lake"
        cls.lake.mkdir()
        cls.node = cls.enterClassContext(command.storage_node(cls.lake))

    def assert_reads(self, location, expected, **how):
        """`expected` is the Arrow table that the writer reads from `location`."""
        with self.subTest(location.name):
            self.assertGreater(expected.num_rows, 0)
            columns = columns_of(expected)
            # Other formats have only one path.
            paths = ["plain"] if "stored_as" in how else list(OPTIONS)
            with ThreadPoolExecutor() as pool:
                found = pool.map(lambda path: self.faults(path, location, columns, **how), paths)
            where = collections.defaultdict(list)
            for path, faults in zip(paths, found, strict=True):
                for fault in dict.fromkeys(faults):
                    where[fault].append(path)
            if where:
                self.fail("".join(f"\n{', '.join(on)}: {fault}" for fault, on in where.items()))

    def assert_reads_declared_partitions(self, location, expected):
        columns = ", ".join(f"{name} {kind}" for name, kind in DECLARED_TYPES.items())
        declared = f"({columns}) PARTITIONED BY ({', '.join(DECLARED_PARTITIONS)})"
        self.assert_reads(location, expected, declared=declared, partitions=DECLARED_PARTITIONS)

    def faults(
        self,
        path,
        location,
        columns,
        *,
        stored_as="PARQUET",
        declared="",
        partitions=(),
        turn=None,
        may_refuse=None,
    ):
        """`declared` has clauses of the table's definition. `may_refuse` matches a fair error."""
        folder = Path(tempfile.mkdtemp(dir=self.home))
        root = self.node if path == "pushed" else self.lake
        options, setup, table = [*OPTIONS[path], "--data", f"{root}/"], [], location.stem
        if declared:
            table, url = "declared_table", f"{root}/{location.name}" + "/" * location.is_dir()
            definition = f"{table} {declared} STORED AS {stored_as} LOCATION '{url}'"
            setup.append(f"CREATE EXTERNAL TABLE {definition}")
        if path == "cached":
            setup.append(f"CACHE TABLE {table}")
        asked = [
            *queries.whole_rows(table, columns, folder),
            *queries.filters(table, columns, partitions, turn),
        ]
        if turn is None:
            asked.append(queries.aggregates(table, columns, folder))
        answers = command.run(folder, [query.sql for query in asked], *options, setup=setup)
        has_log = (location / "_spark_metadata").exists()
        faults, errors = [], {}
        for query, answer in zip(asked, answers, strict=True):
            if answer.error:
                if not (may_refuse and re.search(may_refuse, answer.error)):
                    message = answer.error.replace(f"{str(root).lstrip('/')}/", "")
                    errors.setdefault(message, f"{query.subject}: {message:.300}")
                continue
            faults += [f"{query.subject}: {fault}" for fault in query.faults(answer.rows)]
            if query.must_scan and not took(path, answer.cost, has_log):
                faults.append(f"{query.subject}: the path was not taken: {answer.cost}")
        return [*errors.values(), *faults]
