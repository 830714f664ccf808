import socket
import time
import unittest

from ..delay import HTTP2_PREFACE, RequestCounter, delay_proxy

GET = b"GET /a HTTP/1.1\r\nhost: h\r\n\r\n"


def frame(kind: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + bytes([kind]) + bytes(5) + payload


class DelayTest(unittest.TestCase):
    def test_requests_are_counted_however_the_bytes_arrive(self) -> None:
        call = frame(1, b"head") + frame(0, b"\r\n\r\n" * 100)
        for stream in (GET * 3, HTTP2_PREFACE + frame(4, b"") + call * 3):
            for step in (1, 7, len(stream)):
                counter = RequestCounter()
                for start in range(0, len(stream), step):
                    counter.feed(stream[start : start + step])
                self.assertEqual(counter.requests, 3)

    def test_a_request_is_delayed_and_its_reply_comes_back(self) -> None:
        with (
            socket.create_server(("127.0.0.1", 0)) as server,
            delay_proxy(f"127.0.0.1:{server.getsockname()[1]}", 0.05) as proxy,
            socket.create_connection(proxy.socket.getsockname(), timeout=10) as client,
        ):
            start = time.monotonic()
            client.sendall(GET)
            with server.accept()[0] as accepted:
                self.assertEqual(accepted.recv(len(GET), socket.MSG_WAITALL), GET)
                self.assertGreaterEqual(time.monotonic() - start, 0.05)
                accepted.sendall(b"reply")
            with client.makefile("rb") as replies:
                self.assertEqual(replies.read(), b"reply")
            self.assertEqual(proxy.requests(), 1)
