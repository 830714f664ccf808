"""Writes an Iceberg table's metadata, with pyiceberg's Avro schemas and encoder.

pyiceberg's own commits can write neither version 3, which deletion vectors need, nor a table that
is read at another URL than the one where it is written.
"""

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Literal

import pyarrow.parquet
from pyiceberg import manifest
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.io import pyarrow as arrow_io
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record

# The fields of a manifest's `data_file`, by name.
Entry = dict[str, Any]

VERSION: Literal[3] = 3
# About the 64 kB at which Java's writer ends a block.
ROWS_IN_A_BLOCK = 128
PUFFIN_MAGIC = b"PFA1"
ROW_POSITION_ID = 2**31 - 3


def parquet_entry(file: Path, schema: Schema) -> Entry:
    """The size and statistics that `add_files` takes from a footer."""
    statistics = arrow_io.data_file_statistics_from_parquet_metadata(
        pyarrow.parquet.read_metadata(file),
        arrow_io.compute_statistics_plan(schema, {}),
        arrow_io.parquet_path_to_id_mapping(schema),
    )
    return statistics.to_serialized_dict() | {
        "content": DataFileContent.DATA,
        "file_format": FileFormat.PARQUET,
        "file_size_in_bytes": file.stat().st_size,
        "partition": Record(),
    }


