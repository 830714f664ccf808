"""Builds and installs the programs that the benchmark runs."""

import json
import os
import shutil
from pathlib import Path

from .processes import BenchError, progress, run

REPOSITORY = Path(__file__).resolve().parents[2]
WORK = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nearside" / "bench"

# PyPI's DuckDB downloads its S3 extension at run time. conda-forge packages it, for this version.
DUCKDB_S3_PACKAGES = [
    "python=3.12",
    "python-duckdb=1.5.1",
    "duckdb-extension-httpfs=1.5.1",
    "pyarrow-core",
]


def binaries(build: bool) -> Path:
    """The folder of the release binaries."""
    if build:
        run(["cargo", "build", "--release", "--workspace"], cwd=REPOSITORY)
    metadata = run(["cargo", "metadata", "--format-version=1", "--no-deps"], cwd=REPOSITORY)
    return Path(json.loads(metadata)["target_directory"]) / "release"


def minio() -> Path:
    on_path = shutil.which("minio")
    return Path(on_path) if on_path else _conda_prefix("minio", ["minio-server"]) / "bin" / "minio"


def duckdb_for_s3() -> tuple[Path, Path]:
    """A Python that has DuckDB, and that DuckDB's httpfs extension."""
    prefix = _conda_prefix("duckdb-s3", DUCKDB_S3_PACKAGES)
    for extension in prefix.glob("duckdb/extensions/*/*/httpfs.duckdb_extension"):
        return prefix / "bin" / "python", extension
    raise BenchError(f"{prefix} has no httpfs extension: delete the folder and run again")


def _conda_prefix(name: str, packages: list[str]) -> Path:
    prefix = WORK / name
    installed = prefix / "installed.txt"
    if not installed.exists() or installed.read_text().split() != packages:
        if not shutil.which("micromamba"):
            raise BenchError(f"micromamba is needed, to install {' '.join(packages)}")
        progress(f"installing {' '.join(packages)} in {prefix}")
        shutil.rmtree(prefix, ignore_errors=True)
        run(["micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", *packages])
        installed.write_text("\n".join(packages))
    return prefix
