"""The engines in each of their settings. A server starts when an engine first needs it."""

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from . import servers, ties, tools
from .delay import DelayProxy, delay_proxy
from .link import STORAGE_HOST, Link, shaped_link
from .processes import Command
from .session import Engine, Meters
from .workloads import Workload

PEER = Path(__file__).with_name("peer.py")
S3_DELAY_SECONDS = 0.03
S3_CONNECTION_BYTES_A_SECOND = 90_000_000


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
        return self._peer(name, str(self.workload.folder), self._paths, *options)

    def on_folder(self, name: str, folder: Path, tables: Mapping[str, str]) -> Engine:
        """A peer, or Nearside with no cache, on these paths under another folder."""
        if name == "nearside":
            return Engine(self._shell("--no-cache", "--data", str(folder)), reads=folder)
        return replace(self._peer(name, str(folder), tables), reads=folder)

    def remote_peer(self, name: str, *options: str, delay: float = 0) -> Engine:
        """DuckDB or DataFusion on MinIO."""
        engine = self._peer(name, servers.s3_url(self.workload), self._paths, *options)
        return _through(engine, self.workload.name, *self._route(self._minio, delay))

    def duckdb_on_s3(self, prefix: str, tables: Mapping[str, str]) -> Engine:
        """On these paths under a prefix of the bucket that is shaped like S3."""
        engine = self._peer("duckdb", f"s3://{servers.BUCKET}/{prefix}", tables)
        return _through(engine, prefix, *self._route_through(self._s3))

    def nearside_on_s3(self, prefix: str, *options: str) -> Engine:
        """On a prefix of that bucket, with no node."""
        engine = Engine(self._shell("--data", f"s3://{servers.BUCKET}/{prefix}", *options))
        return _through(engine, prefix, *self._route_through(self._s3))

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
        return Engine(self.link.on_storage_side(shell))

    def nearside_on_minio(self, *options: str) -> Engine:
        """Nearside on MinIO, with a node in front of it."""
        url = servers.s3_url(self.workload)
        address, meters = self._route(self._minio, delay=0)
        command = self._shell("--data", url, "--ndp", f"{url}={self._minio_node}", *options)
        return _through(Engine(command), self.workload.name, address, meters)

    def nearside_on_bucket(self, url: str) -> Engine:
        """Nearside on MinIO, with no node and no cache."""
        return Engine(self._shell("--no-cache", "--data", url), servers.s3_variables(self._minio))

    @cached_property
    def minio_address(self) -> str:
        """MinIO, which may not have the workload's files yet."""
        return self.cleanup.enter_context(servers.minio(self.link, self.logs / "minio.log"))

    def flight_sql_server(self, *options: str) -> Command:
        """A server on loopback, whose tables are the node's."""
        listen = ["--listen", "127.0.0.1:0", "--data", self.node_url(), "--insecure"]
        return [self.nearside, "serve", *listen, *options]

    def _shell(self, *options: str) -> Command:
        return [self.nearside, "--format", "csv", "--insecure", *options]

    @property
    def _paths(self) -> dict[str, str]:
        return {name: path.name for name, path in self.workload.tables.items()}

    def _peer(self, name: str, data: str, tables: Mapping[str, str], *options: str) -> Engine:
        python, is_duckdb = Path(sys.executable), name == "duckdb"
        if is_duckdb and data.startswith("s3://"):
            python, httpfs = tools.duckdb_for_s3()
            options += (f"--httpfs={httpfs}",)
        for table, path in tables.items():
            options += ("--source", table, f"{data}/{path}")
        # -P keeps this package's modules from shadowing the peers' imports.
        command: Command = [python, "-P", PEER, name, f"--data={data}", *options]
        setup = ties.SETTINGS if is_duckdb and self.workload.own_tables else ()
        return Engine(command, setup=setup, is_duckdb=is_duckdb, is_peer=True)

    def _route(self, server: str, delay: float) -> tuple[str, Meters]:
        """The address at which an engine reaches a server, and what is counted on the way."""
        if not delay:
            return server, {"bytes": self.link.bytes_moved}
        return self._route_through(self.cleanup.enter_context(delay_proxy(server, delay)))

    def _route_through(self, proxy: DelayProxy) -> tuple[str, Meters]:
        return proxy.address, {"bytes": self.link.bytes_moved, "requests": proxy.requests}

    @cached_property
    def link(self) -> Link:
        if self.shared:
            return self.shared.link
        return self.cleanup.enter_context(shaped_link(self.rate))

    @cached_property
    def _s3(self) -> DelayProxy:
        """On the storage side, so that the link carries only what an engine takes."""
        shape = S3_DELAY_SECONDS, STORAGE_HOST, S3_CONNECTION_BYTES_A_SECOND
        proxy = delay_proxy(self.minio_address, *shape)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self.link.move_thread_to_storage_side).result()
            return thread.submit(self.cleanup.enter_context, proxy).result()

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
        node = servers.storage_node(self.link, self.nearside, root, address, self.logs / log)
        return self.cleanup.enter_context(node)


def _through(engine: Engine, prefix: str, address: str, meters: Meters) -> Engine:
    """The engine, with MinIO at `address`."""
    reads = servers.OBJECTS / servers.BUCKET / prefix
    return replace(engine, variables=servers.s3_variables(address), meters=meters, reads=reads)
