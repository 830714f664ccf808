import unittest

from sqlglot import exp

from .. import dialect
from ..variants import shuffled, wide_join
from ..workloads import Column, Query


def tables(query: Query) -> list[str]:
    return [table.name for table in dialect.parse(query.sql).find_all(exp.Table)]


class VariantsTest(unittest.TestCase):
    def test_every_list_is_shuffled_by_its_seed(self) -> None:
        query = Query("q", "select x from a, b where x in (select y from c, d)")
        variant = shuffled(query, seed=1)
        assert variant is not None
        self.assertEqual(tables(variant), ["b", "a", "d", "c"])
        self.assertEqual(variant.variant_of, query)

        wide = Query("q", "select x from a, b, c, d, e, f")
        self.assertEqual(shuffled(wide, 1), shuffled(wide, 1))
        variants = filter(None, (shuffled(wide, seed) for seed in (1, 2, 3)))
        self.assertEqual(len({variant.sql for variant in variants}), 3)

    def test_an_order_that_has_a_meaning_is_kept(self) -> None:
        for sql in ("select x from a", "select * from a, b", "select x from a left join b on x=y"):
            self.assertIsNone(shuffled(Query("q", sql), seed=1))

    def test_a_wide_join_connects_every_table(self) -> None:
        query = wide_join([(Column("a", "b_id"), Column("b", "id"))], 30)
        self.assertEqual(len(tables(query)), 30)
        equalities = dialect.parse(query.sql).find_all(exp.EQ)
        joined = {each.right.table for each in equalities if isinstance(each.right, exp.Column)}
        self.assertEqual(joined, {f"t{number}" for number in range(1, 30)})
