"""MinIO and Nearside's storage node, on the storage side of the link."""

import http.client
import os
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow.fs

from . import tools
from .link import STORAGE_HOST, Link
from .processes import announced_address, environment, progress, running, wait_for
from .workloads import Workload, files_of

# Addresses are fixed because a cached chunk is keyed by its store.
MINIO_ADDRESS = f"{STORAGE_HOST}:9000"
DISK_NODE_ADDRESS = f"{STORAGE_HOST}:9001"
MINIO_NODE_ADDRESS = f"{STORAGE_HOST}:9002"
OTHER_NODE_ADDRESS = f"{STORAGE_HOST}:9003"

BUCKET, USER, REGION = "bench", "bench", "us-east-1"
PASSWORD = secrets.token_hex(16)
OBJECTS = tools.WORK / "minio-data" / "objects"


def s3_url(workload: Workload) -> str:
    return f"s3://{BUCKET}/{workload.name}"


def s3_variables(address: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_REGION": REGION,
    }


@contextmanager
def minio(link: Link, log: Path) -> Iterator[str]:
    """MinIO with what earlier runs left in its bucket. Yields its address."""
    (OBJECTS / BUCKET).mkdir(parents=True, exist_ok=True)
    options = ["--quiet", f"--address={MINIO_ADDRESS}", f"--certs-dir={OBJECTS.parent / 'certs'}"]
    command = link.on_storage_side([tools.minio(), "server", *options, OBJECTS])
    variables = {
        "MINIO_ROOT_USER": USER,
        "MINIO_ROOT_PASSWORD": PASSWORD,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    with running(command, log, env=environment(variables)) as server:
        wait_for(_minio_is_ready, server, log)
        yield MINIO_ADDRESS


@contextmanager
def storage_node(link: Link, nearside: Path, root: str, address: str, log: Path) -> Iterator[str]:
    """A node with no cache. Yields its address."""
    options = ["--listen", address, "--root", root, "--no-cache", "--insecure", "--allow-programs"]
    command = link.on_storage_side([nearside, "storage", *options])
    variables = environment(s3_variables(MINIO_ADDRESS))
    with running(command, log, env=variables) as server:
        yield announced_address(server, log)


def read_into_page_cache(folder: Path) -> None:
    """So that the disk slows no engine, whichever runs first."""
    for path in files_of(folder):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def _minio_is_ready() -> bool:
    try:
        with closing(http.client.HTTPConnection(MINIO_ADDRESS, timeout=1)) as connection:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == http.HTTPStatus.OK
    except OSError:
        return False


def s3() -> pyarrow.fs.S3FileSystem:
    """A client of the running MinIO."""
    # Or the AWS SDK, as it starts, asks the cloud's metadata service for a region.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    return pyarrow.fs.S3FileSystem(
        access_key=USER,
        secret_key=PASSWORD,
        region=REGION,
        endpoint_override=f"http://{MINIO_ADDRESS}",
    )


def upload(workload: Workload) -> None:
    """Puts the workload's files at `s3_url`."""
    store = s3()
    for file in (file for table in workload.tables.values() for file in files_of(table)):
        key = f"{BUCKET}/{workload.name}/{file.relative_to(workload.folder)}"
        local, stored = file.stat(), store.get_file_info(key)
        if stored.size != local.st_size or stored.mtime.timestamp() + 1 < local.st_mtime:
            progress(f"uploading {key}")
            pyarrow.fs.copy_files(str(file), key, destination_filesystem=store)
