"""The engine's decisions that depend on the size of the data or of the cluster.

These repeat the Rust that each names, and must follow it when it changes.
"""

import math

MIN_PARTITIONS = 2
BATCH_ROWS = 8192
CALL_WINDOW_BYTES = 8 << 20
"""What a producer may have in flight to one consumer: flight-shuffle's `Window`."""
KEY_BYTES = 8


def is_broadcast(build_rows: float, probe_rows: float, threads: int) -> bool:
    """optimizer-rules' `partition_mode`."""
    return build_rows <= 250_000 or build_rows * (threads - 1) <= build_rows + probe_rows


def split_rows(partitions: int, row_bytes: float) -> float:
    """How many rows a shuffle cuts at once, by nearside-operators' `repartition`."""
    gathered = min(partitions * 256, (4 << 20) / max(row_bytes, 1))
    return max(gathered, BATCH_ROWS) if partitions > 64 else BATCH_ROWS


def fullest_share(row_groups: float, workers: int) -> float:
    """Of a table, by flight-shuffle's `placement`."""
    return min(1, math.ceil(row_groups / workers * 1.005) / max(row_groups, 1))


def key_part_bytes(keys: float, span: float | None, tasks: int) -> float | None:
    """One task's keys on their way to the coordinator, or `None` if that gives up the filter.

    physical-plans' `KeyLists::to_part`, and flight-shuffle's `most_key_bytes`.
    """
    size = min(keys * KEY_BYTES, _bitmap_bytes(keys, span) or math.inf)
    return size if size <= min(64 << 20, (64 << 30) / tasks**3) else None


def key_filter_bytes(keys: float, span: float | None) -> float:
    """A range, a bitmap or a Bloom filter, by physical-plans' `KeyUnion::into_filter`."""
    if bitmap := _bitmap_bytes(keys, span):
        return 0 if keys >= bitmap * 8 * 0.999 else bitmap
    return max(keys * 2, 8192)


def _bitmap_bytes(keys: float, span: float | None) -> float | None:
    return span / 8 if span and span < min(max(keys * 256, 1 << 22), 1 << 30) else None
