"""The `nearside` command and its servers. `.ci/lake-tools` says where the binary is."""

import contextlib
import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[3] / "target"))
BINARY = Path(os.environ.get("NEARSIDE_TEST_BINARY", TARGET / "debug/nearside")).resolve()


class Answer(NamedTuple):
    rows: list
    # The statement's line of `--stats`.
    cost: dict

    @property
    def error(self):
        return self.cost.get("error")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run_until_failure(folder, statements, options, variables):
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as stats:
        done = subprocess.run(
            [BINARY, "--format", "ndjson", "--stats", stats.name, *options],
            input="".join(f"{sql};\n" for sql in statements).encode(),
            capture_output=True,
            cwd=folder,
            env={"HOME": str(folder), **dict(variables)},
            timeout=300,
        )
        costs = [json.loads(line) for line in stats]
    lines = iter(done.stdout.splitlines())
    answers = []
    for cost in costs:
        count = 0 if "error" in cost else cost["rows"]
        answers.append(Answer([json.loads(line) for line in itertools.islice(lines, count)], cost))
    if not (answers and answers[-1].error):
        is_complete = done.returncode == 0 and len(answers) == len(statements)
        assert is_complete, f"exit code {done.returncode}: {done.stderr.decode()}"
    return answers


def run(folder, statements, *options, setup=(), variables=()):
    """An answer for each statement. A failure ends the shell, so another one runs the rest."""
    answers = []
    while len(answers) < len(statements):
        rest = [*setup, *statements[len(answers) :]]
        found = run_until_failure(folder, rest, options, variables)
        answers += found[len(setup) :] or found[-1:] * (len(statements) - len(answers))
    return answers


@contextlib.contextmanager
def server(command, variables):
    """Gives the address that the server announces."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, env=variables, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + 60
            while not (ready := re.search(r"listening on (\S+)\n", Path(log.name).read_text())):
                assert process.poll() is None, Path(log.name).read_text()
                assert time.monotonic() < deadline, f"{command} did not start"
                time.sleep(0.02)
            yield ready[1]
        finally:
            process.kill()


@contextlib.contextmanager
def storage_node(root):
    """Gives the URL of `root`."""
    command = [BINARY, "storage", "--root", root, "--listen", "127.0.0.1:0", "--no-cache"]
    with server(command, {"HOME": str(root)}) as address:
        yield f"ndp://{address}"
