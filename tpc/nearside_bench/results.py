"""What a run measured, in the shape of its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

# "seconds", and across the link "bytes", and through the proxy "requests".
Cost = dict[str, float]


@dataclass
class Series:
    """One pass of one engine over a case's queries."""

    engine: str
    version: str
    queries: dict[str, Cost] = field(default_factory=dict)
    """Only those that were answered correctly."""
    statistics: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The engine's own line for each query."""
    start_and_exit: Cost = field(default_factory=dict)
    total: Cost = field(default_factory=dict)
    """Empty unless every query was answered correctly."""


@dataclass
class CaseResult:
    name: str
    description: str
    series: list[Series] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add_ratio(self, quantity: str, engine: str, other: str) -> None:
        """Adds the ratio of two series' totals, if both have one."""
        totals = {series.engine: series.total.get(quantity) for series in self.series}
        ours, theirs = totals.get(engine), totals.get(other)
        if ours is not None and theirs:
            self.figures[f"{quantity}, {engine} / {other}"] = ours / theirs


@dataclass
class Results:
    setting: dict[str, str]
    cases: list[CaseResult] = field(default_factory=list)

    def save(self, path: Path) -> None:
        partial = path.with_name(f"{path.name}.partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)
