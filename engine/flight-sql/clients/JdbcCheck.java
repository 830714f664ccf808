import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.*;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.TimeZone;

/** Does what a schema browser and a report do. Arguments: the URL, a work folder, TPC-H's queries. */
public class JdbcCheck {
    public static void main(String[] arguments) throws Exception {
        // The driver's threads would keep a failed run alive.
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            System.exit(1);
        });
        TimeZone.setDefault(TimeZone.getTimeZone("UTC"));
        Path work = Path.of(arguments[1]);
        String url = arguments[0], password = Files.readString(work.resolve("password"));
        try (Connection connection = DriverManager.getConnection(url, "admin", password)) {
            update(connection);
            browse(connection.getMetaData());
            bind(connection);
            readEveryType(connection, Files.readString(work.resolve("types.sql")));
            runTpch(connection, Path.of(arguments[2]), work);
        }
        try (Connection connection = DriverManager.getConnection(url + "&token=a-read-only-token")) {
            expect("[1000]", column(connection.createStatement().executeQuery("SELECT count(*) AS n FROM t"), "n"));
            expect("true", connection.getMetaData().isReadOnly());
        }
    }

    static void update(Connection connection) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.executeUpdate("CREATE VIEW few AS SELECT * FROM t WHERE id < 3");
            expect("false", statement.execute("CREATE TABLE notes (id INT, text VARCHAR, price DECIMAL(9, 2))"));
            statement.execute("CACHE TABLE t");
        }
        try (PreparedStatement insert = connection.prepareStatement("INSERT INTO notes VALUES (?, ?, ?)")) {
            for (int id = 1; id <= 2; id++) {
                insert.setInt(1, id);
                insert.setString(2, id == 1 ? "it's" : null);
                insert.setBigDecimal(3, new BigDecimal("1.50"));
                expect("1", insert.executeUpdate());
            }
        }
        ResultSet notes = connection.createStatement().executeQuery("SELECT * FROM notes ORDER BY id");
        expect("[it's, null]", column(notes, "text"));
    }

    static void browse(DatabaseMetaData meta) throws Exception {
        expect("Nearside", meta.getDatabaseProductName());
        expect("false", meta.supportsTransactions());
        expect("\"", meta.getIdentifierQuoteString());
        expect("[datafusion]", column(meta.getCatalogs(), "TABLE_CAT"));
        expect("[information_schema, public, system, tpch]", column(meta.getSchemas(), "TABLE_SCHEM"));
        expect("[SYSTEM TABLE, TABLE, VIEW]", column(meta.getTableTypes(), "TABLE_TYPE"));
        expect("[few, notes, t]", column(meta.getTables(null, "public", "%", null), "TABLE_NAME"));
        expect("[few]", column(meta.getTables("datafusion", null, null, new String[] {"VIEW"}), "TABLE_NAME"));
        expect("[part, partsupp]", column(meta.getTables(null, "tpch", "par_%", null), "TABLE_NAME"));
        expect("[id, text, price]", column(meta.getColumns(null, "public", "notes", null), "COLUMN_NAME"));
        expect("[INTEGER, VARCHAR, DECIMAL]", column(meta.getColumns(null, "public", "notes", "%"), "TYPE_NAME"));
        expect("[2]", column(meta.getColumns(null, "public", "notes", "price"), "DECIMAL_DIGITS"));
        expect("true", column(meta.getColumns(null, null, null, null), "COLUMN_NAME").size() > 61);
        expect("[]", column(meta.getPrimaryKeys(null, "public", "t"), "COLUMN_NAME"));
        expect("[]", column(meta.getImportedKeys(null, "public", "t"), "PKTABLE_NAME"));
        expect("[]", column(meta.getExportedKeys(null, "public", "t"), "PKTABLE_NAME"));
        expect("[]", column(meta.getCrossReference(null, null, "t", null, null, "few"), "PKTABLE_NAME"));
        // A tool may ask for any fact, and the driver fails on one that the server has not stated.
        List<String> failures = new ArrayList<>();
        for (Method method : DatabaseMetaData.class.getMethods()) {
            try {
                if (method.getParameterCount() == 0 && method.invoke(meta) instanceof ResultSet rows) {
                    rows.close();
                }
            } catch (InvocationTargetException failure) {
                if (!(failure.getCause() instanceof SQLFeatureNotSupportedException
                        || failure.getCause() instanceof UnsupportedOperationException)) {
                    failures.add(method.getName() + ": " + failure.getCause());
                }
            }
        }
        expect("[]", failures);
    }

    static void bind(Connection connection) throws SQLException {
        try (PreparedStatement query = connection.prepareStatement(
                "SELECT name FROM t WHERE id = ? OR name = ? ORDER BY id LIMIT ?")) {
            expect("3", query.getParameterMetaData().getParameterCount());
            expect("VARCHAR", query.getMetaData().getColumnTypeName(1));
            for (long id : new long[] {7, 8}) {
                query.setLong(1, id);
                query.setString(2, "n9");
                query.setLong(3, 5);
                expect("[n" + id + ", n9]", column(query.executeQuery(), "name"));
            }
        }
        try (PreparedStatement query = connection.prepareStatement(
                "SELECT count(*) AS n FROM tpch.lineitem WHERE l_shipdate = ? AND l_quantity < ? AND l_orderkey < abs(CAST(? AS INT))")) {
            query.setDate(1, Date.valueOf("1996-03-13"));
            query.setBigDecimal(2, new BigDecimal("17.50"));
            query.setInt(3, -2);
            expect("[1]", column(query.executeQuery(), "n"));
        }
    }

    static void readEveryType(Connection connection, String sql) throws SQLException {
        ResultSet row = connection.createStatement().executeQuery(sql);
        row.next();
        List<String> values = new ArrayList<>();
        for (int column = 1; column <= row.getMetaData().getColumnCount(); column++) {
            // The driver's plain getObject is not implemented for a timestamp with a zone.
            boolean isZoned = row.getMetaData().getColumnType(column) == Types.TIMESTAMP_WITH_TIMEZONE;
            Object value = isZoned ? row.getObject(column, Instant.class) : row.getObject(column);
            values.add(value instanceof byte[] bytes ? Arrays.toString(bytes) : String.valueOf(value));
        }
        row.close();
        expect("true|-1|2|3|4|200|60000|4000000000|18446744073709551615|0.5|1.5|2.25|12.34|5.6|"
                + "héllo, a string of some length|coded|[0, -1]|2024-02-29|01:02:03|2024-02-29 01:02:03.456|"
                + "2024-02-28T23:02:03Z|P1M2D PT0S|[\"a\",null]|{\"x\":\"y\"}|{\"k\":1}|null", String.join("|", values));
    }

    static void runTpch(Connection connection, Path queries, Path results) throws Exception {
        connection.createStatement().execute("SET datafusion.catalog.default_schema = 'tpch'");
        for (int number = 1; number <= 22; number++) {
            String sql = Files.readString(queries.resolve("q" + number + ".sql"));
            try (Statement statement = connection.createStatement(); ResultSet rows = statement.executeQuery(sql)) {
                int columns = rows.getMetaData().getColumnCount();
                StringBuilder csv = new StringBuilder("column" + ",column".repeat(columns - 1));
                while (rows.next()) {
                    for (int column = 1; column <= columns; column++) {
                        csv.append(column == 1 ? "\n\"" : ",\"").append(rows.getString(column)).append('"');
                    }
                }
                Files.writeString(results.resolve("q" + number + ".csv"), csv);
            }
        }
    }

    static List<String> column(ResultSet rows, String name) throws SQLException {
        try (rows) {
            List<String> values = new ArrayList<>();
            while (rows.next()) {
                values.add(rows.getString(name));
            }
            return values;
        }
    }

    static void expect(String expected, Object actual) {
        if (!expected.equals(String.valueOf(actual))) {
            throw new AssertionError("expected " + expected + "\n but got " + actual);
        }
    }
}
