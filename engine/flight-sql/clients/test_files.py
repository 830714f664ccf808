"""pyarrow and DuckDB read what Nearside writes, and it reads what they write."""

import datetime
import decimal
import tempfile
import unittest
from pathlib import Path

import duckdb
import polars
import pyarrow
import pyarrow.csv
import pyarrow.dataset
import pyarrow.feather
import pyarrow.ipc
import pyarrow.json
import pyarrow.orc
import pyarrow.parquet

from harness import BINARIES, run

COUNT = 50_000
PLAIN = pyarrow.table(
    {
        "id": range(COUNT),
        "real": [number / 4 if number % 9 else None for number in range(COUNT)],
        "text": [f'é, "{number}"' for number in range(COUNT)],
        "part": [number % 3 for number in range(COUNT)],
    }
)
RICH = (
    PLAIN.append_column("money", [[decimal.Decimal(number) / 100 for number in range(COUNT)]])
    .append_column("day", [[datetime.date.fromordinal(700_000 + n) for n in range(COUNT)]])
    .append_column("list", [[[number, None][: number % 3] for number in range(COUNT)]])
)


def in_order(table, columns):
    return table.select(columns).sort_by("id").to_pylist() if table.num_rows else []


def without_views(table):
    text = table.schema.get_field_index("text")
    return table.set_column(text, "text", table["text"].cast(pyarrow.string()))


class Files(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def copy(self, source, target, how=""):
        sql = f"COPY (SELECT * FROM '{self.folder / source}') TO '{self.folder}/{target}' {how}"
        run(BINARIES / "nearside", "--no-cache", "-c", sql)
        return self.folder / target

    def assert_same(self, found, expected):
        columns = expected.column_names
        self.assertTrue(in_order(without_views(found), columns) == in_order(expected, columns))

    def test_they_read_what_we_write(self):
        gzip = "OPTIONS (compression gzip)"
        for name, how, table, read in (
            ("t.parquet", "", RICH, pyarrow.parquet.read_table),
            ("gzip.parquet", gzip, RICH, pyarrow.parquet.read_table),
            ("t.csv", "", PLAIN, pyarrow.csv.read_csv),
            ("t.csv.gz", "", PLAIN, pyarrow.csv.read_csv),
            ("t.json.gz", "", PLAIN, pyarrow.json.read_json),
            ("t.arrow", "", RICH, lambda file: pyarrow.ipc.open_file(file).read_all()),
        ):
            with self.subTest(name):
                pyarrow.parquet.write_table(table, self.folder / "source.parquet")
                file = self.copy("source.parquet", name, how)
                self.assert_same(read(file), table)
                if name != "t.arrow":
                    self.assert_same(duckdb.sql(f"FROM '{file}'").to_arrow_table(), table)

    def test_they_read_our_partitions(self):
        pyarrow.parquet.write_table(RICH, self.folder / "source.parquet")
        how = "PARTITIONED BY (part) STORED AS PARQUET OPTIONS (compression gzip)"
        folder = self.copy("source.parquet", "t/", how)
        self.assert_same(pyarrow.dataset.dataset(folder, partitioning="hive").to_table(), RICH)
        self.assert_same(duckdb.sql(f"FROM '{folder}/*/*.parquet'").to_arrow_table(), RICH)

    def test_pyarrow_opens_every_file_of_a_flat_table(self):
        pyarrow.parquet.write_table(RICH, self.folder / "source.parquet")
        index = pyarrow.ipc.open_file(self.copy("source.parquet", "t.flat")).read_all()
        self.assertEqual(index["rows"].to_pylist(), [COUNT])
        data = self.folder / index.schema.metadata[b"nearside.flat.folder"].decode()
        groups = [pyarrow.ipc.open_file(file).read_all() for file in data.iterdir()]
        columns = {name: group[name] for group in groups for name in group.column_names}
        self.assert_same(pyarrow.table(columns), RICH)

    def test_we_read_what_pyarrow_writes(self):
        pyarrow.orc.write_table(RICH, self.folder / "t.orc", compression="zstd")
        pyarrow.feather.write_feather(RICH, self.folder / "t.feather")
        for name in ("t.orc", "t.feather"):
            with self.subTest(name):
                self.assert_same(pyarrow.parquet.read_table(self.copy(name, "t.parquet")), RICH)

    def test_we_read_the_lakes_that_they_write(self):
        regions = ["north east", "a/b=c", "é%20", None]
        moment = datetime.datetime(2024, 3, 31, 1, 30, tzinfo=datetime.UTC)
        zoned = pyarrow.array([moment] * 400, pyarrow.timestamp("us", "Europe/Berlin"))
        table = (
            RICH.slice(0, 400)
            .append_column("Seen At", zoned)
            .append_column("Nested", [[{"a": n, "b": [str(n)]} for n in range(400)]])
            .append_column("region", [regions * 100])
        )
        keys = ["region", "part"]
        pyarrow.parquet.write_to_dataset(table, self.folder / "pyarrow", partition_cols=keys)
        polars.from_arrow(table).write_parquet(self.folder / "polars", partition_by=keys)
        duckdb.from_arrow(table).write_parquet(str(self.folder / "duckdb"), partition_by=keys)
        for writer in ("pyarrow", "polars", "duckdb"):
            with self.subTest(writer):
                found = pyarrow.parquet.read_table(self.copy(writer, f"{writer}.parquet"))
                columns = table.column_names
                rows = sorted(found.select(columns).to_pylist(), key=lambda row: row["id"])
                self.assertEqual(rows[:8], table.to_pylist()[:8])
                self.assertTrue(rows == table.to_pylist())
