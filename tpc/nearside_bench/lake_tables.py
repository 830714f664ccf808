"""A workload's very files as Delta and Iceberg tables, whole and with 1% of some tables deleted."""

import json
import re
import shutil
import struct
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import deltalake
import pyarrow.parquet
from pyiceberg.io.pyarrow import pyarrow_to_schema
from pyroaring import BitMap

from .iceberg_log import IcebergLog, parquet_entry
from .processes import progress
from .tools import WORK
from .workloads import Query, Workload

FORMS = ("parquet", "delta", "iceberg", "delta-deleted", "iceberg-deleted")
DELETED_FROM = ("lineitem", "orders")
DELETE_EVERY = 100
VECTOR_MAGIC = 1681511377
# A UUID of zeros, in the name of a vector's file and in the Z85 of Delta's log.
VECTOR_FILE, VECTOR_ID = "deletion_vector_00000000-0000-0000-0000-000000000000.bin", "0" * 20


def kept(folder: Path, write: Callable[[Path], None]) -> Path:
    """`folder`, which `write` fills unless an earlier run has finished that."""
    if not (done := folder.with_name(f"{folder.name}.done")).exists() or not folder.exists():
        progress(f"writing {folder}")
        done.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write(folder)
        done.touch()
    return folder


def tables(workload: Workload, form: str, url: str = "") -> Path:
    """The folder of the tables in one of `FORMS`. Iceberg's name their files at `url`, if given."""
    if form == "parquet":
        return workload.folder

    def write(folder: Path) -> None:
        for file in workload.files:
            deletes = form.endswith("-deleted") and file.stem in DELETED_FROM
            if form.startswith("delta"):
                _delta(file, folder / file.stem, deletes)
            else:
                _iceberg(file, folder / file.stem, f"{url or folder}/{file.stem}", deletes)

    place = re.sub(r"\W+", "-", f" at {url}") if url and form.startswith("iceberg") else ""
    return kept(WORK / "data" / f"{workload.name}-lakes" / f"{form}{place}", write)


def without_deleted_rows(workload: Workload, query: Query) -> Query:
    """`query`, with the answer that DuckDB gives when it leaves those rows out."""
    filtered = ", ".join(
        f"{table} AS NOT MATERIALIZED (FROM read_parquet('{_escaped(workload.folder)}/"
        f"{table}.parquet') WHERE file_row_number % {DELETE_EVERY} <> 0)"
        for table in DELETED_FROM
    )
    rest = re.sub(r"(?i)^\s*with\b", ",", query.sql)
    return Query(query.name, query.sql, Query(query.name, f"WITH {filtered} {rest}"))


def _escaped(path: Path) -> str:
    return str(path).replace("'", "''")


def _link(file: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / file.name).hardlink_to(file)


def _vector(file: Path) -> tuple[bytes, int]:
    """The deletion vector as both formats store it, and how many rows it has."""
    rows = BitMap(range(0, pyarrow.parquet.read_metadata(file).num_rows, DELETE_EVERY))
    # One bitmap, for the positions whose upper half is 0.
    body = struct.pack("<iqi", VECTOR_MAGIC, 1, 0) + rows.serialize()
    return len(body).to_bytes(4) + body + zlib.crc32(body).to_bytes(4), len(rows)


def _delta(file: Path, folder: Path, deletes: bool) -> None:
    _link(file, folder)
    deltalake.convert_to_deltalake(folder)
    if not deletes:
        return
    # deltalake deletes only by rewriting files, so this is the commit that Spark would make.
    vector, rows = _vector(file)
    (folder / VECTOR_FILE).write_bytes(b"\1" + vector)
    lines = (folder / f"_delta_log/{0:020}.json").read_text().splitlines()
    first = {kind: action for line in lines for kind, action in json.loads(line).items()}
    now, features = int(time.time() * 1000), ["deletionVectors"]
    added = first["add"] | {
        "stats": json.dumps(json.loads(first["add"]["stats"]) | {"tightBounds": False}),
        "deletionVector": {
            "storageType": "u",
            "pathOrInlineDv": VECTOR_ID,
            "offset": 1,
            "sizeInBytes": int.from_bytes(vector[:4]),
            "cardinality": rows,
        },
    }
    actions: dict[str, dict[str, Any]] = {
        "commitInfo": {"timestamp": now, "operation": "DELETE"},
        "protocol": {
            "minReaderVersion": 3,
            "minWriterVersion": 7,
            "readerFeatures": features,
            "writerFeatures": [*features, "appendOnly", "invariants"],
        },
        "metaData": first["metaData"] | {"configuration": {"delta.enableDeletionVectors": "true"}},
        "remove": {"path": added["path"], "deletionTimestamp": now, "dataChange": True},
        "add": added,
    }
    commit = "".join(json.dumps({kind: action}) + "\n" for kind, action in actions.items())
    (folder / f"_delta_log/{1:020}.json").write_text(commit)


def _iceberg(file: Path, folder: Path, url: str, deletes: bool) -> None:
    _link(file, folder / "data")
    schema = pyarrow_to_schema(pyarrow.parquet.read_schema(file))
    log, path = IcebergLog(folder, url, schema), f"{url}/data/{file.name}"
    log.append([parquet_entry(file, schema) | {"file_path": path}])
    if deletes:
        log.delete(path, *_vector(file))
    log.finish()
