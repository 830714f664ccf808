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
    header, expected = _parse(expected_csv)
    _, actual = _parse(actual_csv)
    if len(actual) != len(expected):
        return f"{len(actual)} rows instead of {len(expected)}"
    for wanted, got in zip(
        sorted(expected, key=_by_value), sorted(actual, key=_by_value), strict=True
    ):
        if len(got) != len(wanted) or not all(map(_same, wanted, got)):
            return f"the row {got} instead of {wanted}"
    keys = dialect.sort_columns(dialect.parse(sql), header)
    for position, (wanted, got) in enumerate(zip(expected, actual, strict=True), start=1):
        if not all(_same(wanted[key], got[key]) for key in keys):
            return f"row {position} is out of order: {got}"
    return None


def _parse(text: str) -> tuple[Row, list[Row]]:
    # A lone NULL may be written as an empty line.
    rows = [row or [""] for row in csv.reader(io.StringIO(text, newline=""))]
    return (rows[0], rows[1:]) if rows else ([], [])


def _number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _by_value(row: Row) -> list[tuple[str, float]]:
    return [(cell, 0) if (number := _number(cell)) is None else ("", number) for cell in row]


def _same(left: str, right: str) -> bool:
    a, b = _number(left), _number(right)
    if a is None or b is None:
        return left == right
    return math.isclose(a, b, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
