import unittest

import datafusion
import duckdb

from ..dialect import from_spark

ROWS = "(SELECT * FROM (VALUES (1, 'b'), (1, 'a'), (NULL, 'c'), (2, 'd')) AS v(n, s)) t"


class FromSparkTest(unittest.TestCase):
    def assert_both_give(self, spark: str, expected: list[tuple[object, ...]]) -> None:
        sql = from_spark(spark)
        self.assertEqual(duckdb.execute(sql).fetchall(), expected)
        rows = datafusion.SessionContext().sql(sql).to_pylist()
        self.assertEqual([tuple(row.values()) for row in rows], expected)

    def test_division_is_of_doubles_and_by_zero_is_null(self) -> None:
        self.assert_both_give("SELECT 7 / 2 a, 1 / (2 - 2) b, 9 / 2 / 3 c", [(3.5, None, 1.5)])

    def test_a_cast_to_an_integer_truncates(self) -> None:
        self.assert_both_give("SELECT cast(7 / 2 AS INT) a, cast(-7 / 2 AS INT) b", [(3, -3)])

    def test_null_sorts_lowest(self) -> None:
        self.assert_both_give(f"SELECT n FROM {ROWS} ORDER BY n", [(None,), (1,), (1,), (2,)])
        self.assert_both_give(f"SELECT n FROM {ROWS} ORDER BY n DESC", [(2,), (1,), (1,), (None,)])

    def test_ties_under_a_limit_are_broken(self) -> None:
        sql = f"SELECT * FROM (SELECT n, s FROM {ROWS}) u ORDER BY n LIMIT 2"
        self.assert_both_give(sql, [(None, "c"), (1, "a")])

    def test_backticks_keywords_and_intervals(self) -> None:
        later = "cast('2000-01-01' AS DATE) + INTERVAL 14 days"
        sql = f"SELECT {later} = cast('2000-01-15' AS DATE) AS `14 days `, 1 returns"
        self.assert_both_give(sql, [(True, 1)])
