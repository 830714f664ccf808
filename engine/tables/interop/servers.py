"""The MinIO of `.ci/with-minio`, Iceberg's REST catalog, and a proxy that holds a commit."""

import atexit
import contextlib
import functools
import http.client
import json
import os
import re
import shutil
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow.fs

import command

BUCKET, ENDPOINT, REGION = os.environ["MINIO_BUCKET"], os.environ["MINIO_ENDPOINT"], "us-east-1"
USER, PASSWORD = os.environ["MINIO_ROOT_USER"], os.environ["MINIO_ROOT_PASSWORD"]
S3_VARIABLES = {
    "AWS_ENDPOINT_URL": ENDPOINT,
    "AWS_ACCESS_KEY_ID": USER,
    "AWS_SECRET_ACCESS_KEY": PASSWORD,
    "AWS_REGION": REGION,
    "AWS_EC2_METADATA_DISABLED": "true",
}
PATIENCE_SECONDS = 120


@functools.cache
def s3():
    # Or the AWS SDK, as it starts, asks the cloud's metadata service for a region.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    return pyarrow.fs.S3FileSystem(
        access_key=USER, secret_key=PASSWORD, region=REGION, endpoint_override=ENDPOINT
    )


def keys(prefix):
    """Those of the objects under `prefix`, each with its bucket."""
    below = pyarrow.fs.FileSelector(f"{BUCKET}/{prefix}", allow_not_found=True, recursive=True)
    return {entry.path for entry in s3().get_file_info(below) if entry.is_file}


def send(url, method, path, body=None, headers=()):
    """The response and its body."""
    address = url.removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)) as link:
        link.request(method, path, body, dict(headers))
        response = link.getresponse()
        return response, response.read()


@functools.cache
def catalog():
    """The URL of the one catalog of all tests."""
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    home = cleanup.enter_context(tempfile.TemporaryDirectory())
    java = [shutil.which("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"]
    java += [f"-Djava.io.tmpdir={home}", "-cp", f"{os.environ['NEARSIDE_TEST_CATALOG_JARS']}/*"]
    program = [Path(__file__).with_name("Catalog.java"), f"{home}/db", f"s3://{BUCKET}/iceberg"]
    return "http://" + cleanup.enter_context(command.server([*java, *program], S3_VARIABLES))


def ask_catalog(path, posted=None):
    body = posted and json.dumps(posted)
    response, answer = send(catalog(), "POST" if posted else "GET", f"/v1/{path}", body)
    assert response.status == 200, answer
    return json.loads(answer)


@functools.cache
def namespace(name):
    ask_catalog("namespaces", {"namespace": [name]})
    return name


class HoldingProxy(ThreadingHTTPServer):
    """Holds writes to paths that match `commit` until released; with `forwards_first`, answers."""

    def __init__(self, target, commit, forwards_first):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target, self.commit, self.forwards_first = target, commit, forwards_first
        self.holding, self.released = threading.Event(), threading.Event()
        self.is_closed = False
        # What the target answered to each commit.
        self.statuses = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        """A request that is still held is dropped."""
        self.is_closed = True
        self.released.set()
        self.shutdown()
        self.server_close()

    def hold(self):
        self.holding.set()
        self.released.wait()


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_commit = self.command in ("PUT", "POST") and re.search(proxy.commit, self.path)
        if is_commit and not proxy.forwards_first:
            proxy.hold()
        if proxy.is_closed:
            return
        # The Host header stays, since S3's signature covers it.
        response, answer = send(proxy.target, self.command, self.path, body, self.headers.items())
        if is_commit:
            proxy.statuses.append(response.status)
            if proxy.forwards_first:
                proxy.hold()
        if proxy.is_closed:
            return
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
