"""How the rows of an operator grow with the scale, and how they lie on the workers."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from . import rules
from .plans import Operator

MAX_FIXED_GROUPS = 200
MIN_ROWS_OF_FIXED_GROUP = 10


@dataclass(frozen=True)
class Flow:
    """An operator's output on the cluster that is predicted."""

    growth: float
    """Its rows over those that were measured, if every key filter still applies."""
    share: float
    """That of the busiest task."""
    filtered: dict[int, float] = field(default_factory=dict)
    """By how many times each key filter has cut rows that have yet to reach its join."""

    def growth_without(self, filters: Collection[int]) -> float:
        return self.growth * math.prod(self.filtered.get(number, 1) for number in filters)


def scanned(scan: Operator, growth: float, workers: int) -> Flow:
    """Row groups are dealt whole, and some have more rows that pass than others."""
    groups, rows = scan.metrics.get("row_groups", {}), scan.metrics.get("output_rows", {})
    all_groups = sum(groups.values())
    skew = 1.0
    if scan.rows and all_groups:
        fullest = max(rows, key=rows.__getitem__)
        skew = max(1, rows[fullest] / max(groups[fullest], 1) / (scan.rows / all_groups))
    share = min(1, skew * rules.fullest_share(math.ceil(all_groups * growth), workers))

    # A row counts for the first filter that removes it. The one with the most is taken as first.
    removed = {
        int(name.split("_")[2]): scan.total(name)
        for name in scan.metrics
        if name.startswith("key_filter_") and name.endswith("_removed_rows")
    }
    filtered, left = {}, max(scan.rows, 1)
    for number in sorted(removed, key=removed.__getitem__):
        filtered[number] = (left + removed[number]) / left
        left += removed[number]
    return Flow(growth, share, filtered)


def hashed_share(exchange: Operator, workers: int) -> float:
    """What a task had beyond an even share, and beyond chance, is a key that stays on one."""
    rows = exchange.metrics.get("output_rows", {}).values()
    hot, even = 0.0, 1 / exchange.tasks
    if sum(rows) and exchange.tasks > 1:
        hot = max(0, max(rows) / sum(rows) - even - 3 / math.sqrt(sum(rows))) / (1 - even)
    return hot + (1 - hot) / workers


def group_growth(groups: float, rows: float, growth: float) -> float:
    """A few groups of many rows, such as years or nations, are the same at every scale."""
    is_fixed = groups <= MAX_FIXED_GROUPS and rows >= groups * MIN_ROWS_OF_FIXED_GROUP
    return 1 if is_fixed or groups <= 1 else growth


def partial_groups(groups: float, rows: float, partitions: int, spread: float = 1) -> float:
    """The output of a partial aggregate, in which each partition repeats the groups that it sees.

    `spread` is 0 if the rows of a group lie together, and 1 if they lie at random.
    """
    at_random = groups * partitions * -math.expm1(-rows / groups / partitions)
    return groups + spread * max(0, at_random - groups)
