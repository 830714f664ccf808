import csv
import io
import unittest

import duckdb

from .. import peer, ties
from ..answers import Row

ROWS = (
    "('a', 3, 9), ('b', 2, 8), ('c', 2, 7), ('c', 2, 6), ('d', 2, 5), ('e', 1, 4), ('f', NULL, 4)"
)


class DifferenceTest(unittest.TestCase):
    def setUp(self) -> None:
        self.duckdb = self.enterContext(duckdb.connect())
        for statement in (*ties.SETTINGS, f"CREATE TABLE t AS FROM (VALUES {ROWS}) v(k, n, id)"):
            self.duckdb.execute(statement)

    def rows(self, sql: str) -> list[Row]:
        return peer.rows_of(self.duckdb.sql(sql).to_arrow_table())

    def check(self, sql: str, right: list[str], wrong: list[str]) -> None:
        """An answer has a space between its rows."""
        expected = io.StringIO()
        csv.writer(expected).writerows(self.rows(sql))
        for answer in right + wrong:
            actual = "header\n" + answer.replace(" ", "\n").replace("_", " ") + "\n"
            found = ties.difference(sql, expected.getvalue(), actual, lambda it: self.rows(it)[1:])
            self.assertEqual(found is None, answer in right, f"{sql}: {answer}: {found}")

    def test_any_of_the_rows_that_tie_at_the_limit_will_do(self) -> None:
        self.check(
            "select k, n from t order by n desc nulls last limit 3",
            right=["a,3 b,2 d,2", "a,3 c,2 c,2"],
            wrong=["a,3 b,2 b,2", "a,3 b,2 e,2", "b,2 c,2 d,2", "b,2 a,3 c,2", "a,3 b,2", "a b c"],
        )

    def test_an_offset_may_cut_ties_too_and_null_is_large(self) -> None:
        sql = "select k from t order by n desc limit 2 offset 4"
        self.check(sql, right=["b c", "d b", "c c"], wrong=["a b", "b e", "d d", "f b"])

    def test_a_sort_key_need_not_be_shown(self) -> None:
        self.check("select k from t order by id limit 3", ["e f d", "f e d"], ["d e f", "e f c"])
        self.check("select k from t where id < 6 order by id + 1", ["f e d"], ["d e f"])

    def test_a_limit_without_an_order_takes_any_rows_of_the_result(self) -> None:
        sql = "select k, count(*) from t group by k limit 2"
        self.check(sql, right=["f,1 c,2", "d,1 a,1"], wrong=["f,1 c,1", "f,1 f,1", "x,1 a,1"])

    def test_without_either_all_rows_come_in_any_order(self) -> None:
        sql = "select k, n / 3.0 from t where id > 7"
        self.check(sql, right=["b,0.666667 a,1"], wrong=["b,0.67 a,1", "a,1 a,1"])

    def test_large_integers_are_exact(self) -> None:
        self.check("select 435090932899640449", ["435090932899640449"], ["435090932899640448"])

    def test_values_are_compared_and_not_their_spelling(self) -> None:
        self.check(
            "select timestamp '2020-01-02 03:04:05.12', interval '25 hours', true, 'nan'::double",
            right=["2020-01-02T03:04:05.120,1_days_1_hours,true,NaN"],
            wrong=["2020-01-02T03:04:05.121,1_days_1_hours,true,NaN"],
        )
