"""A session goes on over a new connection, or its client is told that it has ended."""

import contextlib
import subprocess

from adbc_driver_flightsql.dbapi import Connection, OperationalError

from harness import BINARIES, ServerCase, wait_until
from relay import Relay

VIEW = "CREATE TEMPORARY VIEW few AS SELECT id FROM t WHERE id < 3"


class Reconnecting(ServerCase):
    def cut(self, relay: Relay, connection: Connection) -> None:
        relay.cut()
        # The driver may learn of the cut only by this call.
        with contextlib.suppress(OperationalError):
            self.rows(connection, "SELECT 1")

    def test_adbc_keeps_its_session(self) -> None:
        self.start()
        relay = self.relayed()
        for user in ("reader", None):
            connection = self.connect(user)
            self.rows(connection, "SET TIME ZONE = '+05:00'")
            self.rows(connection, VIEW)
            self.cut(relay, connection)
            self.assertEqual(self.rows(connection, "SHOW TIME ZONE")[0][1], "+05:00")
            self.assertEqual(self.rows(connection, "SELECT count(*) FROM few"), [(3,)])
            with connection.adbc_clone() as sibling:
                self.assert_fails(sibling, "SELECT * FROM few", "not found")

    def test_a_token_user_is_told_of_a_restart_once(self) -> None:
        self.start()
        relay = self.relayed()
        connection = self.connect(None)
        self.rows(connection, VIEW)
        self.start()
        relay.server = self.address
        relay.cut()
        told = []
        for _ in range(3):
            try:
                self.rows(connection, "SELECT 1")
            except Exception as error:
                told.append("temporary views are gone" in str(error))
        self.assertEqual(told.count(True), 1)
        self.assert_fails(connection, "SELECT * FROM few", "not found")

    def test_the_shell_keeps_its_session(self) -> None:
        self.start()
        relay = self.relayed()
        command = [BINARIES / "nearside", "--connect", self.url, "--format", "csv"]
        statistics = self.home / "statistics"
        command += ["--stats", statistics]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        with subprocess.Popen(command, env=self.variables, text=True, **pipes) as shell:
            print(f"{VIEW};", file=shell.stdin, flush=True)
            wait_until(lambda: statistics.exists() and statistics.read_text())
            relay.cut()
            # A round trip on another connection, by which time the shell has seen the cut.
            self.rows(self.connect(), "SELECT 1")
            self.assertEqual(shell.communicate("SELECT count(*) AS n FROM few;\n")[0], "n\n3\n")
