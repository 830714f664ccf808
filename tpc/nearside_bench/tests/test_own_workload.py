import tempfile
import unittest
from pathlib import Path

from ..own_workload import peer_texts, read_queries, tables_in
from ..processes import BenchError


class OwnWorkloadTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name: str, text: str = "") -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def test_queries_end_at_semicolons_outside_strings_and_comments(self) -> None:
        text = "-- first;\nselect ';', \"a;b\" -- why;\nfrom t;\n\nselect 1.5e3::int, 'it''s\\.'"
        queries = read_queries(self.write("q.sql", text))
        self.assertEqual(
            [(query.name, query.sql) for query in queries],
            [("q1", "select ';', \"a;b\" from t"), ("q2", "select 1.5e3::int, 'it''s\\.'")],
        )

    def test_a_peers_file_has_every_query_and_its_folder_any(self) -> None:
        queries = read_queries(self.write("q.sql", "select 1; select 2;"))
        one = self.write("peer/q2.sql", "select 3")
        self.assertEqual(peer_texts(queries, one.parent), {"q1": "select 1", "q2": "select 3"})
        with self.assertRaisesRegex(BenchError, "do not match"):
            peer_texts(queries, one)

    def test_a_table_with_a_log_is_not_taken_for_its_files(self) -> None:
        for name in ("a.parquet", "b.csv", "c/day=1/0.parquet", "d/0.parquet", "d/_delta_log/0"):
            self.write(name)
        self.assertEqual(list(tables_in(self.folder)), ["a", "b", "c"])
