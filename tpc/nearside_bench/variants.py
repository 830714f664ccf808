"""Generated queries that test join ordering."""

import random
from collections.abc import Sequence

from sqlglot import exp

from . import dialect
from .workloads import ForeignKey, Query


def shuffled(query: Query, seed: int) -> Query | None:
    """The query with each comma-separated FROM list in another order, if it has such a list."""
    generator = random.Random(f"{query.name} {seed}")
    tree = dialect.parse(query.sql)
    selects = list(filter(_has_free_order, tree.find_all(exp.Select)))
    for select in selects:
        places = [select.args["from_"], *select.args["joins"]]
        tables = [place.this for place in places]
        order = list(range(len(tables)))
        while order == sorted(order):
            generator.shuffle(order)
        for place, index in zip(places, order, strict=True):
            place.set("this", tables[index])
    return Query(f"{query.name} seed {seed}", dialect.text(tree), query) if selects else None


def _has_free_order(select: exp.Select) -> bool:
    """Under `SELECT *` the order of the tables is the order of the columns."""
    joins = select.args.get("joins") or []
    commas = all(not (join.kind or join.side or join.method or _condition(join)) for join in joins)
    return bool(joins) and commas and not select.is_star


def _condition(join: exp.Join) -> object:
    return join.args.get("on") or join.args.get("using")


def wide_join(foreign_keys: Sequence[ForeignKey], width: int) -> Query:
    """A random tree of joins along foreign keys. Every third table has a filter to sample."""
    generator = random.Random(width)
    edges = [*foreign_keys, *((to, source) for source, to in foreign_keys)]
    tables = [foreign_keys[0][0].table]
    conditions = []
    for new in range(1, width):
        old = generator.randrange(new)
        source, to = generator.choice([edge for edge in edges if edge[0].table == tables[old]])
        tables.append(to.table)
        conditions.append(f"t{old}.{source.name} = t{new}.{to.name}")
        if new % 3 == 0:
            conditions.append(f"t{new}.{to.name} % {new} = 0")
    from_list = ", ".join(f"{table} t{number}" for number, table in enumerate(tables))
    sql = f"SELECT count(*) FROM {from_list} WHERE {' AND '.join(conditions)}"
    return Query(f"{width}-table join", sql)
