import tempfile
import unittest
from pathlib import Path
from unittest.mock import patch

import duckdb
import pyarrow
import pyarrow.parquet
from deltalake import DeltaTable
from pyiceberg.table import StaticTable

from .. import lake_tables
from ..workloads import Query, Workload


class LakeTables(unittest.TestCase):
    def test_the_peers_and_the_reference_leave_out_the_same_rows(self) -> None:
        work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(patch.object(lake_tables, "WORK", work))
        schema = pyarrow.schema([pyarrow.field("n", "int64", metadata={"PARQUET:field_id": "1"})])
        for table in lake_tables.DELETED_FROM:
            rows = pyarrow.table([range(1000)], schema=schema)
            pyarrow.parquet.write_table(rows, work / f"{table}.parquet", row_group_size=330)
        query = Query("all", "with every as (from orders) from every")
        workload = Workload(work, [query], query, query, [])

        reference = lake_tables.without_deleted_rows(workload, query).variant_of
        assert reference
        delta, iceberg = (
            str(lake_tables.tables(workload, f"{form}-deleted") / "orders")
            for form in ("delta", "iceberg")
        )
        tables: list[pyarrow.Table] = [
            duckdb.execute(reference.sql).to_arrow_table(),
            DeltaTable(delta).to_pyarrow_table(engine="datafusion"),
            StaticTable.from_metadata(iceberg).scan().to_arrow(),
        ]
        for found in tables:
            self.assertEqual(sorted(found["n"].to_pylist()), [n for n in range(1000) if n % 100])
