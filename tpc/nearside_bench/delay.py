"""A TCP proxy that delays and counts requests. Not every kernel has netem, and it cannot count.

The kernel moves the replies, and paces them.
"""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

BUFFER_BYTES = 1 << 20
SO_MAX_PACING_RATE = 47
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
HTTP2_FRAME_HEADER_BYTES = 9
HTTP2_HEADERS_FRAME = 1


class RequestCounter:
    """Counts the requests in what one client sends: HTTP/2, or HTTP/1 without bodies."""

    def __init__(self) -> None:
        self.requests = 0
        self._unread = bytearray()
        self._is_http2 = False

    def feed(self, data: bytes) -> None:
        self._unread += data
        if self._unread.startswith(HTTP2_PREFACE):
            self._is_http2 = True
            del self._unread[: len(HTTP2_PREFACE)]
        if self._is_http2:
            self._read_frames()
        elif not HTTP2_PREFACE.startswith(self._unread):
            *heads, self._unread = self._unread.split(b"\r\n\r\n")
            self.requests += len(heads)

    def _read_frames(self) -> None:
        while len(self._unread) >= (
            size := HTTP2_FRAME_HEADER_BYTES + int.from_bytes(self._unread[:3])
        ):
            self.requests += self._unread[3] == HTTP2_HEADERS_FRAME
            del self._unread[:size]


class DelayProxy(ThreadingTCPServer):
    """Holds each byte from a client for `delay` seconds, as distance would, and none behind it."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, target: str, delay: float, host: str, bytes_a_second: int | None) -> None:
        super().__init__((host, 0), _Connection)
        target_host, port = target.rsplit(":", 1)
        self.target = (target_host, int(port))
        self.bytes_a_second = bytes_a_second
        self.delay = delay
        self.counters: list[RequestCounter] = []
        self.address = f"{host}:{self.server_address[1]}"

    def requests(self) -> int:
        return sum(counter.requests for counter in self.counters)


@contextmanager
def delay_proxy(
    target: str, delay: float, host: str = "127.0.0.1", bytes_a_second: int | None = None
) -> Iterator[DelayProxy]:
    """`bytes_a_second` is the most that one connection is sent."""
    with DelayProxy(target, delay, host, bytes_a_second) as proxy:
        Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


class _Connection(BaseRequestHandler):
    """An `OSError` here means that one end has hung up, which the other end then learns."""

    server: DelayProxy
    request: socket.socket

    def handle(self) -> None:
        self.held: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
        with suppress(OSError), socket.create_connection(self.server.target) as self.upstream:
            for end in (self.request, self.upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if rate := self.server.bytes_a_second:
                self.request.setsockopt(socket.SOL_SOCKET, SO_MAX_PACING_RATE, rate)
            threads = [Thread(target=job, daemon=True) for job in (self._release, self._reply)]
            for thread in threads:
                thread.start()
            self._hold()
            for thread in threads:
                thread.join()

    def _hold(self) -> None:
        counter = RequestCounter()
        self.server.counters.append(counter)
        with suppress(OSError):
            while data := self.request.recv(BUFFER_BYTES):
                self.held.put((time.monotonic() + self.server.delay, data))
                counter.feed(data)
        self.held.put((0, b""))

    def _release(self) -> None:
        with suppress(OSError):
            for due, data in iter(self.held.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                self.upstream.sendall(data)
            self.upstream.shutdown(socket.SHUT_WR)

    def _reply(self) -> None:
        # Spliced, so that the proxy takes little of the cores that it shares with the engines.
        pipe_out, pipe_in = os.pipe()
        with suppress(OSError):
            fcntl.fcntl(pipe_in, fcntl.F_SETPIPE_SZ, BUFFER_BYTES)
        with suppress(OSError):
            while count := os.splice(self.upstream.fileno(), pipe_in, BUFFER_BYTES):
                while count:
                    count -= os.splice(pipe_out, self.request.fileno(), count)
        os.close(pipe_out)
        os.close(pipe_in)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
