"""Spark makes Delta and Iceberg tables in MinIO, and changes them one statement at a time."""

import datetime
import json

import servers
from servers import BUCKET
from snapshots import Snapshot
from tools import spark


def rows(first, last, step=1, *, is_renamed=False):
    """`score` and `info.zip` come last, where they will be once dropped and added again."""
    region, note, city, sku = "region", "note", "city", "sku"
    if is_renamed:
        region, note, city, sku = "area", "remark", "town", "code"
    return f"""SELECT
        int(id) AS id,
        array('north', 'a/b c=é%', NULL)[id % 3] AS {region},
        date_add(DATE '1969-12-31', int(id % 2)) AS day,
        timestamp_micros((id - 12) * 86400000001) AS zoned,
        CAST(timestamp_micros(1700000000000999 + id * 3600000001) AS TIMESTAMP_NTZ) AS local,
        CAST((id - 9) * 1.25 AS DECIMAL(9, 2)) AS amount,
        float(if(id = 7, 'NaN', string(id / 10))) AS ratio,
        if(id % 5 = 1, NULL, concat(chr(97 + id div 20), repeat('é', 40), id)) AS {note},
        if(id % 7 = 3, NULL, named_struct('{city}', concat('c', id), 'zip', int(id + 100))) AS info,
        array(named_struct('{sku}', concat('s', id), 'n', int(id)), NULL) AS items,
        map('k', named_struct('n', int(-id))) AS tags,
        id * 11 AS score
        FROM range({first}, {last}, {step}, 1)"""


def create(using, partitions, properties, source):
    listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    partitioned = f"PARTITIONED BY ({partitions})" if partitions else ""
    how = f"USING {using} {partitioned} TBLPROPERTIES ({listed})"
    return f"CREATE OR REPLACE TABLE $t {how} AS {source}"


def merge(source):
    return f"""MERGE INTO $t t USING ({source}) s ON t.id = s.id
        WHEN MATCHED AND t.id % 4 = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET amount = -s.amount, score = s.score
        WHEN NOT MATCHED THEN INSERT *"""


# The least and the greatest id go, so that the log's bounds and counts are no longer the answers.
DELETE = "DELETE FROM $t WHERE id IN (0, 1, 10, 23)"
DELETE_AGAIN = "DELETE FROM $t WHERE id % 6 = 2 OR id = 38"
MOVE = "UPDATE $t SET region = 'north', zoned = zoned + INTERVAL 20 DAYS WHERE id IN (4, 5)"
RENAMES = [
    "ALTER TABLE $t RENAME COLUMN region TO area",
    "ALTER TABLE $t RENAME COLUMN note TO remark",
    "ALTER TABLE $t RENAME COLUMN info.city TO town",
    "ALTER TABLE $t RENAME COLUMN items.element.sku TO code",
    "ALTER TABLE $t DROP COLUMNS (score, info.zip)",
    "ALTER TABLE $t ADD COLUMNS (score BIGINT, info.zip INT)",
]
VECTORS = {"delta.enableDeletionVectors": "true"}
MAPPED = VECTORS | {
    "delta.columnMapping.mode": "name",
    "delta.enableTypeWidening": "true",
    "delta.enableInCommitTimestamps": "true",
    "delta.checkpointPolicy": "v2",
    "delta.checkpointInterval": 7,
}


def iceberg(version):
    modes = {f"write.{change}.mode": "merge-on-read" for change in ("delete", "update", "merge")}
    properties = modes | {"format-version": version, "write.delete.granularity": "partition"}
    return [
        create("iceberg", "months(zoned), bucket(2, id)", properties, rows(0, 24)),
        DELETE,
        MOVE,
        "ALTER TABLE $t DROP PARTITION FIELD bucket(2, id)",
        "ALTER TABLE $t ADD PARTITION FIELD truncate(1, note)",
        f"INSERT INTO $t {rows(24, 30)}",
        *RENAMES,
        "ALTER TABLE $t ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE $t ALTER COLUMN ratio TYPE DOUBLE",
        "ALTER TABLE $t ALTER COLUMN amount TYPE DECIMAL(20, 2)",
        "ALTER TABLE $t REPLACE PARTITION FIELD months(zoned) WITH area",
        merge(rows(14, 40, 3, is_renamed=True)),
        DELETE_AGAIN,
        # A whole partition of the newest layout, and some rows of the older ones.
        "DELETE FROM $t WHERE area IS NULL",
        # No snapshot has these names: only the table as it is now.
        "ALTER TABLE $t RENAME COLUMN remark TO note",
        "ALTER TABLE $t RENAME COLUMN score TO remark",
    ]


HISTORIES = {
    "delta_classic": [
        create("delta", "", VECTORS | {"delta.checkpointInterval": 2}, rows(0, 24)),
        DELETE,
        merge(rows(14, 40, 3)),
        "UPDATE $t SET note = 'changed' WHERE id IN (2, 38)",
    ],
    "delta_mapped": [
        create("delta", "region", MAPPED, rows(0, 24)),
        DELETE,
        MOVE,
        *RENAMES,
        "ALTER TABLE $t ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE $t ALTER COLUMN amount TYPE DECIMAL(20, 4)",
        "ALTER TABLE $t ALTER COLUMN items.element.n TYPE DOUBLE",
        merge(rows(14, 40, 3, is_renamed=True)),
        DELETE_AGAIN,
        create("delta", "day", MAPPED, "SELECT * FROM $t"),
    ],
    "iceberg_v2": iceberg(2),
    "iceberg_v3": iceberg(3),
}


def delta_commit(name):
    """The newest version, and its time if the log has that."""
    newest = max(key for key in servers.keys(f"delta/{name}/_delta_log") if key[-25:-5].isdigit())
    with servers.s3().open_input_stream(newest) as file:
        first = json.loads(file.read().splitlines()[0])
    return int(newest[-25:-5]), first["commitInfo"].get("inCommitTimestamp")


def iceberg_commit(name):
    metadata = servers.ask_catalog(f"namespaces/db/tables/{name}")["metadata"]
    newest = max(metadata["snapshots"], key=lambda snapshot: snapshot["sequence-number"])
    return newest["snapshot-id"], newest["timestamp-ms"]


def play(name):
    """Spark's rows at each snapshot of the table, and last as it is now."""
    if name.startswith("delta"):
        table, commit = f"delta.`s3a://{BUCKET}/delta/{name}`", delta_commit
    else:
        table, commit = f"lake.{servers.namespace('db')}.{name}", iceberg_commit
    snapshots = []
    for statement in HISTORIES[name]:
        spark().sql(statement.replace("$t", table))
        version, millis = commit(name)
        if not snapshots or snapshots[-1].version != version:
            time = millis and datetime.datetime.fromtimestamp(millis / 1000, datetime.UTC)
            snapshots.append(Snapshot(version, time, spark().table(table).toArrow()))
    return [*snapshots, Snapshot(None, None, spark().table(table).toArrow())]
