//! The 22 queries, filled in from the specification's templates.

use std::ops::RangeInclusive;

use tpchgen::q_and_a::queries;

/// The numbers of the queries.
pub const QUERY_NUMBERS: RangeInclusive<usize> = 1..=22;

/// The specification's validation parameters, by query. Q11's second depends on the scale.
const PARAMETERS: [&[&str]; 22] = [
    &["90"],
    &["15", "BRASS", "EUROPE"],
    &["BUILDING", "1995-03-15"],
    &["1993-07-01"],
    &["ASIA", "1994-01-01"],
    &["1994-01-01", "0.06", "24"],
    &["FRANCE", "GERMANY"],
    &["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"],
    &["green"],
    &["1993-10-01"],
    &["GERMANY"],
    &["MAIL", "SHIP", "1994-01-01"],
    &["special", "requests"],
    &["1995-09-01"],
    &["1996-01-01"],
    &[
        "Brand#45",
        "MEDIUM POLISHED",
        "49",
        "14",
        "23",
        "45",
        "19",
        "3",
        "36",
        "9",
    ],
    &["Brand#23", "MED BOX"],
    &["300"],
    &["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"],
    &["forest", "1994-01-01", "CANADA"],
    &["SAUDI ARABIA"],
    &["13", "31", "23", "29", "30", "18", "17"],
];

/// Query `number` as it is validated at scale 1. See [`query_at_scale`].
pub fn query(number: usize) -> Option<String> {
    query_at_scale(number, 1.0)
}

/// Query `number`, with the validation parameters and the specification's row limit, as one
/// statement with no semicolon that DataFusion and DuckDB both accept.
///
/// Only Q11 depends on `scale`. A number outside [`QUERY_NUMBERS`] gives `None`.
pub fn query_at_scale(number: usize, scale: f64) -> Option<String> {
    let parameters = PARAMETERS.get(number.checked_sub(1)?)?;
    let template = queries::query(i32::try_from(number).ok()?)?;
    let mut sql = match number {
        // Neither engine takes a precision after an interval's unit.
        1 => template.replace("day (3)", "day"),
        // DataFusion reads these literals as doubles, in which 0.06 + 0.01 is less than 0.07.
        6 => template.replace(":2 - 0.01 and :2 + 0.01", "0.05 and 0.07"),
        11 => template.replace(":2", &format!("{:.10}", 0.0001 / scale)),
        15 => view_as_common_table_expression(template)?,
        _ => template.to_owned(),
    };
    // Backwards, so that `:1` does not take the start of `:10`.
    for (index, value) in parameters.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", index + 1), value);
    }
    // A tab typed into an interactive shell asks for completion.
    let sql = sql.trim().trim_end_matches(';').replace('\t', "  ");
    Some(match row_limit(number) {
        Some(rows) => format!("{sql}\nlimit {rows}"),
        None => sql,
    })
}

fn row_limit(number: usize) -> Option<usize> {
    match number {
        3 => Some(10),
        10 => Some(20),
        2 | 18 | 21 => Some(100),
        _ => None,
    }
}

/// Turns `create view v as a; b; drop view v` into the approved variant `with v as (a) b`.
fn view_as_common_table_expression(template: &str) -> Option<String> {
    let mut statements = template.split(';');
    let view = statements.next()?.trim().strip_prefix("create view ")?;
    let (name, definition) = view.split_once(" as")?;
    let select = statements.next()?;
    Some(format!("with {name} as ({definition}\n){select}").replace(":s", ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_query_is_one_statement_with_no_placeholder_left() {
        for number in QUERY_NUMBERS {
            let sql = query(number).unwrap();
            assert!(
                sql.starts_with("select") || sql.starts_with("with"),
                "{sql}"
            );
            assert!(!sql.contains([':', ';']), "{sql}");
        }
    }

    #[test]
    fn other_numbers_have_no_query() {
        assert_eq!([0, 23, usize::MAX].map(query), [None, None, None]);
    }

    #[test]
    fn the_tenth_parameter_is_not_taken_for_the_first() {
        assert!(
            query(16)
                .unwrap()
                .contains("(49, 14, 23, 45, 19, 3, 36, 9)")
        );
    }

    #[test]
    fn the_fraction_of_q11_shrinks_with_the_scale() {
        assert!(query(11).unwrap().contains("* 0.0001000000"));
        assert!(query_at_scale(11, 10.0).unwrap().contains("* 0.0000100000"));
    }
}
