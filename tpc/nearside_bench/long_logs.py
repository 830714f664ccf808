"""A Delta and an Iceberg table of very many files, of which only the one that queries need exists.

Each has a partition for every day. Ids rise from file to file, so statistics tell files apart.
"""

import json
import shutil
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import deltalake
import pyarrow
import pyarrow.parquet
from pyiceberg import types
from pyiceberg.conversions import to_bytes
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.utils.datetime import date_to_days

from .iceberg_log import Entry, IcebergLog, parquet_entry

COMMITS = 100
# Delta's default. It leaves nine commits after the last checkpoint.
CHECKPOINT_INTERVAL = 10
FILES_IN_A_DAY = 100
ROWS_IN_A_FILE = 1_000
COLUMNS: dict[str, types.PrimitiveType] = {
    "day": types.DateType(),
    "id": types.LongType(),
    "created": types.TimestamptzType(),
    "customer": types.LongType(),
    "amount": types.LongType(),
    "score": types.DoubleType(),
    "country": types.StringType(),
    "note": types.StringType(),
}
SCHEMA = Schema(*(types.NestedField(at, *it) for at, it in enumerate(COLUMNS.items(), start=1)))


@dataclass(frozen=True)
class File:
    number: int

    @property
    def day(self) -> date:
        return date(2023, 1, 1) + timedelta(self.number // FILES_IN_A_DAY)

    @property
    def path(self) -> str:
        name = uuid.uuid5(uuid.NAMESPACE_OID, str(self.number))
        return f"day={self.day}/part-00000-{name}.parquet"

    def row(self, at: int) -> dict[str, Any]:
        """Every column rises within the file, so its first and last rows are its bounds."""
        seconds = self.number % FILES_IN_A_DAY * 800 + at // 2
        return {
            "day": self.day,
            "id": self.number * ROWS_IN_A_FILE + at,
            "created": datetime(*self.day.timetuple()[:3], tzinfo=UTC) + timedelta(seconds=seconds),
            "customer": self.number * 7919 % 1009 + at * 997,
            "amount": self.number % 89 + at,
            "score": (self.number % 997 + at) / 7,
            "country": ("BR", "DE", "JP", "US")[at * 4 // ROWS_IN_A_FILE],
            "note": f"{at:03} {self.number * 2654435761 % 2**32:08x}",
        }

    @property
    def bounds(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.row(0), self.row(ROWS_IN_A_FILE - 1)


def needed(files: int) -> File:
    return File(files * 3 // 7)


def write(folder: Path, url: str, files: int) -> None:
    """`delta` and `iceberg` in `folder`, whose readers find it at `url`."""
    real = needed(files)
    rows = pyarrow.Table.from_pylist(
        list(map(real.row, range(ROWS_IN_A_FILE))), schema_to_pyarrow(SCHEMA)
    )
    in_delta, in_iceberg = folder / "delta" / real.path, folder / "iceberg/data" / real.path
    for file, stored in ((in_delta, rows.drop_columns("day")), (in_iceberg, rows)):
        file.parent.mkdir(parents=True)
        pyarrow.parquet.write_table(stored, file)
    _delta(folder / "delta", files, in_delta.stat().st_size)

    by_day = PartitionSpec(PartitionField(1, 1000, IdentityTransform(), "day"))
    log = IcebergLog(folder / "iceberg", f"{url}/iceberg", SCHEMA, by_day)
    like = parquet_entry(in_iceberg, SCHEMA)
    for commit in _commits(files):
        log.append([like | _iceberg_entry(file, log.url) for file in commit])
    log.finish()


def _commits(files: int) -> Iterator[list[File]]:
    for commit in range(COMMITS):
        yield list(map(File, range(files * commit // COMMITS, files * (commit + 1) // COMMITS)))


def _iceberg_entry(file: File, url: str) -> Entry:
    lower, upper = (
        {at: to_bytes(kind, row[name]) for at, (name, kind) in enumerate(COLUMNS.items(), start=1)}
        for row in file.bounds
    )
    return {
        "file_path": f"{url}/data/{file.path}",
        "partition": Record(date_to_days(file.day)),
        "lower_bounds": lower,
        "upper_bounds": upper,
    }


def _delta(folder: Path, files: int, size: int) -> None:
    """deltalake writes the first commit and the checkpoint. The others are only lines of JSON."""
    empty = folder.with_name("empty")
    schema = schema_to_pyarrow(SCHEMA, include_field_ids=False)
    deltalake.DeltaTable.create(empty, schema, partition_by="day")
    shutil.move(empty / "_delta_log", folder)
    empty.rmdir()
    now = int(time.time() * 1000)
    for version, commit in enumerate(_commits(files)):
        actions = [{"add": _delta_add(file, size, now)} for file in commit]
        if version:
            actions.insert(0, {"commitInfo": {"timestamp": now + version, "operation": "WRITE"}})
        file = folder / f"_delta_log/{version:020}.json"
        earlier = file.read_text().splitlines() if file.exists() else []
        file.write_text("".join(f"{line}\n" for line in [*earlier, *map(_json, actions)]))
    deltalake.DeltaTable(folder, version=COMMITS - CHECKPOINT_INTERVAL).create_checkpoint()


def _delta_add(file: File, size: int, now: int) -> dict[str, Any]:
    lower, upper = ({key: it for key, it in row.items() if key != "day"} for row in file.bounds)
    statistics = {
        "numRecords": ROWS_IN_A_FILE,
        "minValues": lower,
        "maxValues": upper,
        "nullCount": dict.fromkeys(lower, 0),
    }
    return {
        "path": file.path,
        "partitionValues": {"day": str(file.day)},
        "size": size,
        "modificationTime": now,
        "dataChange": True,
        "stats": _json(statistics),
    }


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=lambda time: f"{time:%FT%T}.000Z")
