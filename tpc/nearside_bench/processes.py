"""Child processes that never outlive the benchmark."""

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

Command = Sequence[str | Path]
T = TypeVar("T")

START_SECONDS = 60
STOP_SECONDS = 10


class BenchError(Exception):
    """A failure that one message explains."""


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """This process's, without the user's own settings for S3 or for what is measured."""
    private = ("AWS_", "DATAFUSION_", "MINIO_", "NEARSIDE_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(private)}
    return inherited | {"NO_PROXY": "*", "no_proxy": "*"} | dict(variables)


def run(command: Command, **options: Any) -> str:  # noqa: ANN401
    """Runs a command to its end, and returns its standard output."""
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    if done.returncode != 0:
        raise BenchError(done.stderr or f"`{shlex.join(map(str, command))}` failed")
    return str(done.stdout)


@contextmanager
def running(command: Command, log: Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:  # noqa: ANN401
    """A process whose output goes to `log`, unless `options` send it elsewhere."""
    with log.open("wb") as file:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        process = subprocess.Popen(command, bufsize=0, **(streams | options))
    with process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def last_words(log: Path) -> str:
    return " ".join(log.read_text(errors="replace").splitlines()[-3:]) + f" (see {log})"


def wait_for(ready: Callable[[], T | None], server: subprocess.Popen[bytes], log: Path) -> T:
    """The first thing that `ready` returns while the server starts."""
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if result := ready():
            return result
        time.sleep(0.05)
    raise BenchError(f"a server did not start: {last_words(log)}")


def announced_address(server: subprocess.Popen[bytes], log: Path) -> str:
    """Where one of Nearside's servers listens, once it has said so."""
    return wait_for(lambda: re.search(r"listening on (\S+)\n", log.read_text()), server, log)[1]
