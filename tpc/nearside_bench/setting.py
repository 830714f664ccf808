"""Where, when and on what a run took place."""

import os
import platform
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from .tools import REPOSITORY
from .workloads import Workload, size_of


def describe(workload: Workload, rate: str) -> dict[str, str]:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    parquet = sum(map(size_of, workload.tables.values()))
    return {
        "command": shlex.join(["tpc/bench", *sys.argv[1:]]),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": first_line(["git", "-C", REPOSITORY, "describe", "--always", "--dirty"]),
        "data": f"{workload.name}, {parquet / 1e9:.2f} GB of Parquet",
        "link": rate,
        "cpu": f"{len(os.sched_getaffinity(0))} cores, {cpu[1] if cpu else platform.machine()}",
        "memory": f"{memory / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.release()}",
    }


def first_line(command: list[str | Path]) -> str:
    """What a program says of a version, where it is there to ask."""
    try:
        output = subprocess.run(command, capture_output=True, text=True).stdout
    except OSError:
        output = ""
    return output.partition("\n")[0] or "unknown"
