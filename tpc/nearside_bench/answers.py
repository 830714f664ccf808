"""Decides whether two engines gave the same answer."""

import csv
import io
import math

from . import dialect

Row = list[str]

# DataFusion cuts a decimal average or quotient at six places, where DuckDB gives a double.
ABSOLUTE_TOLERANCE = 2e-6
RELATIVE_TOLERANCE = 1e-12


def difference(sql: str, expected_csv: str, actual_csv: str) -> str | None:
    """The first difference between two results with header lines. Rows that tie may swap."""
    header, expected = parse(expected_csv)
    _, actual = parse(actual_csv)
    if len(actual) != len(expected):
        return f"{len(actual)} rows instead of {len(expected)}"
    for wanted, got in zip(
        sorted(expected, key=by_value), sorted(actual, key=by_value), strict=True
    ):
        if len(got) != len(wanted) or not all(map(same, wanted, got)):
            return f"the row {got} instead of {wanted}"
    keys = dialect.sort_columns(dialect.parse(sql), header)
    for position, (wanted, got) in enumerate(zip(expected, actual, strict=True), start=1):
        if not all(same(wanted[key], got[key]) for key in keys):
            return f"row {position} is out of order: {got}"
    return None


def parse(text: str) -> tuple[Row, list[Row]]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    # A lone NULL may be written as an empty line.
    rows = [row or [""] for row in csv.reader(io.StringIO(text, newline=""))]
    return (rows[0], rows[1:]) if rows else ([], [])


def number(cell: str) -> float | None:
    try:
        value = float(cell)
    except ValueError:
        return None
    return None if math.isnan(value) else value


def is_integer(cell: str) -> bool:
    return cell.removeprefix("-").isdecimal()


def by_value(row: Row) -> list[tuple[str, float]]:
    return [(cell, 0) if (value := number(cell)) is None else ("", value) for cell in row]


def same(left: str, right: str) -> bool:
    a, b = number(left), number(right)
    if a is None or b is None:
        return left == right
    if is_integer(left) and is_integer(right):
        return left == right
    return math.isclose(a, b, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
