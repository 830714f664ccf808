"""The engines in each of their settings. A server starts when an engine first needs it."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from . import servers, tools
from .delay import delay_proxy
from .link import Link, shaped_link
from .processes import Command
from .session import Engine, Meters
from .workloads import Workload

PEER = Path(__file__).with_name("peer.py")


@dataclass
class Testbed:
    workload: Workload
    nearside: Path
    rate: str
    logs: Path
    cleanup: ExitStack
    shared: "Testbed | None" = None
    """The testbed whose link this one uses."""

    def on(self, workload: Workload, cleanup: ExitStack) -> "Testbed":
        """The same link with other files. Its servers end with `cleanup`."""
        return replace(self, workload=workload, cleanup=cleanup, shared=self)

    def local_nearside(self) -> Engine:
        return self.nearside_on_files("--no-cache")

    def nearside_on_files(self, *options: str) -> Engine:
        return Engine(self._shell(*options, "--data", str(self.workload.folder)))

    def local_peer(self, name: str, *options: str) -> Engine:
        command = self._peer(Path(sys.executable), name, str(self.workload.folder), *options)
        return Engine(command, is_peer=True)

    def remote_peer(self, name: str, *options: str, delay: float = 0) -> Engine:
        """DuckDB or DataFusion on MinIO."""
        python = Path(sys.executable)
        if name == "duckdb":
            python, httpfs = tools.duckdb_for_s3()
            options += (f"--httpfs={httpfs}",)
        address, meters = self._route(self._minio, delay)
        command = self._peer(python, name, servers.s3_url(self.workload), *options)
        return Engine(command, servers.s3_variables(address), meters, is_peer=True)

    def nearside_on_node(self, *options: str, delay: float = 0) -> Engine:
        """Nearside on a node that has the files on its disk."""
        address, meters = self._route(self._disk_node, delay)
        return Engine(self._shell("--data", f"ndp://{address}/", *options), meters=meters)

    def node_url(self) -> str:
        """The root of that node."""
        return f"ndp://{self._disk_node}/"

    def nearside_on_loopback(self, *options: str) -> Engine:
        """Nearside and that node on one side of the link."""
        shell = self._shell("--data", self.node_url(), *options)
        return Engine(self._link.on_storage_side(shell))

    def nearside_on_minio(self, *options: str) -> Engine:
        """Nearside on MinIO, with a node in front of it."""
        url = servers.s3_url(self.workload)
        address, meters = self._route(self._minio, delay=0)
        command = self._shell("--data", url, "--ndp", f"{url}={self._minio_node}", *options)
        return Engine(command, servers.s3_variables(address), meters)

    def nearside_on_bucket(self, url: str) -> Engine:
        """Nearside on MinIO, with no node and no cache."""
        return Engine(self._shell("--no-cache", "--data", url), servers.s3_variables(self._minio))

    @cached_property
    def minio_address(self) -> str:
        """MinIO, which may not have the workload's files yet."""
        return self.cleanup.enter_context(servers.minio(self._link, self.logs / "minio.log"))

    def flight_sql_server(self, *options: str) -> Command:
        """A server on loopback, whose tables are the node's."""
        listen = ["--listen", "127.0.0.1:0", "--data", self.node_url(), "--insecure"]
        return [self.nearside, "serve", *listen, *options]

    def _shell(self, *options: str) -> Command:
        return [self.nearside, "--format", "csv", "--insecure", *options]

    def _peer(self, python: Path, name: str, data: str, *options: str) -> Command:
        tables = [f"--table={file.stem}" for file in self.workload.files]
        # -P keeps this package's modules from shadowing the peers' imports.
        return [python, "-P", PEER, name, f"--data={data}", *tables, *options]

    def _route(self, server: str, delay: float) -> tuple[str, Meters]:
        """The address at which an engine reaches a server, and what is counted on the way."""
        if not delay:
            return server, {"bytes": self._link.bytes_moved}
        proxy = self.cleanup.enter_context(delay_proxy(server, delay))
        return proxy.address, {"bytes": self._link.bytes_moved, "requests": proxy.requests}

    @cached_property
    def _link(self) -> Link:
        if self.shared:
            return self.shared._link
        return self.cleanup.enter_context(shaped_link(self.rate))

    @cached_property
    def _minio(self) -> str:
        address = self.minio_address
        servers.upload(self.workload)
        return address

    @cached_property
    def _disk_node(self) -> str:
        address = servers.OTHER_NODE_ADDRESS if self.shared else servers.DISK_NODE_ADDRESS
        return self._node(str(self.workload.folder), address, f"node-{self.workload.name}.log")

    @cached_property
    def _minio_node(self) -> str:
        url = servers.s3_url(self.workload)
        return self._node(url, servers.MINIO_NODE_ADDRESS, "minio-node.log")

    def _node(self, root: str, address: str, log: str) -> str:
        node = servers.storage_node(self._link, self.nearside, root, address, self.logs / log)
        return self.cleanup.enter_context(node)
