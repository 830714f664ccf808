"""Turns a measured query into the steps that it would take on another cluster and scale."""

import math
import re
from dataclasses import dataclass, replace

from . import plans, rows, rules
from .cluster import Cluster, Limit, Step
from .plans import COORDINATOR, Operator
from .profile import Profile, QueryRun
from .rows import Flow

PROBE_ROW_BYTES = 32
"""Assumed, where the measured run did not shuffle a join's probe side and so gave no width."""
ARROW_GROWTH = 3
"""Assumed, for a row in memory beside the same row on a link."""
KEY_SECONDS = 5e-9
"""Assumed, for the coordinator to put one key into a filter."""
PIECE_SECONDS = 3e-6
"""To cut one partition's piece from a batch. Measured apart, with 4 and 1,600 partitions."""
BROADCAST_JOINS = ("Inner", "Right", "RightSemi", "RightAnti", "RightMark")
TIMERS = ("elapsed_compute", "repartition_time")
SCANNED_BYTES = ("store_bytes", "node_bytes", "cache_bytes")
EXCHANGED_BYTES = ("tcp_bytes", "rdma_bytes")


def steps_of(run: QueryRun, profile: Profile, cluster: Cluster, scale: float) -> list[Step]:
    root = plans.parse(run.plan)
    if root or run.shuffle_bytes:
        return _Query(root or Operator("", COORDINATOR, 1), run, profile, cluster, scale).steps()
    step, growth = Step("the whole query"), scale / profile.scale
    step.cores[Limit.ONE_MACHINE] = run.coordinator_seconds * growth / cluster.threads
    if store_rate := cluster.store_rate:
        rate = min(cluster.link_rate, store_rate)
        step.receiving[Limit.ONE_MACHINE] = run.store_bytes * growth / rate
    return [step]


@dataclass
class _Output:
    """A stage that has yet to be given its exchange."""

    exchange: Operator
    step: Step
    flow: Flow


