"""Checks the answer to any query, where ties under ORDER BY or LIMIT allow several.

An answer that is not the reference's must have, at each position, a row that the query without its
LIMIT could have there, and no row more often than that query has it.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import sqlglot
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB

from . import answers
from .answers import Row
from .peer import quoted

Ask = Callable[[str], list[Row]]
"""Runs a query in DuckDB, and gives its rows without a header."""

SETTINGS = (
    "SET default_null_order = 'nulls_last_on_asc_first_on_desc'",
    "SET integer_division = true",
    "SET TimeZone = 'UTC'",
)
"""With these, DuckDB reads a query as PostgreSQL and Nearside do."""

MAX_FILTERED_ROWS = 10_000
PLAIN_TYPES = "^(VARCHAR|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER)$"

TIME = re.compile(r"(?:(?<=\d{4}-\d\d-\d\d)[T ])?(\d\d:\d\d:\d\d)(\.\d+)?(Z|\+00:?00)?")
SECONDS = {"mons": 30 * 86400, "days": 86400, "hours": 3600, "mins": 60, "secs": 1}
PART = rf"-?\d+(\.\d+)? ({'|'.join(SECONDS)})"
INTERVAL = re.compile(rf"{PART}( {PART})*")


class Reference(DuckDB):
    NULL_ORDERING = "nulls_are_large"


@dataclass
class Candidate:
    """A row, the first and last position of the rows that tie with it, and how often it occurs."""

    row: Row
    first: int
    last: int
    count: int


def difference(sql: str, expected_csv: str, actual_csv: str, ask: Ask) -> str | None:
    """What is wrong with an answer, given DuckDB's answer to `sql`."""
    header, expected = answers.parse(expected_csv)
    _, actual = answers.parse(actual_csv)
    if len(actual) != len(expected):
        return f"{len(actual)} rows instead of {len(expected)}"
    if any(len(row) != len(header) for row in actual):
        return f"{len(actual[0])} columns instead of {len(header)}"
    pairs = zip(map(_canonical, expected), map(_canonical, actual), strict=True)
    unlike = next(((a, b) for a, b in pairs if not all(map(answers.same, a, b))), None)
    if unlike is None:
        return None
    try:
        query = sqlglot.parse_one(sql, dialect=Reference).unnest()
    except sqlglot.ParseError:
        query = None
    if isinstance(query, exp.Query) and not any(map(query.args.get, ("order", "limit", "offset"))):
        return _misfit(actual, 0, [Candidate(row, 1, len(expected), 1) for row in expected])
    if isinstance(query, exp.Query) and (ranked := _ranked(query, header, expected + actual)):
        offset, text = ranked
        candidates = [Candidate(row[:-3], *map(int, row[-3:])) for row in ask(text)]
        # The rewritten query counts only if it allows DuckDB's own answer.
        if not _misfit(expected, offset, candidates):
            return _misfit(actual, offset, candidates)
    return f"the row {unlike[1]} instead of {unlike[0]}, and other answers cannot be checked"


def _ranked(query: exp.Query, header: Row, rows: list[Row]) -> tuple[int, str] | None:
    """The query's offset, and a query for the candidates among which `rows` must be."""
    skip = query.args.get("offset")
    if skip and not skip.expression.is_int:
        return None
    offset = int(skip.expression.name) if skip else 0
    whole = query.copy()
    whole.set("limit", None)
    whole.set("offset", None)
    order = query.args.get("order")
    keys, width = [], len(header)
    for ordered in order.expressions if order else []:
        positions = _positions(ordered.this, query, header)
        if not positions:
            if not isinstance(whole, exp.Select) or whole.args.get("distinct"):
                return None
            whole.append("expressions", exp.alias_(ordered.this.copy(), f"sort_key_{width}"))
            positions, width = [width], width + 1
        direction = "DESC" if ordered.args.get("desc") else "ASC"
        nulls = "FIRST" if ordered.args.get("nulls_first") else "LAST"
        keys += [f"c{position} {direction} NULLS {nulls}" for position in positions]

    window = f"ORDER BY {', '.join(keys)}" if keys else ""
    shown = ", ".join(f"c{column}" for column in range(len(header)))
    conditions = [f"last > {offset}", f"first <= {offset + len(rows) // 2}"]
    if len(rows) <= MAX_FILTERED_ROWS:
        conditions += [_among(column, rows) for column in range(len(header))]
    return (
        offset,
        f"""SELECT {shown}, first, last, count(*) FROM (
            SELECT *, rank() OVER ({window}) AS first, count(*) OVER ({window}) AS last
            FROM ({whole.sql(dialect=Reference)})
                whole({", ".join(f"c{column}" for column in range(width))})
        ) WHERE {" AND ".join(conditions)} GROUP BY ALL""",
    )


