"""Connections, and the functions that use the default one."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from . import _frames, _native, _options
from ._cursor import Cursor
from ._errors import of_kind
from ._frames import Variables
from ._query import Engine, Query
from ._result import Result
from ._statistics import Statistics

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]
Size = int | str

_sessions: weakref.WeakSet[_native.Session] = weakref.WeakSet()
_default: Connection | None = None
_default_lock = threading.Lock()


class Connection:
    """A session in this process, with its own tables and settings. `connect` makes one.

    Threads may share it, and their statements run at once. Each statement commits by itself.
    """

    def __init__(self, engine: Engine, sees_variables: bool) -> None:
        self._engine: Engine | None = engine
        self._sees_variables = sees_variables
        self._registered: dict[str, _native.Frame] = {}

    def sql(self, query: str, params: Iterable[object] | None = None) -> Result:
        """Plans a query, which runs when you ask for its rows. Any other statement runs now.

        `params` are for its `?`, or for `$1`, `$2` and so on. A name that is no table may be one
        of the caller's variables that holds a data frame.
        """
        return self._sql(query, params, self._callers_variables())

    def execute(self, query: str, parameters: Iterable[object] | None = None) -> Cursor:
        """Starts a statement now, on a new cursor. It sees data frames as `sql` does."""
        return self.cursor()._execute(query, parameters, self._callers_variables())

    def executemany(self, query: str, parameters: Iterable[Iterable[object]]) -> Cursor:
        """Runs a statement for each row of `parameters`, on a new cursor."""
        return self.cursor().executemany(query, parameters)

    def cursor(self) -> Cursor:
        """A new cursor of DB-API 2.0."""
        self._open()
        return Cursor(self, self._open)

    def register(self, name: str, frame: object) -> Connection:
        """Makes the rows that `frame` has now a temporary view, in place of an earlier frame.

        It is a frame of pandas or Polars, or anything that has `__arrow_c_stream__`.
        """
        engine, table = self._open(), _frames.table_of(name, frame)
        # As SQL takes a name without quotes.
        name = name.lower()
        self.unregister(name)
        if engine.session.has_table(name):
            raise of_kind("sql", f"{name} already exists")
        engine.session.register(name, table)
        self._registered[name], engine.state = table, object()
        return self

    def unregister(self, name: str) -> Connection:
        """Removes the view that `register` made, if there is one."""
        engine = self._open()
        if table := self._registered.pop(name.lower(), None):
            engine.session.unregister(name.lower(), table)
            engine.state = object()
        return self

    @property
    def statistics(self) -> Statistics:
        """What all its statements have read."""
        return self._open().statistics()

    def interrupt(self) -> None:
        """Cancels the statements that are running, on every thread."""
        self._open().session.interrupt()

    def commit(self) -> None:
        """Has nothing to do, since each statement has committed by itself."""
        self._open().has_written = False

    def rollback(self) -> None:
        """Raises `NotSupportedError` if rows were written since the last `commit` or `rollback`."""
        engine = self._open()
        if engine.has_written:
            engine.has_written = False
            message = "not supported: rollback; each statement has committed by itself"
            raise of_kind("not_supported", message)

    def close(self) -> None:
        """Waits until other processes can see what it has cached. Its results stay usable."""
        engine, self._engine = self._engine, None
        self._registered.clear()
        if engine and engine.session in _sessions and not _native.is_forked():
            engine.session.flush()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> Engine:
        if not self._engine:
            raise of_kind("interface", "the connection is closed")
        return self._engine

    def _sql(self, query: str, params: Iterable[object] | None, variables: Variables) -> Result:
        return Result(Query(self._open(), query, params, variables))

    def _callers_variables(self) -> Variables:
        """Those of whoever called the function that calls this."""
        try:
            caller = sys._getframe(2) if self._sees_variables else None
        except ValueError:
            caller = None
        return Variables(caller.f_locals, caller.f_globals) if caller else Variables()


def connect(
    data: Locations | Mapping[str, Locations] | None = None,
    *,
    catalog: Location | None = None,
    iceberg: Mapping[str, str | Mapping[str, str]] | None = None,
    storage_options: Mapping[str, str | bool | Mapping[str, str | bool]] | None = None,
    confined_to: Locations | None = None,
    cache_dir: Location | None = None,
    extra_cache_dir: Locations | None = None,
    cache_size: Size | None = None,
    no_cache: bool | None = None,
    max_staleness: float | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    temp_dir: Location | None = None,
    codec: Literal["auto", "qat", "qat-software", "software"] | None = None,
    ndp: Mapping[str, str] | None = None,
    pushdown: Literal["auto", "always", "never"] | None = None,
    workers: str | Sequence[str] | None = None,
    token: str | None = None,
    tls: bool | None = None,
    tls_ca: Location | None = None,
    insecure: bool | None = None,
    program_memory: Size | None = None,
    program_timeout: float | None = None,
    program_output: Size | None = None,
    progress: bool | None = None,
) -> Connection:
    """Starts a session in this process. A size is a number of bytes, or a text such as "8GiB".

    Args:
        data: Each file or folder directly under these paths or URLs is a table. A dict names a
            schema for each.
        catalog: The file that keeps the tables and views that SQL defines.
        iceberg: Iceberg REST catalogs by name. Each is a URL, or a dict of "url" and the options
            of `ATTACH`.
        storage_options: Settings for S3, such as "endpoint". A key such as "s3://sales" has a dict
            of the settings for that bucket, in any store.
        confined_to: Statements may reach only these locations and `data`, and no variables.
        cache_dir: The folder of the cache.
        extra_cache_dir: More pools of the cache, such as one on each further socket.
        cache_size: The size of each pool of the cache.
        no_cache: Neither reads nor fills the cache.
        max_staleness: For how many seconds a listing is trusted.
        threads: How many partitions a query runs in. With 1, a plain scan keeps its order.
        memory_limit: The memory that this connection's queries may use.
        temp_dir: Where queries spill.
        codec: What does gzip.
        ndp: For each prefix in a store, the "HOST:PORT" of the storage node that holds it.
        pushdown: Which scans run at a storage node.
        workers: The "HOST:PORT" of each worker that runs large queries.
        token: The token of the nodes and workers.
        tls: Uses TLS to them even on loopback.
        tls_ca: The file of the authority that signed their certificates.
        insecure: Allows other machines without TLS.
        program_memory: The memory of one WebAssembly function or task.
        program_timeout: For how many seconds such a task may run.
        program_output: The most that one emits.
        progress: Whether a long statement shows a bar. By default it does in a notebook and on a
            terminal.
    """
    options = {name: value for name, value in locals().items() if name != "progress"}
    shows_progress = None if progress is None else _options.is_on("progress", progress)
    session = _native.Session(_options.native(options))
    _sessions.add(session)
    return Connection(Engine(session, shows_progress), sees_variables=confined_to is None)


def default_connection() -> Connection:
    """The connection of `sql`, `execute` and `register`. If you close it, they get a new one."""
    global _default
    with _default_lock:
        if not (_default and _default._engine):
            _default = connect()
        return _default


def sql(query: str, params: Iterable[object] | None = None) -> Result:
    """`Connection.sql`, on the default connection."""
    connection = default_connection()
    return connection._sql(query, params, connection._callers_variables())


def execute(query: str, parameters: Iterable[object] | None = None) -> Cursor:
    """`Connection.execute`, on the default connection."""
    connection = default_connection()
    return connection.cursor()._execute(query, parameters, connection._callers_variables())


def register(name: str, frame: object) -> Connection:
    """`Connection.register`, on the default connection."""
    return default_connection().register(name, frame)


def unregister(name: str) -> Connection:
    """`Connection.unregister`, on the default connection."""
    return default_connection().unregister(name)


def _renew_lock() -> None:
    """The thread that held it is not in the child."""
    global _default_lock
    _default_lock = threading.Lock()


@atexit.register
def _finish() -> None:
    if _native.is_forked():
        return
    try:
        for session in list(_sessions):
            session.interrupt()
            session.flush()
    finally:
        _sessions.clear()
        _native.shut_down()


os.register_at_fork(after_in_child=_renew_lock)
