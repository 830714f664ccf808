"""Sign-in, what a client may do, and the server's limits."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.flight

from harness import ENDLESS, PASSWORDS, TOKEN, ServerCase, wait_until


def field(number, content):
    """A short field of a Protocol Buffers message."""
    assert len(content) < 1 << 14
    size = len(content)
    return bytes([number << 3 | 2, size & 127 | 128, size >> 7]) + content


class Sessions(ServerCase):
    def announce(self, sql):
        """A plain Flight client, its call options, and the FlightInfo of `sql`."""
        client = self.enterContext(pyarrow.flight.connect(self.url))
        headers = [(b"authorization", f"Bearer {TOKEN}".encode())]
        options = pyarrow.flight.FlightCallOptions(headers=headers)
        name = b"type.googleapis.com/arrow.flight.protocol.sql.CommandStatementQuery"
        command = field(1, name) + field(2, field(1, sql.encode()))
        descriptor = pyarrow.flight.FlightDescriptor.for_command(command)
        return client, options, client.get_flight_info(descriptor, options)

    def test_strangers_are_refused(self):
        self.start(tls=True)
        header = "adbc.flight.sql.authorization_header"
        for user, options in [
            ("reader", {"password": PASSWORDS["admin"]}),
            ("nobody", {"password": PASSWORDS["admin"]}),
            (None, {header: "Bearer guess"}),
            (None, {header: ""}),
        ]:
            with self.subTest(options), self.assertRaisesRegex(Exception, "(?i)unauthenticated"):
                self.rows(self.connect(user, **options), "SELECT 1")
        self.assertEqual(self.rows(self.connect(None), "SELECT count(*) FROM t"), [(1000,)])

    def test_settings_and_temporary_views_are_a_sessions_own_and_expire(self):
        self.start("--session-timeout", "2")
        for user in ("reader", None):
            mine, other = self.connect(user), self.connect(user)
            self.rows(mine, "SET TIME ZONE = '+05:00'")
            self.rows(mine, "CREATE TEMPORARY VIEW few AS SELECT id FROM t WHERE id < 3")
            self.assertEqual(self.rows(mine, "SHOW TIME ZONE")[0][1], "+05:00")
            self.assertEqual(self.rows(mine, "SELECT count(*) FROM few"), [(3,)])
            self.assertNotEqual(self.rows(other, "SHOW TIME ZONE")[0][1], "+05:00")
            self.assert_fails(other, "SELECT * FROM few", "not found")
            self.rows(mine, "DROP VIEW few")
            self.assert_fails(mine, "SELECT * FROM few", "not found")
            wait_until(lambda: self.metric("sessions") == 0)
            self.assert_fails(mine, "SELECT 1", "expired")

    def test_only_a_writer_changes_what_others_see(self):
        self.start()
        self.rows(self.connect("admin"), "CREATE VIEW v AS SELECT 1")
        for user in ("reader", None):
            connection = self.connect(user)
            for sql in [
                "CREATE VIEW w AS SELECT 1",
                "CREATE TABLE w AS SELECT 1",
                "SELECT 1 AS x INTO w",
                "DROP VIEW v",
                "CREATE SCHEMA s",
                "INSERT INTO t VALUES (1, 'a')",
                "COPY t TO 'data/copy.parquet'",
                "EXPLAIN ANALYZE COPY t TO 'data/copy.parquet'",
                "PREPARE p AS INSERT INTO t VALUES (1, 'a')",
                "CACHE TABLE kept AS SELECT 1",
                "UNCACHE TABLE t",
            ]:
                self.assert_fails(connection, sql, "read-only")
            self.assert_fails(connection, "CREATE OR REPLACE TEMP VIEW v AS SELECT 2", "exists")

    def test_no_client_raises_a_limit(self):
        self.start("--threads", "2", "--memory-limit", "50MiB")
        admin = self.connect("admin")
        for setting in [
            "datafusion.runtime.memory_limit = '9G'",
            "datafusion.runtime.temp_directory = 'elsewhere'",
            "datafusion.execution.target_partitions = 3",
            "datafusion.execution.target_partitions = 0",
            "datafusion.execution.batch_size = 100000000",
            "datafusion.sql_parser.recursion_limit = 100000",
        ]:
            self.assert_fails(admin, f"SET {setting}", "connection may")
        self.assert_fails(admin, "RESET datafusion.runtime.memory_limit", "connection may")
        self.rows(admin, "SET datafusion.execution.target_partitions = 1")
        one_large_value = "SELECT cardinality(array_agg(value)) FROM range(20000000)"
        self.assert_fails(admin, one_large_value, "memory limit")

    def test_the_deepest_statements_run_and_deeper_ones_are_refused(self):
        self.start()
        reader = self.connect()
        for start, part, most, answer in [
            ("SELECT max(id", " + id", 1990, 999 * 1991),
            ("SELECT count(*) FROM (SELECT 1", " UNION SELECT 1", 490, 1),
        ]:
            end = ") FROM t" if "max" in start else ")"
            self.assertEqual(self.rows(reader, start + part * most + end), [(answer,)])
            self.assert_fails(reader, start + part * 100000 + end, "chains more than")

    def test_no_client_reaches_another_location(self):
        self.write_table("../private/secret", "SELECT 'secret' AS s")
        (self.home / "data" / "link").symlink_to(self.home / "private")
        (self.home / "data" / "token").write_text(TOKEN)
        (self.home / "out").mkdir()
        self.start("--token-file", "data/token", "--allow", "out")
        admin, refused = self.connect("admin"), "outside the locations"
        for location in [
            "private/secret.parquet",
            "data/../private/secret.parquet",
            "data/link/secret.parquet",
            "*/secret.parquet",
            f"file://{self.home}/data/%2E%2E/private/secret.parquet",
            f"ndp://{self.address}/t.parquet",
        ]:
            self.assert_fails(admin, f"SELECT * FROM '{location}'", refused)
        for location in ("users.toml", "data/token", "private/", "data-2/x.csv"):
            table = f"TABLE x (line VARCHAR) STORED AS CSV LOCATION '{location}'"
            with self.subTest(location), self.assertRaisesRegex(Exception, refused):
                self.rows(admin, f"CREATE OR REPLACE EXTERNAL {table}")
                self.rows(admin, "SELECT * FROM x")
            self.assert_fails(admin, f"CREATE UNBOUNDED EXTERNAL {table}", "unbounded")
        for location in ("private/copy.parquet", "data/link/copy.parquet", "data/token"):
            self.assert_fails(admin, f"COPY t TO '{location}' STORED AS PARQUET", refused)
        self.assertEqual(
            [file.name for file in (self.home / "private").iterdir()], ["secret.parquet"]
        )
        self.rows(admin, "COPY t TO 'out/copy.parquet'")
        self.assertEqual(self.rows(admin, "SELECT count(*) FROM 'out/copy.parquet'"), [(1000,)])
        self.assertNotIn(TOKEN, str(self.rows(admin, "SHOW ALL")))

    def test_queries_queue_and_time_out(self):
        self.start("--max-queries", "1", "--query-timeout", "4")
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(self.rows, self.connect(), ENDLESS)
            wait_until(lambda: self.metric("queries_running") == 1)
            time.sleep(1.5)
            quick = pool.submit(self.rows, self.connect(), "SELECT 1")
            wait_until(lambda: self.metric("queries_queued") == 1)
            self.assertRegex(str(slow.exception()), "limit of 4 s")
            self.assertEqual(quick.result(), [(1,)])

    def test_a_query_ends_when_it_is_cancelled_or_left(self):
        self.start()
        client, options, info = self.announce(ENDLESS)
        reader = client.do_get(info.endpoints[0].ticket, options)
        self.assertEqual(reader.schema, info.schema)
        cancel = pyarrow.flight.Action("CancelFlightInfo", field(1, info.serialize()))
        self.assertEqual(
            [result.body.to_pybytes() for result in client.do_action(cancel, options)],
            [b"\x08\x01"],
        )
        with self.assertRaisesRegex(Exception, "cancelled"):
            reader.read_chunk()

        client, options, info = self.announce(ENDLESS)
        client.do_get(info.endpoints[0].ticket, options).cancel()
        wait_until(lambda: self.metric("queries_cancelled_total") == 2)
        self.assertEqual(self.metric("queries_running"), 0)

    def test_a_slow_reader_holds_its_query_back_and_sigterm_lets_it_finish(self):
        self.start()
        client, options, info = self.announce("SELECT value FROM range(50000000)")
        reader = client.do_get(info.endpoints[0].ticket, options)
        time.sleep(2)
        self.assertEqual(self.metric("queries_running"), 1)
        self.server.send_signal(signal.SIGTERM)
        self.assertEqual(sum(len(chunk.data) for chunk in reader), 50000000)
        self.assertEqual(self.server.wait(), 0)
        (event,) = map(json.loads, self.log.read_text().splitlines()[1:])
        self.assertEqual((event["state"], event["rows"]), ("finished", 50000000))
