//! Compares a result with the official answer at scale 1.

use tpchgen::q_and_a::answers_sf1;

use crate::tolerance::Tolerance;

/// The first way in which a result differs from the official answer. Rows count from 1.
#[derive(Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum WrongAnswer {
    #[error("TPC-H has no query {0}")]
    NoSuchQuery(usize),
    #[error("{actual} rows, where the official answer has {official}")]
    RowCount { official: usize, actual: usize },
    #[error("row {row} has {actual} columns, where the official answer has {official}")]
    ColumnCount {
        row: usize,
        official: usize,
        actual: usize,
    },
    #[error("row {row} has {column} '{actual}', where the official answer has '{official}'")]
    Value {
        row: usize,
        column: &'static str,
        official: &'static str,
        actual: String,
    },
}

/// Checks the rows of `query` at scale 1, in order, within the specification's tolerances.
pub fn check_answer(query: usize, rows: &[Vec<String>]) -> Result<(), WrongAnswer> {
    let table = official_table(query).unwrap_or_default();
    let (columns, official_rows) = table.split_first().ok_or(WrongAnswer::NoSuchQuery(query))?;
    if rows.len() != official_rows.len() {
        return Err(WrongAnswer::RowCount {
            official: official_rows.len(),
            actual: rows.len(),
        });
    }
    for (row, (official, actual)) in (1..).zip(official_rows.iter().zip(rows)) {
        if actual.len() != columns.len() {
            return Err(WrongAnswer::ColumnCount {
                row,
                official: columns.len(),
                actual: actual.len(),
            });
        }
        for ((column, official), actual) in columns.iter().zip(official).zip(actual) {
            // The official cells are padded, which hides a value's own outer spaces.
            if !Tolerance::of(query, column).admits(official, actual.trim()) {
                return Err(WrongAnswer::Value {
                    row,
                    column,
                    official,
                    actual: actual.clone(),
                });
            }
        }
    }
    Ok(())
}

/// The headings, then the rows.
fn official_table(query: usize) -> Option<Vec<Vec<&'static str>>> {
    let lines = answers_sf1::answer(i32::try_from(query).ok()?)?
        .trim()
        .lines();
    Some(
        lines
            .map(|line| line.split('|').map(str::trim).collect())
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(query: usize, rows: &[&str]) -> Result<(), String> {
        let split = |row: &&str| row.split(',').map(String::from).collect();
        let rows: Vec<_> = rows.iter().map(split).collect();
        check_answer(query, &rows).map_err(|wrong| wrong.to_string())
    }

    #[test]
    fn accepts_a_right_answer() {
        assert_eq!(check(6, &["123141078.2283"]), Ok(()));
        assert_eq!(check(12, &["MAIL,6202,9324", "SHIP,6200,9262"]), Ok(()));
    }

    #[test]
    fn says_what_is_wrong() {
        let wrong = |query, rows| check(query, rows).unwrap_err();
        assert_eq!(wrong(23, &[]), "TPC-H has no query 23");
        assert_eq!(wrong(6, &[]), "0 rows, where the official answer has 1");
        assert_eq!(
            wrong(6, &["1,2"]),
            "row 1 has 2 columns, where the official answer has 1"
        );
        assert_eq!(
            wrong(12, &["MAIL,6202,9324", "SHIP,6201,9262"]),
            "row 2 has high_line_count '6201', where the official answer has '6200'"
        );
        assert_eq!(
            wrong(12, &["SHIP,6200,9262", "MAIL,6202,9324"]),
            "row 1 has l_shipmode 'SHIP', where the official answer has 'MAIL'"
        );
    }
}
