"""A TCP relay whose connections can be cut, as a load balancer's are."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, server: str) -> None:
        self.server = server
        self.sockets: list[socket.socket] = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self.join(self.listener.accept()[0])

    def join(self, client: socket.socket) -> None:
        host, port = self.server.split(":")
        try:
            server = socket.create_connection((host, int(port)))
        except OSError:
            client.close()
            return
        self.sockets += [client, server]
        for ends in ((client, server), (server, client)):
            threading.Thread(target=copy, args=ends, daemon=True).start()

    def cut(self) -> None:
        sockets, self.sockets = self.sockets, []
        for end in sockets:
            with contextlib.suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.sockets.append(self.listener)
        self.cut()


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