class IcebergLog:
    """A new table in `folder`, whose readers find it at `url`."""

    def __init__(
        self,
        folder: Path,
        url: str,
        schema: Schema,
        spec: PartitionSpec = UNPARTITIONED_PARTITION_SPEC,
    ) -> None:
        self.folder, self.url, self.schema, self.spec = folder, url, schema, spec
        self._manifests: list[Record] = []
        self._snapshots: list[dict[str, Any]] = []
        self._rows = 0
        self._clock = count(int(time.time() - 60) * 1000)
        (folder / "metadata").mkdir(parents=True, exist_ok=True)

    def append(self, files: Sequence[Entry]) -> None:
        self._commit(files, ManifestContent.DATA)

    def delete(self, data_file: str, vector: bytes, rows: int) -> None:
        """`vector` has its length before it and its checksum after it."""
        blob = {
            "type": "deletion-vector-v1",
            "fields": [ROW_POSITION_ID],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": len(PUFFIN_MAGIC),
            "length": len(vector),
            "properties": {"referenced-data-file": data_file, "cardinality": str(rows)},
        }
        footer, flags = json.dumps({"blobs": [blob]}).encode(), bytes(4)
        parts = [PUFFIN_MAGIC, vector, PUFFIN_MAGIC, footer, len(footer).to_bytes(4, "little")]
        name = f"data/{uuid.uuid4()}-deletes.puffin"
        entry = {
            "content": DataFileContent.POSITION_DELETES,
            "file_path": f"{self.url}/{name}",
            "file_format": FileFormat.PUFFIN,
            "file_size_in_bytes": (self.folder / name).write_bytes(
                b"".join([*parts, flags, PUFFIN_MAGIC])
            ),
            "partition": Record(),
            "record_count": rows,
            "referenced_data_file": data_file,
            "content_offset": blob["offset"],
            "content_size_in_bytes": blob["length"],
        }
        self._commit([entry], ManifestContent.DELETES)

    def finish(self) -> None:
        """Writes the one metadata file, and the hint that a table without a catalog has."""
        current = self._snapshots[-1]["snapshot-id"]
        metadata = {
            "format-version": VERSION,
            "table-uuid": str(uuid.uuid4()),
            "location": self.url,
            "last-sequence-number": len(self._snapshots),
            "last-updated-ms": next(self._clock),
            "last-column-id": self.schema.highest_field_id,
            "current-schema-id": self.schema.schema_id,
            "schemas": [json.loads(self.schema.model_dump_json())],
            "default-spec-id": self.spec.spec_id,
            "partition-specs": [json.loads(self.spec.model_dump_json())],
            "last-partition-id": self.spec.last_assigned_field_id,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": {},
            "next-row-id": self._rows,
            "current-snapshot-id": current,
            "refs": {"main": {"snapshot-id": current, "type": "branch"}},
            "snapshots": self._snapshots,
            "snapshot-log": [
                {key: snapshot[key] for key in ("snapshot-id", "timestamp-ms")}
                for snapshot in self._snapshots
            ],
        }
        (self.folder / "metadata/v1.metadata.json").write_text(json.dumps(metadata))
        (self.folder / "metadata/version-hint.text").write_text("1")

    def _commit(self, files: Sequence[Entry], content: ManifestContent) -> None:
        """One more manifest, as in a fast append. A snapshot's id is its sequence number."""
        number, is_data = len(self._snapshots) + 1, content == ManifestContent.DATA
        rows = sum(file["record_count"] for file in files)
        data_file = manifest.data_file_with_partition(
            self.spec.partition_type(self.schema), VERSION
        )
        added = manifest.ManifestEntryStatus.ADDED
        path, length = self._write_avro(
            f"{uuid.uuid4()}-m0.avro",
            "manifest_entry",
            manifest.manifest_entry_schema_with_data_file(VERSION, data_file),
            [Record(added, number, None, None, DataFile.from_args(VERSION, **it)) for it in files],
            {
                "schema": self.schema.model_dump_json(),
                "partition-spec": json.dumps(json.loads(self.spec.model_dump_json())["fields"]),
                "partition-spec-id": self.spec.spec_id,
                "content": content.name.lower(),
            },
        )
        partitions = [file["partition"] for file in files]
        fields = {
            "manifest_path": path,
            "manifest_length": length,
            "partition_spec_id": self.spec.spec_id,
            "content": content,
            **dict.fromkeys(["sequence_number", "min_sequence_number"], number),
            "added_snapshot_id": number,
            "added_files_count": len(files),
            "added_rows_count": rows,
            **dict.fromkeys(["existing_files_count", "existing_rows_count"], 0),
            **dict.fromkeys(["deleted_files_count", "deleted_rows_count"], 0),
            "partitions": manifest.construct_partition_summaries(
                self.spec, self.schema, partitions
            ),
            "first_row_id": self._rows if is_data else None,
        }
        list_schema = manifest.MANIFEST_LIST_FILE_SCHEMAS[VERSION]
        self._manifests.insert(0, Record(*(fields.get(it.name) for it in list_schema.fields)))
        snapshot = {
            "snapshot-id": number,
            **({"parent-snapshot-id": number - 1} if self._snapshots else {}),
            "sequence-number": number,
            "first-row-id": self._rows,
        }
        path, _ = self._write_avro(
            f"snap-{number}-{uuid.uuid4()}.avro",
            "manifest_file",
            list_schema,
            self._manifests,
            snapshot,
        )
        self._snapshots.append(
            {
                **snapshot,
                "timestamp-ms": next(self._clock),
                "summary": {"operation": "append" if is_data else "delete"},
                "manifest-list": path,
                "schema-id": self.schema.schema_id,
                "added-rows": rows * is_data,
            }
        )
        self._rows += rows * is_data

    def _write_avro(
        self, name: str, kind: str, schema: Schema, rows: list[Record], header: Mapping[str, object]
    ) -> tuple[str, int]:
        """The file's URL and length."""
        file = self.folder / "metadata" / name
        output = arrow_io.PyArrowFileIO().new_output(str(file))
        texts = {key: str(value) for key, value in {**header, "format-version": VERSION}.items()}
        with AvroOutputFile[Record](output, schema, kind, metadata=texts) as writer:
            for start in range(0, len(rows), ROWS_IN_A_BLOCK):
                writer.write_block(rows[start : start + ROWS_IN_A_BLOCK])
        return f"{self.url}/metadata/{name}", file.stat().st_size
