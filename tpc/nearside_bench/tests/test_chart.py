import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from nearside_bench import chart
from nearside_bench.results import CaseResult, Results, Series


class ChartTest(unittest.TestCase):
    def test_bars_are_in_proportion_and_an_unfinished_engine_has_none(self) -> None:
        series = [
            Series("nearside", "1", total={"seconds": 2.0}),
            Series("duckdb", "1", total={"seconds": 8.0}),
            Series("datafusion", "1"),
        ]
        results = Results({"data": "a <b>", "cpu": "2 cores"}, [CaseResult("warm", "", series)])
        with tempfile.TemporaryDirectory() as folder:
            chart.draw(results, Path(folder) / "chart.svg")
            svg = ElementTree.parse(Path(folder) / "chart.svg")
        widths = [bar.get("width") for bar in svg.findall("{*}g/{*}rect")]
        self.assertEqual(widths, ["125", "500"])
        self.assertIn("a <b>", svg.findtext("{*}g/{*}text", ""))
