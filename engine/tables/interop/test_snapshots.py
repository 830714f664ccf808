"""Nearside reads each snapshot of the Delta and Iceberg tables that Spark writes."""

import unittest
from concurrent.futures import ThreadPoolExecutor

import histories
import servers
import snapshots


class Snapshots(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.paths = cls.enterClassContext(snapshots.paths())

    def assert_reads(self, name, folder, *kinds_of_file):
        """`kinds_of_file` are patterns that show that Spark has used the features meant."""
        written = histories.play(name)
        for kind in kinds_of_file:
            self.assertRegex("\n".join(servers.keys(f"{folder}/{name}")), f"(?m){kind}$")
        with ThreadPoolExecutor() as pool:
            found = pool.map(lambda it: snapshots.faults(name, written, *it), self.paths.items())
        if faults := [fault for on_path in found for fault in on_path]:
            self.fail("".join(f"\n{fault}" for fault in faults))

    def test_delta_with_deletion_vectors_and_a_classic_checkpoint(self):
        self.assert_reads("delta_classic", "delta", r"deletion_vector_.*", r"checkpoint\.parquet")

    def test_delta_with_column_mapping_type_widening_and_v2_checkpoints(self):
        self.assert_reads("delta_mapped", "delta", r"deletion_vector_.*", r"_sidecars/.*\.parquet")

    def test_iceberg_v2_with_position_deletes(self):
        self.assert_reads("iceberg_v2", "iceberg/db", r"-deletes\.parquet", "note_trunc.*")

    def test_iceberg_v3_with_deletion_vectors(self):
        self.assert_reads("iceberg_v3", "iceberg/db", r"\.puffin", "note_trunc.*")
