"""What a run measured, in the shape of its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

# "seconds", and across the link "bytes", and through the proxy "requests".
# Planning is in "milliseconds".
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
    unfinished: dict[str, str] = field(default_factory=dict)
    """For each query that ended in an error or a time-out, the message."""
    heap_mb: dict[str, float] = field(default_factory=dict)
    """The peak during each query, if the engine's heap is watched."""
    start_and_exit: Cost = field(default_factory=dict)
    total: Cost = field(default_factory=dict)
    """Empty unless every query was answered correctly."""

    def shared_seconds(self, other: "Series") -> dict[str, tuple[float, float]]:
        """Both times of each query that both answered correctly."""
        return {
            query: (cost["seconds"], other.queries[query]["seconds"])
            for query, cost in self.queries.items()
            if "seconds" in other.queries.get(query, {})
        }

    def time_ratio(self, other: "Series") -> float | None:
        """Over the queries that both answered correctly."""
        shared = self.shared_seconds(other).values()
        theirs = sum(seconds for _, seconds in shared)
        return sum(seconds for seconds, _ in shared) / theirs if theirs else None


@dataclass
class CaseResult:
    name: str
    description: str
    series: list[Series] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add_ratio(self, quantity: str, engine: str, other: str) -> None:
        """Adds the ratio of two series' totals, or else of the time of what both finished."""
        ours, theirs = self._find(engine), self._find(other)
        if not ours or not theirs:
            return
        name = f"{quantity}, {engine} / {other}"
        if quantity in ours.total and theirs.total.get(quantity):
            self.figures[name] = ours.total[quantity] / theirs.total[quantity]
        elif quantity == "seconds" and (ratio := ours.time_ratio(theirs)):
            count = len(ours.shared_seconds(theirs))
            self.figures[f"{name}, only the {count} queries that both finished"] = ratio

    def add_worst_ratio(self, engine: str, other: str, added_ms: int = 0) -> None:
        """Adds the highest ratio of one query's times, each with `added_ms` more."""
        ours, theirs = self._find(engine), self._find(other)
        if ours and theirs and (shared := ours.shared_seconds(theirs)):
            more = added_ms / 1000
            ratio, query = max(((a + more) / (b + more), name) for name, (a, b) in shared.items())
            note = f", with {added_ms} ms added to both" if added_ms else ""
            self.figures[f"worst query, {engine} / {other}{note} ({query})"] = ratio

    def _find(self, engine: str) -> Series | None:
        return next((series for series in self.series if series.engine == engine), None)


@dataclass
class Results:
    setting: dict[str, str]
    cases: list[CaseResult] = field(default_factory=list)

    def save(self, path: Path) -> None:
        partial = path.with_name(f"{path.name}.partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)
