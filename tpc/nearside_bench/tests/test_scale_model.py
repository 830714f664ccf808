"""The expected times are worked out by hand, on links that carry a megabyte a second."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from ..scale import plans, rows, rules
from ..scale.cluster import TCP_PAYLOAD, Cluster, Limit
from ..scale.prediction import Prediction, predict, table
from ..scale.profile import Profile, QueryRun

MEGABYTE_A_SECOND = 8e6 / TCP_PAYLOAD


def each(name: str, *values: object) -> str:
    return f"{name}={{{', '.join(f'{task}:{value}' for task, value in enumerate(values))}}}"


def line(depth: int, text: str, *metrics: str) -> str:
    return f"│ {'  ' * depth}{text}, metrics=[{', '.join(metrics)}]\n"


def stage(number: int) -> str:
    return f"┌───── Stage {number} ── tasks=2, partitions=4 \n"


def scan(
    depth: int, name: str, rows: int, groups: int = 5000, more: str = "", removed: int = 0
) -> str:
    """Each of the two tasks reads 50 MB."""
    text = f"│ {'  ' * depth}DistributedLeafExec:\n"
    for task in range(2):
        metrics = [f"output_rows={{{task}:{rows // 2}}}", f"store_bytes={{{task}:50.00 M}}"]
        if removed:
            metrics.append(f"key_filter_1_removed_rows={{{task}:{removed // 2}}}")
        description = f"t{task}: WorkerScanExec: table=/d/{name}.parquet, row_groups={groups}{more}"
        text += line(depth + 1, description, *metrics)
    return text


def last_stage(source: int) -> str:
    gather = f"[Stage {source}] => NetworkCoalesceExec: input_tasks=2"
    return "┌───── DistributedExec ── \n" + line(0, gather, each("output_rows", 0))


def shuffle(first: str = "500.0 K", second: str = "500.0 K") -> str:
    """A million rows of 10 bytes, of which half leave their worker."""
    metrics = each("output_rows", first, second), each("tcp_bytes", "2.50 M", "2.50 M")
    return (
        last_stage(2)
        + stage(2)
        + line(0, "[Stage 1] => NetworkShuffleExec: input_tasks=2", *metrics)
        + stage(1)
        + line(
            0, "RepartitionExec: partitioning=Hash([k@0], 4)", each("output_rows", first, second)
        )
        + scan(1, "facts", 1_000_000)
    )


def join(has_filter: bool = False) -> str:
    """100,000 rows of 50 bytes are broadcast, to meet a million. A filter leaves a tenth."""
    broadcast = each("output_rows", 100_000, 100_000), each("tcp_bytes", "2.50 M", "2.50 M")
    probe = scan(1, "facts", 1_000_000)
    if has_filter:
        probe = scan(1, "facts", 100_000, more=", key_filters=[#1]", removed=900_000)
    return (
        last_stage(2)
        + stage(2)
        + line(0, "HashJoinExec: mode=CollectLeft, join_type=Inner, on=[(k@0, f@0)]")
        + line(1, "CoalescePartitionsExec", broadcast[0])
        + line(2, "[Stage 1] => NetworkBroadcastExec: input_tasks=2", *broadcast)
        + probe
        + stage(1)
        + line(0, "BroadcastExec: consumer_tasks=2", broadcast[0])
        + line(1, "KeyFilterExec: keys=[#1 from k@0]" if has_filter else "CooperativeExec")
        + scan(2, "things", 100_000)
    )


def join_with_own_filter() -> str:
    keys, merge = "KeyFilterExec: keys=[#1 from k@0]", "│   CoalescePartitionsExec"
    plan = join(has_filter=True).replace(keys, "CooperativeExec")
    plan = plan.replace("│     [Stage 1]", "│       [Stage 1]")
    return plan.replace(merge, line(1, f"{keys}, in each task") + merge.replace("│", "│  "))


def profile(plan: str, worker_seconds: float = 0) -> Profile:
    scanned = plan.count("DistributedLeafExec") * 100_000_000
    return Profile(1, 2, 1, [], {}, [QueryRun("q", plan, worker_seconds, 0, scanned, 5_000_000)])


def on(
    workers: int, plan: str | Profile, scale: float = 1, store: float | None = None
) -> Prediction:
    cluster = Cluster(workers, 2, MEGABYTE_A_SECOND, store and store * MEGABYTE_A_SECOND)
    return predict(profile(plan) if isinstance(plan, str) else plan, cluster, scale)


class PlanTest(unittest.TestCase):
    def test_stages_become_one_tree(self) -> None:
        root = plans.parse(join())
        assert root
        self.assertEqual(
            [(it.name.removesuffix("Exec"), it.stage, it.rows) for it in root.walk()][2:],
            [
                ("CoalescePartitions", 2, 100_000),
                ("NetworkBroadcast", 2, 100_000),
                ("Broadcast", 1, 100_000),
                ("Cooperative", 1, 100_000),
                ("DistributedLeaf", 1, 100_000),
                ("DistributedLeaf", 2, 1_000_000),
            ],
        )
        self.assertEqual([it.table for it in root.walk() if it.is_scan], ["things", "facts"])

    def test_units(self) -> None:
        metrics = each("time", "250ns", "1.50µs", "2.00ms", "3.25s"), each("rows", "1.50 B", 7)
        root = plans.parse("┌───── DistributedExec\n" + line(0, "SortExec: expr=[a]", *metrics))
        assert root
        self.assertAlmostEqual(root.total("time"), 3.25200175, places=12)
        self.assertEqual(root.metrics["rows"], {0: 1.5e9, 1: 7})

    def test_a_missing_stage_is_an_error(self) -> None:
        with self.assertRaisesRegex(ValueError, "stage 2"):
            plans.parse(last_stage(2))


class PredictionTest(unittest.TestCase):
    def assert_limit(self, prediction: Prediction, limit: Limit, seconds: float) -> None:
        """Placement lets a worker have 0.5% more than its share."""
        self.assertEqual(prediction.bottlenecks()[0][0], limit)
        self.assertAlmostEqual(prediction.bottlenecks()[0][1] / seconds, 1, delta=0.02)

    def test_a_shuffle_is_spread_over_the_links(self) -> None:
        self.assert_limit(on(2, shuffle()), Limit.SHUFFLE, 2.5)
        self.assert_limit(on(10, shuffle()), Limit.SHUFFLE, 0.9)
        self.assert_limit(on(10, shuffle(), scale=100), Limit.SHUFFLE, 90)

    def test_a_fixed_table_does_not_grow(self) -> None:
        fixed = replace(profile(shuffle()), fixed_tables=["facts"])
        self.assert_limit(on(10, fixed, scale=100), Limit.SHUFFLE, 0.9)

    def test_a_key_with_half_the_rows_stays_on_one_link(self) -> None:
        self.assert_limit(on(10, shuffle("750.0 K", "250.0 K")), Limit.SHUFFLE, 9 * 0.545)

    def test_chance_is_not_skew(self) -> None:
        self.assert_limit(on(100, shuffle("501.0 K", "499.0 K")), Limit.SHUFFLE, 0.099)

    def test_a_broadcast_gains_nothing_from_more_workers(self) -> None:
        self.assert_limit(on(2, join()), Limit.BROADCAST, 2.5)
        self.assert_limit(on(10, join()), Limit.BROADCAST, 4.5)

    def test_a_large_build_side_is_shuffled_with_its_probe_side(self) -> None:
        self.assert_limit(on(2, join(), scale=10), Limit.BROADCAST, 25)
        self.assert_limit(on(10, join(), scale=10), Limit.SHUFFLE, (50 + 320) * 0.09)

    def test_the_coordinator_sends_a_key_filter_to_every_worker(self) -> None:
        # 800 kB of keys in and 100 filters of 200 kB out, of which a broadcast hides 5 seconds.
        self.assert_limit(on(100, join(has_filter=True)), Limit.KEY_FILTERS, 20.8 - 5)

    def test_a_task_makes_its_own_filter_only_of_a_broadcast(self) -> None:
        self.assert_limit(on(100, join_with_own_filter()), Limit.BROADCAST, 4.95)
        own, sent = (on(10, plan, 100) for plan in (join_with_own_filter(), join(has_filter=True)))
        self.assertAlmostEqual(own.seconds, sent.seconds)

    def test_rows_come_back_when_a_key_filter_is_too_large(self) -> None:
        kept, lost = (on(10, join(has_filter=True), scale).steps["q"][3] for scale in (100, 1000))
        self.assertAlmostEqual(kept.seconds, 320 * 0.09, delta=1)
        self.assertAlmostEqual(lost.seconds / kept.seconds, 100, delta=1)

    def test_a_store_is_shared_and_links_are_not(self) -> None:
        self.assert_limit(on(2, shuffle(), store=3), Limit.READING, 50)
        self.assert_limit(on(10, shuffle(), store=3), Limit.STORE, 100 / 3)

    def test_processor_time_is_spread_over_all_threads(self) -> None:
        prediction = on(10, profile(shuffle(), worker_seconds=7200))
        self.assert_limit(prediction, Limit.CORES, 360)
        self.assertAlmostEqual(prediction.cost, 1.1, delta=0.03)
        self.assertIn("| the workers' cores, 100% |", table([prediction]))

    def test_a_query_without_stages_has_one_machine(self) -> None:
        home = Profile(1, 2, 1, [], {}, [QueryRun("q", "SortExec: expr=[a]", 0, 3, 0, 0)])
        self.assert_limit(on(100, home, scale=10), Limit.ONE_MACHINE, 15)

    def test_subqueries_count_though_the_plan_does_not_show_them(self) -> None:
        self.assert_limit(on(10, "SortExec: expr=[a]"), Limit.SHUFFLE, 0.9)

    def test_a_saved_profile_is_read_back(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            profile(join()).save(path := Path(folder) / "profile.json")
            self.assertEqual(Profile.load(path), profile(join()))


class RowsTest(unittest.TestCase):
    def test_a_row_group_is_not_divided(self) -> None:
        self.assertEqual([rules.fullest_share(n, 8) for n in (1, 4, 10)], [1, 0.25, 0.2])

    def test_few_groups_of_many_rows_do_not_grow(self) -> None:
        self.assertEqual(rows.group_growth(4, 1e6, 100), 1)
        self.assertEqual(rows.group_growth(150, 300, 100), 100)
        self.assertEqual(rows.group_growth(1e4, 1e6, 100), 100)

    def test_partial_groups_repeat_in_each_partition_unless_they_lie_together(self) -> None:
        self.assertAlmostEqual(rows.partial_groups(4, 1e6, 20), 80)
        self.assertAlmostEqual(rows.partial_groups(1000, 4000, 1_000_000), 4000, delta=1)
        self.assertEqual(rows.partial_groups(1000, 4000, 20, spread=0), 1000)

    def test_a_key_filter_is_a_range_a_bitmap_or_a_bloom_filter(self) -> None:
        sizes = [rules.key_filter_bytes(1e6, span) for span in (1e6, 8e6, 1e10, None)]
        self.assertEqual(sizes, [0, 1e6, 2e6, 2e6])
