import tempfile
import unittest
from pathlib import Path

import duckdb
import pyarrow
import pyarrow.fs
import pyarrow.parquet

from .. import layouts


class LayoutsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source = self.folder / "t.parquet"
        self.rows = pyarrow.table(
            {"Id": range(100), "s": [{"text": "é" * (n % 3)} for n in range(100)]}
        )
        pyarrow.parquet.write_table(self.rows, self.source, row_group_size=30)

    def test_the_files_add_up_and_every_table_has_one(self) -> None:
        counts = layouts.file_counts({"a": 7000, "b": 2999, "c": 1}, 2000)
        self.assertEqual(counts, {"a": 1400, "b": 599, "c": 1})

    def test_an_interrupted_rewrite_is_completed_with_every_row_in_order(self) -> None:
        target, store = self.folder / "out" / "t", pyarrow.fs.LocalFileSystem()
        layouts.write(self.source, store, str(target), 7, "gzip")
        (target / "00003.parquet").unlink()
        layouts.write(self.source, store, str(target), 7, "gzip")
        files = sorted(target.iterdir())
        self.assertEqual(len(files), 7)
        self.assertEqual(pyarrow.concat_tables(map(pyarrow.parquet.read_table, files)), self.rows)
        chunk = pyarrow.parquet.read_metadata(files[3]).row_group(0).column(0)
        self.assertEqual(chunk.compression, "GZIP")

    def test_a_full_scan_reads_the_fields_of_a_struct(self) -> None:
        with duckdb.connect() as connection:
            connection.register("t", self.rows)
            sql = layouts.full_scan("t", self.source).text(is_for_duckdb=True)
            self.assertEqual(connection.execute(sql).fetchall(), [(0, 198)])
