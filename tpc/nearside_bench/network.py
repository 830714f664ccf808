"""Machines as network namespaces, each with a link of its own to one switch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .processes import BenchError, Command, run

DEVICE = "uplink"


@dataclass(frozen=True)
class Machine:
    namespace: str
    host: str
    switch: str
    port: str

    def running(self, command: Command) -> Command:
        return ["ip", "netns", "exec", self.namespace, *command]

    def shape(self, bits: float) -> None:
        """Both directions. An idle link saves up little, and a busy one queues and seldom drops."""
        shaper = ["tbf", "rate", f"{bits:.0f}bit", "burst", "16kb", "latency", "1s"]
        for side, device in ((self.namespace, DEVICE), (self.switch, self.port)):
            run(["tc", "-n", side, "qdisc", "replace", "dev", device, "root", *shaper])


@contextmanager
def machines(names: Sequence[str]) -> Iterator[dict[str, Machine]]:
    """Their links are not yet shaped. None of them leads to this machine's own network."""
    if os.geteuid() != 0:
        raise BenchError("making a network namespace needs root")
    with ExitStack() as undo:

        def namespace(name: str) -> str:
            name = f"nearside-{os.getpid()}-{name}"
            run(["ip", "netns", "add", name])
            undo.callback(run, ["ip", "netns", "delete", name])
            run(["ip", "-n", name, "link", "set", "lo", "up"])
            return name

        switch, made = namespace("switch"), {}
        on_switch = ["ip", "-n", switch, "link"]
        run([*on_switch, "add", "name", "switch", "up", "type", "bridge"])
        for number, name in enumerate(names, 1):
            # From the range that RFC 2544 reserves for benchmarks.
            it = made[name] = Machine(namespace(name), f"198.18.1.{number}", switch, f"p{number}")
            peer = ["peer", "name", DEVICE, "netns", it.namespace]
            run([*on_switch, "add", "name", it.port, "type", "veth", *peer])
            run([*on_switch, "set", it.port, "master", "switch", "up"])
            run(["ip", "-n", it.namespace, "address", "add", f"{it.host}/24", "dev", DEVICE])
            run(["ip", "-n", it.namespace, "link", "set", DEVICE, "up"])
            # Linux's default, whatever this machine has chosen.
            route = ["198.18.1.0/24", "dev", DEVICE, "congctl", "cubic"]
            run(["ip", "-n", it.namespace, "route", "replace", *route])
        yield made
