"""The protocol, through the Python ADBC driver."""

import datetime
from decimal import Decimal

import pyarrow

from harness import EVERY_TYPE, ServerCase, check_tpch, tpch, write_csv


class Protocol(ServerCase):
    def test_tpch_is_right_with_and_without_tls(self):
        tables, queries = tpch()
        for tls in (False, True):
            self.start("--data", tables, tls=tls)
            with self.connect().cursor() as cursor:
                for number in range(1, 23):
                    cursor.execute((queries / f"q{number}.sql").read_text())
                    header = [column[0] for column in cursor.description]
                    write_csv(self.home / "result.csv", header, cursor.fetchall())
                    check_tpch(number, self.home / "result.csv")

    def test_every_type(self):
        self.start()
        with self.connect().cursor() as cursor:
            announced = cursor.adbc_execute_schema(EVERY_TYPE)
            cursor.execute(EVERY_TYPE)
            table = cursor.fetch_arrow_table()
        self.assertEqual(announced, table.schema)
        for name in ("text", "coded"):
            self.assertEqual(table.schema.field(name).type, pyarrow.string())
        zoned = datetime.datetime(2024, 2, 28, 23, 2, 3, tzinfo=datetime.UTC)
        expected = [
            *(True, -1, 2, 3, 4, 200, 60000, 4000000000, 2**64 - 1, 0.5, 1.5, 2.25),
            *(Decimal("12.34"), Decimal("5.6"), "héllo, a string of some length", "coded"),
            *(b"\x00\xff", datetime.date(2024, 2, 29), datetime.time(1, 2, 3)),
            *(datetime.datetime(2024, 2, 29, 1, 2, 3, 456000), zoned, (1, 2, 0)),
            *(["a", None], {"x": "y"}, [("k", 1)], None),
        ]
        self.assertEqual(list(table.to_pylist()[0].values()), expected)

    def test_parameters(self):
        self.start()
        connection = self.connect()
        for sql, parameters, expected in [
            ("SELECT name FROM t WHERE id = ? OR name = ? ORDER BY id", (7, "n9"), ["n7", "n9"]),
            ("SELECT id FROM t WHERE id > $2 AND id < $1 AND id <> $2", (3, 1), [2]),
            ("SELECT id FROM t WHERE id < ? ORDER BY id", (1.5,), [0, 1]),
            ("SELECT id FROM t WHERE name = ?", ("' OR 1 = 1 --",), []),
            ("SELECT id FROM t ORDER BY id LIMIT ?", (2,), [0, 1]),
            ("SELECT '?' || ?", ("é",), ["?é"]),
            ("SELECT ? + 1", (41,), [42]),
            ("SELECT ?", (41,), [41]),
            ("SELECT count(*) FROM t WHERE id = ?", (None,), [0]),
            ("SELECT id FROM t WHERE id = (SELECT max(id) - ? FROM t)", (1,), [998]),
        ]:
            with self.subTest(sql):
                self.assertEqual(
                    [row[0] for row in self.rows(connection, sql, parameters)], expected
                )
        self.assert_fails(connection, "SELECT ?", "1 parameters, and 0 were given")

    def test_statements_take_effect_prepared_or_not(self):
        self.start()
        admin = self.connect("admin")
        with admin.cursor() as cursor:
            cursor.execute("CREATE TABLE notes (id INT, text VARCHAR)")
            cursor.executemany("INSERT INTO notes VALUES (?, ?)", [(1, "a"), (2, None)])
            self.assertEqual(cursor.rowcount, 2)
            cursor.execute("CACHE TABLE kept AS SELECT * FROM notes WHERE id = 1")
            cursor.adbc_statement.set_sql_query("CREATE VIEW later AS SELECT max(id) FROM notes")
            cursor.adbc_statement.execute_update()
        with admin.cursor() as cursor:
            cursor.adbc_prepare("DROP TABLE notes")
        reader = self.connect()
        self.assertEqual(self.rows(reader, "SELECT * FROM kept"), [(1, "a")])
        self.assertEqual(self.rows(reader, "SELECT * FROM later"), [(2,)])
        self.assert_fails(admin, "START TRANSACTION", "transactions")

    def test_metadata_follows_the_data(self):
        self.start()
        connection = self.connect()
        self.assertEqual(connection.adbc_get_info()["vendor_name"], "Nearside")
        self.assertIn("VIEW", connection.adbc_get_table_types())
        self.write_table("fresh/a", "SELECT 1 AS x")
        (self.home / "data" / "broken.parquet").write_text("not Parquet")
        objects = connection.adbc_get_objects(db_schema_filter="public").read_all().to_pylist()
        tables = objects[0]["catalog_db_schemas"][0]["db_schema_tables"]
        columns = {t["table_name"]: [c["column_name"] for c in t["table_columns"]] for t in tables}
        self.assertEqual(columns, {"broken": [], "fresh": ["x"], "t": ["id", "name"]})

        self.write_table("fresh/b", "SELECT 2 AS x, 'new' AS y")
        self.write_table("newest", "SELECT 1 AS x")
        self.assertEqual(connection.adbc_get_table_schema("fresh").names, ["x", "y"])
        self.assertEqual(
            self.rows(connection, "SELECT * FROM fresh ORDER BY x"), [(1, None), (2, "new")]
        )
        listed = "SELECT count(*) FROM information_schema.tables WHERE table_name = 'newest'"
        self.assertEqual(self.rows(connection, listed), [(1,)])

    def test_session_options_are_settings(self):
        self.start("--data", "other=data")
        connection = self.connect()
        connection.adbc_current_db_schema = "other"
        self.assertEqual(connection.adbc_current_db_schema, "other")
        shown = self.rows(connection, "SHOW datafusion.catalog.default_schema")
        self.assertEqual(shown[0][1], "other")
        limit = {"adbc.flight.sql.session.option.datafusion.runtime.memory_limit": "9G"}
        with self.assertRaisesRegex(Exception, "invalid name"):
            connection.adbc_connection.set_options(**limit)

    def test_a_large_batch_fits_small_messages(self):
        self.start()
        limit = {"adbc.flight.sql.client_option.with_max_msg_size": str(4 << 20)}
        # One batch of 20 MB, nearly all in its first rows.
        sql = "SELECT repeat('x', CASE WHEN value < 20 THEN 1000000 ELSE 1 END) FROM range(8000)"
        lengths = [len(text) for (text,) in self.rows(self.connect(**limit), sql)]
        self.assertEqual(lengths, [1000000] * 20 + [1] * 7980)
