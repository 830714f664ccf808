"""A workload's time, cost and bottlenecks on one cluster."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from .cluster import Cluster, Limit, Step
from .profile import Profile
from .steps import steps_of


@dataclass(frozen=True)
class Prediction:
    """The queries run one after another, and so do the steps of each."""

    cluster: Cluster
    steps: dict[str, list[Step]]
    """By query."""

    @property
    def seconds(self) -> float:
        return sum(map(self.seconds_of, self.steps))

    @property
    def cost(self) -> float:
        return self.cluster.cost(self.seconds)

    def seconds_of(self, query: str) -> float:
        return sum(step.seconds for step in self.steps[query])

    def bottlenecks(self) -> list[tuple[Limit, float]]:
        """For how many seconds each is the limit, the worst first."""
        totals: dict[Limit, float] = defaultdict(float)
        for steps in self.steps.values():
            for step in steps:
                for limit, seconds in step.limits.items():
                    totals[limit] += seconds
        return sorted(totals.items(), key=lambda item: -item[1])

    def longest_steps(self, count: int) -> list[tuple[str, Step]]:
        steps = [(query, step) for query, steps in self.steps.items() for step in steps]
        return sorted(steps, key=lambda item: -item[1].seconds)[:count]


def predict(profile: Profile, cluster: Cluster, scale: float) -> Prediction:
    steps = {run.name: steps_of(run, profile, cluster, scale) for run in profile.queries}
    return Prediction(cluster, steps)


def table(predictions: Sequence[Prediction]) -> str:
    """In Markdown."""
    lines = [
        "| Workers | Data | Seconds | Cost | First bottleneck | Second |",
        "|--:|---|--:|--:|---|---|",
    ]
    for it in predictions:
        store = it.cluster.store_bits
        data = f"A store of {store / 1e9:g} Gbit/s" if store else "On the workers"
        limits = [f"{limit}, {seconds / it.seconds:.0%}" for limit, seconds in it.bottlenecks()[:2]]
        cells = [str(it.cluster.workers), data, f"{it.seconds:,.1f}", f"{it.cost:.2f}", *limits]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
