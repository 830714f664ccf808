//! Names in any letter case, and the columns of several files.

use arrow::datatypes::DataType::{Int64, Struct, Utf8};
use nearside_text::{Error, Layout};

use crate::file::{File, WHOLE, csv, json, schema};

/// The names of the table, and then its rows. Each column is also read alone.
fn table(files: &[File]) -> Result<Vec<String>, Error> {
    let layouts: Vec<_> = files.iter().map(|file| file.infer().unwrap()).collect();
    let columns: Vec<_> = layouts.iter().map(Layout::file_columns).collect();
    let schema = Layout::common_schema(&columns)?;
    let names: Vec<_> = schema.fields().iter().map(|it| &it.name()[..]).collect();
    let mut lines = vec![names.join("|")];
    for (file, layout) in files.iter().zip(layouts) {
        let layout = layout.in_table(&schema);
        let rows = file.read(&layout, WHOLE, schema.clone())?;
        for at in 0..names.len() {
            let alone = file.read(&layout, WHOLE, schema.project(&[at]).unwrap().into())?;
            let expected: Vec<_> = rows.iter().filter_map(|it| it.split('|').nth(at)).collect();
            assert_eq!(alone, expected);
        }
        lines.extend(rows);
    }
    Ok(lines)
}

#[test]
fn spellings_give_one_column_unless_they_stand_side_by_side() {
    let files = [csv("Größe,id\n1,2\n"), csv("ID,GRÖßE\n3,4.5\n")];
    assert_eq!(table(&files).unwrap(), ["Größe|id", "1.0|2", "4.5|3"]);
    let files = [csv("A,x\n1,2\n"), csv("a,A\n3,4\n")];
    assert_eq!(table(&files).unwrap(), ["A|x|a", "1|2|NULL", "4|NULL|3"]);

    let files = [
        json(r#"{"id":1,"s":{"x":1}} {"ID":2,"S":{"X":2}}"#),
        json(r#"{"Id":3,"s":{"X":3.5}}"#),
    ];
    assert_eq!(
        table(&files).unwrap(),
        ["id|s", "1|{x: 1.0}", "2|{x: 2.0}", "3|{x: 3.5}"]
    );
    let files = [json(r#"{"a":1} {"A":2} {"a":3,"A":4}"#), json(r#"{"A":5}"#)];
    assert_eq!(
        table(&files).unwrap(),
        ["a|A", "1|NULL", "NULL|2", "3|4", "NULL|5"]
    );
    assert_eq!(json(r#"{"s":{"a":1,"A":2}}"#).rows(), ["{a: 1, A: 2}"]);

    let late = |record| json(format!("{{\"a\":1}}\n{record}")).barely_sampled();
    assert_eq!(late(r#"{"A":2}"#).rows(), ["1", "2"]);
    late(r#"{"A":2,"a":3}"#).fails_with(&["'A'", "sample_size"]);
}

#[test]
fn a_declared_name_finds_the_headers() {
    let declared = |text: &str| csv(text).declaring(&[("id", Int64), ("name", Utf8)]);
    for text in [
        "NAME,Id\nAnn,1\n",
        "more,NAME,Id,ID_2\nx,Ann,1,y\n",
        "ID,name,id\n2,Ann,1\n",
        "number,who\n1,Ann\n",
        "ID,who\n1,Ann\n",
    ] {
        assert_eq!(declared(text).rows(), ["1|Ann"], "{text}");
    }
    assert_eq!(declared("Name\nAnn\n").rows(), ["NULL|Ann"]);
    assert_eq!(csv("a;B\n1;2\n").declaring(&[("b", Int64)]).rows(), ["2"]);
    declared("who,ID\nAnn,1\n").fails_with(&["'who'", "'name'"]);
    declared("ID,Id,name\n1,2,Ann\n").fails_with(&["letter case"]);
}

#[test]
fn a_declared_name_finds_the_key() {
    let inner = Struct(schema(&[("x", Int64)]).fields().clone());
    let declared = |text: &str| json(text).declaring(&[("id", Int64), ("s", inner.clone())]);
    let file = declared(r#"{"ID":1,"S":{"X":2}} {"ID":9,"id":3,"s":{"x":4,"X":9}}"#);
    assert_eq!(file.rows(), ["1|{x: 2}", "3|{x: 4}"]);
    declared(r#"{"ID":1,"Id":2}"#).fails_with(&["letter case"]);
}

#[test]
fn missing_values_and_units_merge_across_files() {
    let files = [csv("a,b\nn/a,n/a\n"), csv("a,b\n$5,\n"), csv("a,b\n7,\n")];
    assert_eq!(
        table(&files).unwrap(),
        ["a|b", "NULL|n/a", "5|NULL", "7|NULL"]
    );
    let files = [json(r#"{"a":"n/a"}"#), json(r#"{"a":1}"#)];
    assert_eq!(table(&files).unwrap(), ["a", "NULL", "1"]);
    for other in ["a\n5 €\n", "a\n5%\n"] {
        let error = table(&[csv("a\n$5\n"), csv(other)]).unwrap_err();
        assert!(error.to_string().contains("unit"), "{error}");
    }
}
