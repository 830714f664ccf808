"""Fetches the TPC-DS queries, which are not ours to distribute, from Spark's tests."""

import hashlib
import os
import re
import urllib.request
import zipfile
from pathlib import Path

from . import dialect
from .processes import BenchError, progress

MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"
JAR = "org/apache/spark/spark-sql_2.12/3.5.3/spark-sql_2.12-3.5.3-tests.jar"
JAR_SHA256 = "e1aec029ce4a03919b6696722d947dd3d3d3e6491fa2d909c1aba24b220d434a"
FETCH_TIMEOUT_SECONDS = 120


def statements(downloads: Path) -> dict[str, str]:
    """The 103 statements by name, in order, as every engine runs them."""
    with zipfile.ZipFile(fetch_jar(downloads)) as jar:
        files = (re.fullmatch(r"tpcds/(q(\d+)[ab]?)\.sql", name) for name in jar.namelist())
        in_order = sorted(filter(None, files), key=lambda file: (int(file[2]), file[1]))
        return {file[1]: _rewrite(jar.read(file[0]).decode()) for file in in_order}


def fetch_jar(downloads: Path) -> Path:
    path = downloads / Path(JAR).name
    if path.exists() and _is_the_jar(path.read_bytes()):
        return path
    url = f"{os.environ.get('MAVEN_REPOSITORY_URL', MAVEN_CENTRAL).rstrip('/')}/{JAR}"
    progress(f"fetching {url}")
    try:
        with urllib.request.urlopen(url, timeout=FETCH_TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, ValueError) as error:
        advice = f"set MAVEN_REPOSITORY_URL to a mirror, or put the file in {downloads}"
        raise BenchError(f"cannot fetch {url}: {error}; {advice}") from error
    if not _is_the_jar(content):
        raise BenchError(f"{url} does not have the SHA-256 {JAR_SHA256}")
    downloads.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def _is_the_jar(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == JAR_SHA256


def _rewrite(sql: str) -> str:
    # Spark's queries follow an older specification, which had another name for this column.
    return dialect.from_spark(re.sub(r"\bc_last_review_date\b", "c_last_review_date_sk", sql))
