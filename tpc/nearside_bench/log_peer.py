"""Prints the seconds that deltalake or pyiceberg takes to plan a scan, and the files that it chose.

python log_peer.py deltalake|pyiceberg URL FILTER
"""

import json
import os
import sys
import time

from deltalake import DeltaTable
from pyiceberg.io import pyarrow as _imported_before_the_clock_starts  # noqa: F401
from pyiceberg.table import StaticTable


def with_deltalake(url: str, condition: str) -> list[str]:
    table = DeltaTable(url, storage_options={"allow_http": "true"})
    return table.file_uris(file_pruning_predicate=condition)


def with_pyiceberg(url: str, condition: str) -> list[str]:
    properties = {
        "s3.endpoint": os.environ["AWS_ENDPOINT_URL"],
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "s3.region": os.environ["AWS_REGION"],
    }
    scan = StaticTable.from_metadata(url, properties).scan(condition)
    return [task.file.file_path for task in scan.plan_files()]


if __name__ == "__main__":
    plan = {"deltalake": with_deltalake, "pyiceberg": with_pyiceberg}[sys.argv[1]]
    start = time.perf_counter()
    files = plan(*sys.argv[2:])
    print(json.dumps({"seconds": time.perf_counter() - start, "files": files}))
