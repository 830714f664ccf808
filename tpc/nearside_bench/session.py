"""One process of an engine, fed one statement at a time."""

import json
import os
import select
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from .processes import BenchError, Command, environment, last_words, running

# Running counts, by what they count.
Meters = Mapping[str, Callable[[], int]]


@dataclass(frozen=True)
class Engine:
    """How to start an engine, and how to watch what it asks of storage."""

    command: Command
    variables: Mapping[str, str] = field(default_factory=dict)
    meters: Meters = field(default_factory=dict)
    setup: Sequence[str] = ()
    """Statements that run before the first query."""
    watches_heap: bool = False
    reads: Path | None = None
    """The folder that its data comes from, if not the workload's."""
    is_duckdb: bool = False
    is_peer: bool = False
    """A peer times itself, so that turning its results into text in Python is not charged."""


class StatementError(BenchError):
    """The engine answered with an error. A peer then takes the next statement."""


@dataclass(frozen=True)
class Reply:
    seconds: float
    csv: str
    statistics: dict[str, Any]


@dataclass(frozen=True)
class Session:
    engine: Engine
    process: subprocess.Popen[bytes]
    results: IO[bytes]
    statistics: IO[bytes]
    log: Path
    timeout: float

    def execute(self, sql: str) -> Reply:
        assert self.process.stdin is not None
        start = time.perf_counter()
        # An engine that has ended is reported below, with its own words.
        with suppress(BrokenPipeError):
            self.process.stdin.write(f"{sql};\n".encode())
        if not select.select([self.statistics], [], [], self.timeout)[0]:
            raise BenchError(f"no answer in {self.timeout:g} s")
        line = self.statistics.readline()
        seconds = time.perf_counter() - start
        if not line:
            raise self._failure()
        statistics = json.loads(line)
        if "error" in statistics:
            raise StatementError(" ".join(statistics["error"].split()))
        if self.engine.is_peer:
            seconds = statistics["elapsed_ms"] / 1000
        return Reply(seconds, self.results.read().decode(), statistics)

    def finish(self) -> None:
        """Lets the engine exit by itself, which completes its cache fills."""
        assert self.process.stdin is not None
        self.process.stdin.close()
        if self._exit_status() != 0:
            raise self._failure()

    def _exit_status(self) -> int:
        try:
            return self.process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            raise BenchError(f"did not exit in {self.timeout:g} s") from None

    def _failure(self) -> BenchError:
        return BenchError(f"exited with status {self._exit_status()}: {last_words(self.log)}")


@contextmanager
def session(engine: Engine, log: Path, timeout: float) -> Iterator[Session]:
    """Statistics come through a pipe, so that a statement's end is seen without polling."""
    output = log.with_suffix(".csv")
    pipe_out, pipe_in = os.pipe()
    with (
        os.fdopen(pipe_out, "rb") as statistics,
        os.fdopen(pipe_in, "wb") as engines_end,
        output.open("wb") as stdout,
        output.open("rb") as results,
        running(
            [*engine.command, "--stats", f"/dev/fd/{pipe_in}"],
            log,
            stdin=subprocess.PIPE,
            stdout=stdout,
            pass_fds=[pipe_in],
            env=environment(engine.variables),
            cwd=log.parent,
        ) as process,
    ):
        engines_end.close()
        yield Session(engine, process, results, statistics, log, timeout)
