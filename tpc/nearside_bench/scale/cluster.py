"""The machines that a prediction is for, and the time that they spend."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum

from .rules import MIN_PARTITIONS

TCP_PAYLOAD = 1448 / 1514
"""The share of an Ethernet frame."""


class Limit(StrEnum):
    CORES = "the workers' cores"
    SPLITTING = "splitting batches into partitions"
    ONE_THREAD = "one thread's build of a broadcast table"
    SHUFFLE = "shuffles on the workers' links"
    BROADCAST = "broadcasts on the workers' links"
    READING = "reads on the workers' links"
    STORE = "the store's bandwidth"
    KEY_FILTERS = "key filters through the coordinator"
    ONE_MACHINE = "a stage on one machine"
    PLANNING = "the coordinator's planning"


@dataclass(frozen=True)
class Cluster:
    workers: int
    threads: int
    """Each has a core as fast as those of the measured run."""
    link_bits: float
    """A second, in each direction, of each worker and of the coordinator."""
    store_bits: float | None = None
    """A second, for all workers together. `None` if each has its data on its own disk."""
    price: float = 1
    """Of one machine for an hour."""

    @property
    def partitions(self) -> int:
        """Of one task."""
        return max(self.threads, MIN_PARTITIONS)

    @property
    def link_rate(self) -> float:
        """Useful bytes a second."""
        return self.link_bits / 8 * TCP_PAYLOAD

    @property
    def store_rate(self) -> float | None:
        return self.store_bits and self.store_bits / 8 * TCP_PAYLOAD

    def cost(self, seconds: float) -> float:
        return seconds / 3600 * (self.workers + 1) * self.price


Seconds = defaultdict[Limit, float]


def _idle() -> Seconds:
    return defaultdict(float)


@dataclass
class Step:
    """Work that overlaps. It lasts as long as its busiest resource, on the busiest machine."""

    name: str
    cores: Seconds = field(default_factory=_idle)
    sending: Seconds = field(default_factory=_idle)
    receiving: Seconds = field(default_factory=_idle)
    store: Seconds = field(default_factory=_idle)
    coordinator: Seconds = field(default_factory=_idle)

    @property
    def limits(self) -> Seconds:
        """What the busiest resource spends its time on."""
        resources = (self.cores, self.sending, self.receiving, self.store, self.coordinator)
        return max(resources, key=lambda resource: sum(resource.values()))

    @property
    def seconds(self) -> float:
        return sum(self.limits.values())
