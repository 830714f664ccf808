//! Small tables, as SQL that both engines understand.

use super::random::Random;
use super::types::{SqlType, ZONES};

/// A declared type, and the extreme values that it holds.
type Storage = (&'static str, &'static [&'static str]);

#[rustfmt::skip]
const KINDS: [(&str, SqlType, &[Storage]); 12] = [
    ("k", SqlType::Int, &[("INT", &[]), ("INT", &[]), ("BIGINT", &[]), ("SMALLINT", &[])]),
    ("n", SqlType::Int, &[
        ("SMALLINT", &["32767", "-32768"]),
        ("INT", &["2147483647", "-2147483648", "65536"]),
        ("BIGINT", &["9223372036854775807", "-9223372036854775808", "4294967296", "9007199254740993"]),
    ]),
    ("m", SqlType::Decimal, &[
        ("DECIMAL(4, 2)", &["-99.99"]),
        ("DECIMAL(10, 2)", &["99999999.99", "-99999999.99"]),
        ("DECIMAL(18, 4)", &["99999999999999.9999", "0.0001"]),
        ("DECIMAL(38, 6)", &["99999999999999999999999999999999.999999", "9223372036854775808.5", "-0.000001"]),
    ]),
    ("f", SqlType::Double, &[("DOUBLE PRECISION", &["1e308", "-1e308", "1e-300", "9007199254740992"])]),
    ("q", SqlType::Quarter, &[("DOUBLE PRECISION", &[])]),
    ("r", SqlType::Real, &[("REAL", &["3e38", "16777216"])]),
    ("s", SqlType::Text, &[("TEXT", &[]), ("VARCHAR", &[])]),
    ("b", SqlType::Bool, &[("BOOLEAN", &[])]),
    ("d", SqlType::Date, &[("DATE", &["9999-12-31", "1582-10-10"])]),
    // PostgreSQL takes 9 digits for 6.
    ("ts", SqlType::Timestamp, &[
        ("TIMESTAMP", &["2200-01-01 00:00:00"]),
        ("TIMESTAMP(3)", &["9999-12-31 23:59:59", "1600-01-01 00:00:00"]),
        ("TIMESTAMP(6)", &["9999-12-31 23:59:59.999999", "1600-01-01 00:00:00"]),
        ("TIMESTAMP(9)", &["2262-01-01 00:00:00", "1700-01-01 00:00:00"]),
    ]),
    ("tz", SqlType::Zoned, &[
        ("TIMESTAMPTZ", &["2200-01-01 00:00:00+00"]),
        ("TIMESTAMPTZ(3)", &["9999-12-30 00:00:00+00", "1600-01-01 00:00:00+00"]),
        ("TIMESTAMPTZ(9)", &["2262-01-01 00:00:00+00"]),
    ]),
    ("iv", SqlType::Interval, &[("INTERVAL", &["400 years", "100000 hours"])]),
];

/// What a run of queries sees. All its tables have columns of the same names.
#[derive(Debug, Clone)]
pub(super) struct Database {
    pub(super) tables: Vec<GeneratedTable>,
    /// The session's, if it is set.
    pub(super) zone: Option<&'static str>,
}

#[derive(Debug, Clone)]
pub(super) struct GeneratedTable {
    pub(super) name: &'static str,
    /// The first is `id`, which is unique and never NULL.
    pub(super) columns: Vec<TableColumn>,
    pub(super) rows: usize,
}

#[derive(Debug, Clone)]
pub(super) struct TableColumn {
    pub(super) name: &'static str,
    pub(super) of: SqlType,
    declared: &'static str,
    is_required: bool,
    values: Vec<Option<String>>,
}

impl Database {
    pub(super) fn new(random: &Random) -> Self {
        // An interval makes the tables flat, and those are neither Parquet nor cached.
        let mut others = KINDS[1..].to_vec();
        if random.percent(55) {
            others.retain(|(_, of, _)| *of != SqlType::Interval);
        }
        let mut kinds = vec![KINDS[0]];
        kinds.extend((0..4).map(|_| others.remove(random.below(others.len()))));
        let has_extremes = random.percent(40);
        let table = |name, sizes: &[usize]| {
            let rows = random.pick(sizes);
            let id = TableColumn {
                name: "id",
                of: SqlType::Int,
                declared: "INT",
                is_required: true,
                values: (1..=rows).map(|id| Some(id.to_string())).collect(),
            };
            let others = kinds.iter().map(|&(name, of, storages)| {
                let (declared, extremes) = random.pick(storages);
                let extremes = if has_extremes { extremes } else { &[] };
                let nulls = random.pick(&[0, 0, 15, 15, 15, 25, 25, 60]);
                let mut values: Vec<_> = (0..rows)
                    .map(|_| match random.percent(15) && !extremes.is_empty() {
                        true => random.pick(extremes),
                        false => random.pick(of.common()),
                    })
                    .map(|value| (!random.percent(nulls)).then(|| value.to_owned()))
                    .collect();
                // Equal neighbours make row groups of one value, or of NULLs alone.
                if random.percent(20) {
                    values.sort();
                }
                TableColumn {
                    name,
                    of,
                    declared,
                    is_required: nulls == 0 && random.percent(60),
                    values,
                }
            });
            GeneratedTable {
                name,
                columns: [id].into_iter().chain(others).collect(),
                rows,
            }
        };
        Self {
            tables: vec![
                table("ta", &[6, 7, 8, 10]),
                table("tb", &[3, 4, 5, 6]),
                table("tc", &[0, 1, 2, 4, 5]),
            ],
            zone: random.percent(70).then(|| random.pick(&ZONES)),
        }
    }

    pub(super) fn zone_statement(&self) -> Option<String> {
        self.zone.map(|zone| format!("SET TIME ZONE '{zone}'"))
    }
}

impl GeneratedTable {
    pub(super) fn statements(&self) -> Vec<String> {
        let declaration = |column: &TableColumn| {
            let required = if column.is_required { " NOT NULL" } else { "" };
            format!("{} {}{required}", column.name, column.declared)
        };
        let columns: Vec<_> = self.columns.iter().map(declaration).collect();
        let create = format!("CREATE TABLE {} ({})", self.name, columns.join(", "));
        let row = |row| {
            let values = self.columns.iter().map(|column| column.literal(row));
            format!("({})", values.collect::<Vec<_>>().join(", "))
        };
        let rows: Vec<_> = (0..self.rows).map(row).collect();
        let insert = format!("INSERT INTO {} VALUES {}", self.name, rows.join(", "));
        let insert = (self.rows > 0).then_some(insert);
        [create].into_iter().chain(insert).collect()
    }

    pub(super) fn remove_row(&mut self, row: usize) {
        self.rows -= 1;
        for column in &mut self.columns {
            column.values.remove(row);
        }
    }
}

impl TableColumn {
    fn literal(&self, row: usize) -> String {
        let Some(value) = &self.values[row] else {
            return "NULL".to_owned();
        };
        let cast = format!("CAST('{value}' AS {})", self.declared);
        match self.of {
            SqlType::Bool | SqlType::Int | SqlType::Text => self.of.literal(value),
            // Every other NaN has its sign bit set.
            _ if value == "NaN" && row % 2 == 1 => format!("-{cast}"),
            _ => cast,
        }
    }
}
