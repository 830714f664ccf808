"""The storage side's network namespace, and the shaped veth pair that leads to it."""

import ctypes
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .processes import BenchError, Command, run

NAMESPACE = "nearside-bench"
ENGINE_DEVICE, STORAGE_DEVICE = "nearside0", "nearside1"
# From the range that RFC 2544 reserves for benchmarks.
ENGINE_HOST, STORAGE_HOST = "198.18.0.1", "198.18.0.2"
CLONE_NEWNET = 0x40000000


class Link:
    def on_storage_side(self, command: Command) -> Command:
        return ["ip", "netns", "exec", NAMESPACE, *command]

    def move_thread_to_storage_side(self) -> None:
        """The threads that this one starts afterwards are there too."""
        with (Path("/run/netns") / NAMESPACE).open() as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise BenchError(f"cannot enter {NAMESPACE}: {os.strerror(ctypes.get_errno())}")

    def busy_seconds(self) -> float:
        """For how long storage has been sending, by the shaper's own count."""
        show = ["tc", "-n", NAMESPACE, "-json", "-stats", "qdisc", "show", "dev", STORAGE_DEVICE]
        shaper = json.loads(run(show))[0]
        return float(shaper["bytes"] / shaper["options"]["rate"])

    def bytes_moved(self) -> int:
        """In both directions, headers included."""
        counters = Path("/sys/class/net") / ENGINE_DEVICE / "statistics"
        return sum(int((counters / name).read_text()) for name in ("rx_bytes", "tx_bytes"))


@contextmanager
def shaped_link(rate: str) -> Iterator[Link]:
    if os.geteuid() != 0:
        raise BenchError("making a network namespace needs root")
    if NAMESPACE in run(["ip", "netns", "list"]).split():
        raise BenchError(
            f"the namespace {NAMESPACE} exists. If no other benchmark is running, end what "
            f"`ip netns pids {NAMESPACE}` lists and run `ip netns delete {NAMESPACE}`"
        )
    with ExitStack() as undo:
        run(["ip", "netns", "add", NAMESPACE])
        undo.callback(run, ["ip", "netns", "delete", NAMESPACE])
        peer = ["peer", "name", STORAGE_DEVICE, "netns", NAMESPACE]
        run(["ip", "link", "add", "name", ENGINE_DEVICE, "type", "veth", *peer])
        # The namespace would take the pair with it, but only some time later.
        undo.callback(run, ["ip", "link", "delete", ENGINE_DEVICE])
        run(["ip", "-n", NAMESPACE, "link", "set", "lo", "up"])
        _raise_end([], ENGINE_DEVICE, ENGINE_HOST, rate)
        _raise_end(["-n", NAMESPACE], STORAGE_DEVICE, STORAGE_HOST, rate)
        yield Link()


def _raise_end(side: list[str], device: str, host: str, rate: str) -> None:
    run(["ip", *side, "address", "add", f"{host}/30", "dev", device])
    # No IPv6 address, whose neighbour discovery would be counted.
    run(["ip", *side, "link", "set", device, "addrgenmode", "none"])
    run(["ip", *side, "link", "set", device, "up"])
    shape = ["tbf", "rate", rate, "burst", "1mb", "latency", "50ms"]
    run(["tc", *side, "qdisc", "add", "dev", device, "root", *shape])
