"""A process's resident memory that no file backs, which leaves out the cache's pool."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

SAMPLE_SECONDS = 0.004


def heap_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6


@contextmanager
def heap_samples(pid: int, seconds: float = SAMPLE_SECONDS) -> Iterator[list[float]]:
    samples, done = [heap_mb(pid)], threading.Event()

    def sample() -> None:
        while not done.wait(seconds):
            samples.append(heap_mb(pid))

    with ThreadPoolExecutor() as pool:
        pool.submit(sample)
        try:
            yield samples
        finally:
            done.set()
