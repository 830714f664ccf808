"""A scan of every column of the largest table with each Parquet codec, on local files."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow.fs

from . import layouts
from .results import CaseResult, Series
from .runner import Runner, fastest_of_passes
from .tools import WORK
from .workloads import size_of

PEERS = ("datafusion", "duckdb")


def measure(
    runner: Runner, case: CaseResult, layout: str, codecs: Sequence[str], passes: int
) -> None:
    """Each codec is a row of the case's table."""
    testbed, tables = runner.testbed, runner.testbed.workload.tables
    table = max(tables, key=lambda name: size_of(tables[name]))
    scan = layouts.full_scan(table, tables[table])
    runner.reference_answers([scan])
    measured = {name: Series(name, "") for name in ("nearside", *PEERS) if runner.wants(name)}
    for codec in codecs:
        folder = WORK / "data" / f"{testbed.workload.name}-{layout}-{codec}"
        store, files = pyarrow.fs.LocalFileSystem(), layouts.LAYOUTS[layout]
        layouts.write(tables[table], store, str(folder / table), files, codec)
        case.figures[f"bytes of {table}, {codec}"] = size_of(folder / table)
        query = replace(scan, name=codec, variant_of=scan)
        for name, series in measured.items():
            engine = testbed.on_folder(name, folder, {table: f"{table}/"})
            for one in fastest_of_passes(runner.run(case, name, engine, [query], passes)):
                series.version = one.version
                series.queries |= one.queries
                series.unfinished |= one.unfinished
        seconds = {
            name: series.queries[codec]["seconds"]
            for name, series in measured.items()
            if codec in series.queries
        }
        if "nearside" in seconds and (peers := seconds.keys() & PEERS):
            faster = min(peers, key=seconds.__getitem__)
            ratio = seconds["nearside"] / seconds[faster]
            case.figures[f"seconds, nearside / the faster peer ({faster}), {codec}"] = ratio
    case.series += measured.values()
