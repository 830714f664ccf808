"""The operators of a distributed `EXPLAIN ANALYZE VERBOSE`, with each task's metrics."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

UNITS = {"": 1, " K": 1e3, " M": 1e6, " B": 1e9, " T": 1e12}
UNITS |= {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1}
HEADER = re.compile(r"┌─+ (?:DistributedExec|Stage (\d+) ── tasks=(\d+))")
INPUT = re.compile(r"\[Stage (\d+)\] => (.*)")
COORDINATOR = 0
"""The number of the last stage."""


@dataclass(eq=False)
class Operator:
    text: str
    stage: int
    tasks: int
    metrics: dict[str, dict[int, float]] = field(default_factory=dict)
    """By name, then by task."""
    inputs: list["Operator"] = field(default_factory=list)
    """Of an exchange, the root of the stage that it reads."""

    @property
    def name(self) -> str:
        return self.text.partition(":")[0]

    @property
    def is_exchange(self) -> bool:
        return self.name.startswith("Network")

    @property
    def is_scan(self) -> bool:
        return self.name == "DistributedLeafExec"

    @property
    def is_own_filter(self) -> bool:
        """A key filter that each task makes of a broadcast's rows."""
        return self.name == "KeyFilterExec" and self.text.endswith("in each task")

    @property
    def table(self) -> str:
        return PurePosixPath(self.find(r"table=(.*?), \w+=")).stem

    @property
    def rows(self) -> float:
        """Each row counts once, however many tasks have a copy."""
        if "Broadcast" in self.name or self.is_own_filter or "output_rows" not in self.metrics:
            return self.inputs[0].rows if self.inputs else 0
        if self.name == "CoalescePartitionsExec" and self.inputs:
            return min(self.total("output_rows"), self.inputs[0].rows)
        return self.total("output_rows")

    def total(self, *names: str) -> float:
        return sum(value for name in names for value in self.metrics.get(name, {}).values())

    def find(self, pattern: str) -> str:
        found = re.search(pattern, self.text)
        return found[1] if found else ""

    def walk(self) -> Iterator["Operator"]:
        yield self
        for operator in self.inputs:
            yield from operator.walk()


def parse(plan: str) -> Operator | None:
    """The coordinator's last operator, or `None` if the query has no stages."""
    roots: dict[int, Operator] = {}
    exchanges: list[tuple[Operator, int]] = []
    path: list[tuple[int, Operator]] = []
    stage, tasks = COORDINATOR, 1
    for line in plan.splitlines():
        if header := HEADER.search(line):
            stage, tasks, path = int(header[1] or COORDINATOR), int(header[2] or 1), []
        if not (box := re.match(r" *│( +)(.*?)(?:, metrics=\[(.*)\])?$", line)):
            continue
        depth, text, metrics = len(box[1]), box[2], _metrics(box[3] or "")
        while path and path[-1][0] >= depth:
            path.pop()
        if path and path[-1][1].is_scan:
            _add_task(path[-1][1], text, metrics)
            continue
        operator = Operator(text, stage, tasks, metrics)
        if source := INPUT.match(text):
            operator.text = source[2]
            exchanges.append((operator, int(source[1])))
        if path:
            path[-1][1].inputs.append(operator)
        else:
            roots[stage] = operator
        path.append((depth, operator))
    for exchange, number in exchanges:
        if number not in roots:
            raise ValueError(f"the plan reads stage {number}, but does not show it")
        exchange.inputs = [roots[number]]
    return roots.get(COORDINATOR)


def _add_task(scan: Operator, line: str, metrics: dict[str, dict[int, float]]) -> None:
    """A scan has a line for each task, such as `t0: WorkerScanExec: table=...`."""
    task, _, description = line.partition(": ")
    if task == "t0":
        scan.text += f" {description}"
    if groups := re.search(r"row_groups=(\d+)", description):
        metrics["row_groups"] = {int(task[1:]): int(groups[1])}
    for name, values in metrics.items():
        scan.metrics.setdefault(name, {}).update(values)


def _metrics(text: str) -> dict[str, dict[int, float]]:
    number = rf"(\d+):([\d.]+)({'|'.join(UNITS)})(?=,|$)"
    return {
        name: {int(task): float(n) * UNITS[unit] for task, n, unit in re.findall(number, values)}
        for name, values in re.findall(r"(\w+)=\{(.*?)\}", text)
    }