def _positions(key: exp.Expr, query: exp.Query, header: Row) -> list[int]:
    """The columns of the result that a sort key stands for."""
    names = [name.lower() for name in header]
    if key.is_int:
        return [int(key.name) - 1]
    if isinstance(key, exp.Var) and key.name.upper() == "ALL":
        return list(range(len(header)))
    if isinstance(key, exp.Column) and not key.table and names.count(key.name.lower()) == 1:
        return [names.index(key.name.lower())]
    selected = [column.unalias() for column in query.selects]
    return [selected.index(key)] if key in selected and len(selected) == len(header) else []


def _among(column: int, rows: list[Row]) -> str:
    """Leaves out candidates that no row can equal, since millions may tie."""
    cells = {row[column] for row in rows}
    cells |= {re.sub(r"\.0+$", "", cell) for cell in cells}
    members = ", ".join(map(quoted, sorted(cells)))
    is_plain = f"regexp_matches(typeof(c{column}), '{PLAIN_TYPES}')"
    return f"(NOT {is_plain} OR coalesce(CAST(c{column} AS VARCHAR), '') IN ({members}))"


def _misfit(rows: list[Row], offset: int, candidates: list[Candidate]) -> str | None:
    """The first of `rows` for which no candidate is left."""
    rows = list(map(_canonical, rows))
    left = [Candidate(_canonical(it.row), it.first, it.last, it.count) for it in candidates]
    columns = zip(*rows, *(it.row for it in left), strict=True)
    is_exact = [not any(map(_is_fraction, column)) for column in columns]

    def key(first: int, row: Row) -> tuple[object, ...]:
        return first, *(cell for cell, exact in zip(row, is_exact, strict=True) if exact)

    alike: dict[tuple[object, ...], list[Candidate]] = defaultdict(list)
    for candidate in sorted(left, key=lambda it: answers.by_value(it.row), reverse=True):
        alike[key(candidate.first, candidate.row)].append(candidate)
    first_at = {
        position: first
        for first, last in {(it.first, it.last) for it in left}
        for position in range(max(first, offset + 1), min(last, offset + len(rows)) + 1)
    }
    # In the order of the candidates, so that a row's own is found at once.
    for number, row in sorted(enumerate(rows, start=1), key=lambda it: answers.by_value(it[1])):
        group = alike[key(first_at.get(offset + number, 0), row)]
        for index in reversed(range(len(group))):
            if all(map(answers.same, group[index].row, row)):
                group[index].count -= 1
                if not group[index].count:
                    del group[index]
                break
        else:
            return f"row {number} cannot be {row}"
    return None


def _is_fraction(cell: str) -> bool:
    return answers.number(cell) is not None and not answers.is_integer(cell)


def _canonical(row: Row) -> Row:
    """One spelling for each time, interval and NaN."""

    def time(found: re.Match[str]) -> str:
        return f" {found[1]}{(found[2] or '').rstrip('0').rstrip('.')}{'Z' if found[3] else ''}"

    def canonical(cell: str) -> str:
        if INTERVAL.fullmatch(cell):
            words = cell.split()
            parts = zip(words[::2], words[1::2], strict=True)
            return f"{sum(Decimal(n) * SECONDS[unit] for n, unit in parts):.9f} secs"
        return "NaN" if cell == "nan" else TIME.sub(time, cell)

    return list(map(canonical, row))
