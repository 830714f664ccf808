import unittest

from ..answers import difference

ORDERED = "select k, v from t order by v desc limit 3"
EXPECTED = "k,v\na,2.50\nb,2.50\nc,1\n"


class DifferenceTest(unittest.TestCase):
    def test_numbers_are_compared_by_value_and_ties_may_swap(self) -> None:
        self.assertIsNone(difference(ORDERED, EXPECTED, "x,y\r\nb,2.5\r\na,2.500001\r\nc,1.0\r\n"))

    def test_any_order_will_do_without_order_by(self) -> None:
        self.assertIsNone(difference("select k, v from t", EXPECTED, "k,v\nc,1\nb,2.5\na,2.5\n"))

    def test_wrong_answers_are_described(self) -> None:
        for actual, message in [
            ("", "0 rows instead of 3"),
            ("k,v\na,2.5\nb,2.51\nc,1\n", "the row ['b', '2.51'] instead of ['b', '2.50']"),
            ("k,v\na,2.5\na,2.5\nc,1\n", "the row ['a', '2.5'] instead of ['b', '2.50']"),
            ("k,v\na,2.5\nb,2.5\nc,\n", "the row ['c', ''] instead of ['c', '1']"),
            ("k\na\nb\nc\n", "the row ['a'] instead of ['a', '2.50']"),
            ("k,v\nc,1\na,2.5\nb,2.5\n", "row 1 is out of order: ['c', '1']"),
        ]:
            self.assertEqual(difference(ORDERED, EXPECTED, actual), message)

    def test_sort_keys_may_be_positions_or_expressions(self) -> None:
        for key in ("2", "sum(v)", "total"):
            sql = f"select k, sum(v) as total from t group by k order by {key} desc"
            wrong = difference(sql, "k,total\na,2\nb,1\n", "k,total\nb,1\na,2\n")
            self.assertEqual(wrong, "row 1 is out of order: ['b', '1']")

    def test_a_lone_null_may_be_an_empty_line(self) -> None:
        self.assertIsNone(difference("select sum(v) from t", 'v\n""\n', "v\n\n"))