class _Query:
    def __init__(
        self, root: Operator, run: QueryRun, profile: Profile, cluster: Cluster, scale: float
    ) -> None:
        self.root, self.run, self.profile = root, run, profile
        self.cluster, self.scale = cluster, scale
        self.operators = list(dict.fromkeys(root.walk()))
        self.outputs: dict[int, tuple[Step, Flow]] = {}
        self.lost_filters: set[int] = set()
        self.filter_steps: list[tuple[Step, Step]] = []
        """Each with the stage that has the keys."""

        def total(*names: str) -> float:
            return sum(operator.total(*names) for operator in self.operators)

        # Timers count waits for a core, and miss most of a scan's work. The processes' time is
        # exact, so the operators get no more than it, and the scans get what is left.
        timed, shown = total(*TIMERS, "build_time"), total(*SCANNED_BYTES)
        self.timer_weight = min(1, run.worker_seconds / timed) if timed else 0
        self.seconds_a_byte = max(0, run.worker_seconds - timed) / max(run.store_bytes, shown, 1)
        self.unseen_reads = max(0, run.store_bytes - shown)
        self.unseen_shuffles = max(0, run.shuffle_bytes - total(*EXCHANGED_BYTES))

    def steps(self) -> list[Step]:
        planning, last = Step("planning"), Step("the coordinator's stage")
        planning.coordinator[Limit.PLANNING] = self.run.coordinator_seconds
        self._visit(self.root, last)
        # The keys are complete when the stage's last rows are in flight, not when they arrive.
        in_flight = rules.CALL_WINDOW_BYTES * (self.cluster.workers - 1) / self.cluster.link_rate
        for step, stage in self.filter_steps:
            hidden = min(in_flight, stage.sending[Limit.BROADCAST] + stage.sending[Limit.SHUFFLE])
            seconds = step.coordinator[Limit.KEY_FILTERS]
            step.coordinator[Limit.KEY_FILTERS] = max(0, seconds - hidden)
        stages = [step for step, _ in self.outputs.values()]
        return [planning, self._unseen(), *stages, *(step for step, _ in self.filter_steps), last]

    def _unseen(self) -> Step:
        """Subqueries that run first are in the totals alone, and are taken to spread evenly."""
        step, growth = Step("what the plan does not show"), self.scale / self.profile.scale
        even = 1 / self.cluster.workers
        self._read(step, self.unseen_reads * growth, even)
        size = self.unseen_shuffles * growth / (1 - 1 / self.profile.workers)
        count = size / PROBE_ROW_BYTES
        self._deal(step, count, PROBE_ROW_BYTES, Flow(growth, even), even)
        return step

    def _visit(self, operator: Operator, step: Step, groups: float | None = None) -> Flow:
        """`groups` is how many the final aggregate above had."""
        if operator.is_scan:
            return self._scan(operator, step)
        if operator.is_exchange:
            output = self._produce(operator, groups)
            if "Broadcast" in operator.name:
                return self._broadcast(output)
            return self._shuffle(output) if "Shuffle" in operator.name else self._gather(output)
        if operator.name == "HashJoinExec":
            return self._join(operator, step)

        mode = operator.find(r"^AggregateExec: mode=(\w+)")
        below = operator.rows if mode.startswith("Final") else None if mode else groups
        inputs = [self._visit(each, step, below) for each in operator.inputs]
        flow = max(inputs, key=self._growth, default=Flow(1, 1))
        self._compute(operator, step, flow)
        if operator.name == "KeyFilterExec" and not operator.is_own_filter:
            self._key_filters(operator, step, flow)
        if mode:
            return self._aggregated(operator, mode, flow, groups)
        if fetch := operator.find(r"\bfetch=(\d+)"):
            most = int(fetch) * self._tasks(operator) * self.cluster.partitions
            return Flow(min(self._growth(flow), most / max(operator.rows, 1)), flow.share)
        return flow

    def _scan(self, scan: Operator, step: Step) -> Flow:
        growth = self.profile.growth(scan.table, self.scale)
        share = rules.fullest_share(math.ceil(scan.total("row_groups") * growth), self._tasks(scan))
        self._read(step, scan.total(*SCANNED_BYTES) * growth, share)
        return rows.scanned(scan, growth, self._tasks(scan))

    def _read(self, step: Step, size: float, share: float) -> None:
        step.cores[Limit.CORES] += size * share * self.seconds_a_byte / self.cluster.threads
        if store_rate := self.cluster.store_rate:
            step.store[Limit.STORE] += size / store_rate
            step.receiving[Limit.READING] += size * share / self.cluster.link_rate

    def _aggregated(self, operator: Operator, mode: str, flow: Flow, groups: float | None) -> Flow:
        if mode != "Partial" or not groups or not operator.rows:
            partials = (it for it in operator.walk() if "mode=Partial," in it.text)
            partial = next(partials, None) if mode.startswith("Final") else None
            source = (partial or operator).inputs[0]
            growth = rows.group_growth(operator.rows, source.rows, self._table_growth(source))
            return replace(flow, growth=growth)
        source = operator.inputs[0]
        partitions = operator.tasks * max(self.profile.threads, rules.MIN_PARTITIONS)
        repeats = rows.partial_groups(groups, source.rows, partitions) - groups
        spread = min(1, max(0, operator.rows - groups) / repeats) if repeats else 0
        groups *= rows.group_growth(groups, source.rows, self._table_growth(source))
        partitions = self._tasks(operator) * self.cluster.partitions
        predicted = rows.partial_groups(groups, source.rows * flow.growth, partitions, spread)
        return replace(flow, growth=predicted / operator.rows)

    def _join(self, join: Operator, step: Step) -> Flow:
        """The planner chooses again between a broadcast and two shuffles."""
        build, probe = join.inputs
        to_build = _exchange_under(build.inputs[0] if build.is_own_filter else build)
        to_probe = _exchange_under(probe)
        was_shared = join.find(r"mode=(\w+)") == "CollectLeft"
        can_change = join.find(r"join_type=(\w+)") in BROADCAST_JOINS and join.tasks > 1
        if not (can_change and to_build and (was_shared or to_probe)):
            built, probed = self._visit(build, step), self._visit(probe, step)
            is_shared = was_shared
        else:
            building = self._produce(to_build)
            probing = self._produce(to_probe) if to_probe and not was_shared else None
            probed = probing.flow if probing else self._visit(probe, step)
            is_shared = rules.is_broadcast(
                build.rows * building.flow.growth_without(building.flow.filtered),
                probe.rows * probed.growth_without(probed.filtered),
                self.cluster.workers * self.cluster.threads,
            )
            built = self._broadcast(building) if is_shared else self._shuffle(building)
            if build.is_own_filter and not is_shared:
                self._key_filters(build, building.step, building.flow)
            if probing and not is_shared:
                probed = self._shuffle(probing)
            elif not is_shared:
                even = 1 / self.cluster.workers
                self._deal(step, probe.rows * self._growth(probed), PROBE_ROW_BYTES, probed, even)
                probed = replace(probed, share=even)

        copies = join.tasks if was_shared else 1
        seconds = join.total("build_time") / copies * self.timer_weight * self._growth(built)
        if is_shared:
            step.cores[Limit.ONE_THREAD] += seconds
        else:
            self._work(join, step, seconds * built.share)
        self._compute(join, step, probed)
        own = {number for operator in build.walk() for number, _ in _collected(operator)}
        filtered = {n: cut for n, cut in (built.filtered | probed.filtered).items() if n not in own}
        # At a smaller scale, a fixed table has the greater growth.
        growth = max({built.growth, probed.growth} - {1}, default=1)
        return Flow(growth, probed.share, filtered)

    def _produce(self, exchange: Operator, groups: float | None = None) -> _Output:
        """A stage with several consumers runs once."""
        [root] = exchange.inputs
        if root.stage not in self.outputs:
            step = Step(f"stage {root.stage}")
            flow = self._visit(root, step, groups)
            self.outputs[root.stage] = step, flow
        return _Output(exchange, *self.outputs[root.stage])

    def _broadcast(self, output: _Output) -> Flow:
        workers, step = self.cluster.workers, output.step
        seconds = self._rows(output) * self._width(output.exchange) / self.cluster.link_rate
        step.sending[Limit.BROADCAST] += seconds * output.flow.share * (workers - 1)
        step.receiving[Limit.BROADCAST] += seconds * (workers - 1) / workers
        return replace(output.flow, share=1)

    def _shuffle(self, output: _Output) -> Flow:
        share = rows.hashed_share(output.exchange, self._tasks(output.exchange))
        self._deal(
            output.step, self._rows(output), self._width(output.exchange), output.flow, share
        )
        return replace(output.flow, share=share)

    def _deal(self, step: Step, count: float, width: float, flow: Flow, share: float) -> None:
        """`share` is that of the busiest consumer."""
        cluster = self.cluster
        seconds = count * width * (1 - 1 / cluster.workers) / cluster.link_rate
        step.sending[Limit.SHUFFLE] += seconds * flow.share
        step.receiving[Limit.SHUFFLE] += seconds * share
        partitions = cluster.workers * cluster.partitions
        pieces = count / rules.split_rows(partitions, width * ARROW_GROWTH) * partitions
        step.cores[Limit.SPLITTING] += pieces * flow.share * PIECE_SECONDS / cluster.threads

    def _gather(self, output: _Output) -> Flow:
        seconds = self._rows(output) * self._width(output.exchange) / self.cluster.link_rate
        is_last = output.exchange.stage == COORDINATOR
        link = output.step.coordinator if is_last else output.step.receiving
        link[Limit.ONE_MACHINE] += seconds
        return replace(output.flow, share=1)

    def _key_filters(self, collector: Operator, stage: Step, flow: Flow) -> None:
        """Each task sends its keys to the coordinator, which sends the filter to each scan's."""
        keys, rate = collector.rows * self._growth(flow), self.cluster.link_rate
        step = Step(f"the key filters of {stage.name}")
        self.filter_steps.append((step, stage))
        for number, column in _collected(collector):
            span = self._key_span(column)
            part = rules.key_part_bytes(keys * flow.share, span, self._tasks(collector))
            if part is None:
                self.lost_filters.add(number)
                continue
            size = rules.key_filter_bytes(keys, span)
            scans = [it for it in self.operators if it.is_scan and number in _awaited(it)]
            moved = part / flow.share + size * sum(map(self._tasks, scans))
            step.coordinator[Limit.KEY_FILTERS] += moved / rate + keys * KEY_SECONDS
            stage.sending[Limit.KEY_FILTERS] += part / rate
            stage.receiving[Limit.KEY_FILTERS] += size * len(scans) / rate

    def _key_span(self, column: str) -> float | None:
        """A key with a made-up name has the span of what it is joined to."""
        pairs = re.findall(r"\((\w+)@\d+, (\w+)@\d+\)", self.run.plan)
        names = [column, *(right for left, right in pairs if left == column)]
        return next(filter(None, (self.profile.key_span(name, self.scale) for name in names)), None)

    def _compute(self, operator: Operator, step: Step, flow: Flow) -> None:
        """The time for less than a batch is mostly that of starting, and does not grow."""
        is_full = sum(each.rows for each in operator.inputs) >= rules.BATCH_ROWS
        growth = self._growth(flow) * flow.share if is_full else 1 / operator.tasks
        self._work(operator, step, operator.total(*TIMERS) * self.timer_weight * growth)

    def _work(self, operator: Operator, step: Step, seconds: float) -> None:
        if operator.tasks > 1:
            step.cores[Limit.CORES] += seconds / self.cluster.threads
        else:
            step.cores[Limit.ONE_MACHINE] += seconds

    def _width(self, exchange: Operator) -> float:
        """Of a row. Only those for another process were counted in the bytes."""
        remote = exchange.total("output_rows")
        if exchange.stage != COORDINATOR:
            remote *= 1 - 1 / max(exchange.tasks, exchange.inputs[0].tasks)
        return exchange.total(*EXCHANGED_BYTES) / max(remote, 1)

    def _rows(self, output: _Output) -> float:
        return output.exchange.rows * self._growth(output.flow)

    def _growth(self, flow: Flow) -> float:
        return flow.growth_without(self.lost_filters)

    def _table_growth(self, operator: Operator) -> float:
        scans = (it for it in operator.walk() if it.is_scan)
        growths = {self.profile.growth(scan.table, self.scale) for scan in scans}
        return max(growths - {1}, default=1)

    def _tasks(self, operator: Operator) -> int:
        return self.cluster.workers if operator.tasks > 1 else 1


def _exchange_under(operator: Operator) -> Operator | None:
    while operator.name == "CoalescePartitionsExec":
        [operator] = operator.inputs
    return operator if operator.is_exchange else None


def _collected(operator: Operator) -> list[tuple[int, str]]:
    """The number and the column of each key filter that it makes."""
    keys = operator.find(r"^KeyFilterExec: keys=\[(.*)\]")
    return [(int(number), column) for number, column in re.findall(r"#(\d+) from (\w+)", keys)]


def _awaited(scan: Operator) -> list[int]:
    return [int(number) for number in re.findall(r"#(\d+)", scan.find(r"key_filters=\[(.*?)\]"))]
