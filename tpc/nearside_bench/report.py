"""Results as Markdown tables."""

from .results import CaseResult, Cost, Series

# For each quantity: its heading, its unit, and its decimal places.
COLUMNS = {
    "seconds": ("s", 1, 3),
    "milliseconds": ("ms", 1, 1),
    "bytes": ("MB", 1e6, 2),
    "requests": ("requests", 1, 0),
}
TIMES = ("seconds", "milliseconds")


def cost_text(cost: Cost) -> str:
    return ", ".join(f"{_amount(cost, quantity)} {COLUMNS[quantity][0]}" for quantity in cost)


def case_text(case: CaseResult) -> str:
    parts = [f"## {case.name}: {case.description}"]
    if case.series:
        parts.append(_table(case.series))
    lines = [f"- {name}: {_figure(value)}" for name, value in case.figures.items()]
    if versions := [f"{series.engine} {series.version}" for series in case.series]:
        lines.append(f"- versions: {', '.join(versions)}")
    lines += [
        f"- {series.engine} did not finish {query}: {message}"
        for series in case.series
        for query, message in series.unfinished.items()
    ]
    lines += [f"- FAILED {failure}" for failure in case.failures]
    if lines:
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def _table(all_series: list[Series]) -> str:
    """A ratio is the first series' time over the time to its left."""
    queries = list(dict.fromkeys(query for series in all_series for query in series.queries))

    def costs(series: Series) -> list[Cost]:
        by_query = [series.queries.get(query, {}) for query in queries]
        return [*by_query, series.total, series.start_and_exit]

    columns = [["", *queries, "total", "start, exit"]]
    for series in all_series:
        for quantity, (unit, _, _) in COLUMNS.items():
            if any(quantity in cost for cost in costs(series)):
                heading = f"{series.engine} {unit}" if quantity in TIMES else unit
                columns.append([heading, *(_amount(cost, quantity) for cost in costs(series))])
        if series is not all_series[0]:
            columns.append(
                ["ratio", *map(_time_ratio, costs(all_series[0])[:-1], costs(series)), ""]
            )

    widths = [max(map(len, column)) for column in columns]
    rows = [list(map(str.rjust, row, widths)) for row in zip(*columns, strict=True)]
    rows = [row for row in rows if any(map(str.strip, row[1:]))]
    rows.insert(1, [":".rjust(width, "-") for width in widths])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _amount(cost: Cost, quantity: str) -> str:
    _, unit, places = COLUMNS[quantity]
    return f"{cost[quantity] / unit:.{places}f}" if quantity in cost else ""


def _time_ratio(first: Cost, other: Cost) -> str:
    shared = (time for time in TIMES if time in first and other.get(time))
    return next((f"{first[time] / other[time]:.2f}" for time in shared), "")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
