//! The columns of a CSV file, from its header and a sample of its rows.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use arrow::datatypes::{Field, Fields, Schema};

use super::detect::TableStart;
use super::fields::{Record, unpadded};
use super::records::CsvRecords;
use crate::buffer::TextBuffer;
use crate::error::{Error, Position, Problem, quote_value};
use crate::options::Options;
use crate::values::{FileMarks, TypeInference, ValueFormat, trimmed};

const TOTAL_LABELS: [&str; 4] = ["total", "totals", "subtotal", "grand total"];

#[derive(Debug)]
pub(crate) struct CsvLayout {
    pub(crate) fields: Fields,
    pub(crate) has_one_record_a_line: bool,
    /// Where the header ends, in decoded bytes.
    pub(crate) data_start: u64,
    pub(super) spellings: Vec<ValueFormat>,
    pub(super) is_inferred: bool,
    pub(super) rows: RowFormat,
}

/// What every row of a file has to look like.
#[derive(Debug)]
pub(super) struct RowFormat {
    pub(super) options: Options,
    pub(super) delimiter: u8,
    columns: usize,
    /// More than `columns` if rows end with a separator.
    len: usize,
    trims: bool,
}

impl CsvLayout {
    pub(crate) fn line_ends(&self) -> [u8; 2] {
        self.rows.options.line_ends()
    }
}

impl RowFormat {
    /// Whether the record is a row, and not a total or an empty row to skip.
    #[inline]
    pub(super) fn admit(&self, record: &Record) -> Result<bool, Problem> {
        if self.options.skip_totals == Some(true) && is_total(record) {
            return Ok(false);
        }
        let len = record.len();
        if len == self.len && len == self.columns && !self.options.skip_empty_rows {
            return Ok(true);
        }
        let has_len = len == self.len || (len < self.len && self.options.truncated_rows);
        match record.extent() {
            0 => Ok(has_len && !self.options.skip_empty_rows),
            extent if has_len && extent <= self.columns => Ok(true),
            _ => Err(self.misfit(record)),
        }
    }

    #[cold]
    fn misfit(&self, record: &Record) -> Problem {
        let fix = if record.raw.starts_with('#') {
            "set OPTIONS (comment '#') if it is a comment"
        } else if record.len() < self.len {
            "unless the file is cut off, set OPTIONS (truncated_rows 'true') to fill it with NULL"
        } else {
            "quote values that hold the separator, or set option delimiter or skip_rows"
        };
        let expected = if record.len() == self.len {
            self.columns
        } else {
            self.len
        };
        let (row, len) = (quote_value(record.raw.trim_end()), record.len());
        let fields = if len == 1 { "field" } else { "fields" };
        format!("the row {row} has {len} {fields} instead of {expected}; {fix}")
    }

    /// A field's text, unless it is NULL.
    #[inline]
    pub(super) fn value<'a>(&self, record: &Record<'a>, at: usize) -> Option<Cow<'a, str>> {
        let field = record.field(at);
        let text = if self.trims {
            unpadded(field, self.options.quote())
        } else {
            field.into()
        };
        (at < record.len() && !self.options.is_null(&text)).then_some(text)
    }

    /// The first row shows whether rows end with a separator and have a space after each.
    fn learn(&mut self, first: &Record, named: usize, is_header_padded: bool) {
        let has_all_columns = first.len() >= named && first.extent() <= self.columns;
        if has_all_columns && (first.len() > self.len || !self.options.truncated_rows) {
            self.len = first.len();
        }
        let has_space = first.fields().any(|field| field.starts_with(' '));
        self.trims = self.options.trim.unwrap_or(is_header_padded && has_space);
    }
}

pub(crate) async fn infer(
    mut buffer: TextBuffer,
    start: TableStart,
    options: &Options,
    declared: Option<&Schema>,
) -> Result<CsvLayout, Error> {
    buffer.skip_to(start.offset).await?;
    let mut records = CsvRecords::new(buffer, u64::MAX, start.delimiter, options);
    let header = if options.headerless {
        None
    } else {
        read_header(&mut records, options).await?
    };
    let data_start = records.buffer.offset();
    let mut names = match (declared, &header) {
        (Some(schema), _) => schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect(),
        (None, Some(header)) => header.names.clone(),
        (None, None) => Vec::new(),
    };
    let named = names
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1);
    let evidence_for = |at: usize| {
        TypeInference::new(options, declared.map(|schema| schema.field(at).data_type()))
    };
    let mut inference: Vec<_> = (0..names.len()).map(evidence_for).collect();
    let (columns, len) = (names.len(), names.len());
    let trims = options.trim.unwrap_or(false);
    let mut rows = RowFormat {
        options: options.clone(),
        delimiter: start.delimiter,
        columns,
        len,
        trims,
    };
    let mut spans_lines = options.multiline_records;
    let (mut bytes, mut count, mut has_learnt) = (0, 0, false);
    let mut final_total = None;
    let sample = |record: &Record, place: Position| {
        if names.is_empty() && declared.is_none() {
            names.resize(record.len(), String::new());
            inference.extend((0..record.len()).map(evidence_for));
            (rows.columns, rows.len, has_learnt) = (record.len(), record.len(), true);
        }
        if !has_learnt && record.extent() > 0 {
            has_learnt = true;
            rows.learn(
                record,
                named,
                header.as_ref().is_some_and(|header| header.is_padded),
            );
            if declared.is_some() && record.len() > rows.len {
                return Err(format!(
                    "the row {} has {} fields but the table declares {columns}; declare every \
                     column, or set option delimiter",
                    quote_value(record.raw.trim_end()),
                    record.len()
                ));
            }
        }
        spans_lines |= record.spans_lines;
        if rows.admit(record)? {
            for (at, column) in inference.iter_mut().enumerate() {
                match rows.value(record, at).as_deref().map(trimmed) {
                    None | Some("") => {}
                    Some(text) => column.add(text, place),
                }
            }
        }
        (bytes, count) = (bytes + record.raw.len() as u64, count + 1);
        let wants_more = !options.sample_is_full(bytes, count);
        if record.extent() > 0 {
            final_total = (wants_more && count > 1 && is_total(record))
                .then(|| (place, quote_value(record.raw.trim_end())));
        }
        Ok(wants_more)
    };
    records.each(sample).await?;
    if let (Some((place, row)), None) = (final_total, options.skip_totals) {
        let problem = format!(
            "the last row {row} may be a total, which sums would count twice; set OPTIONS \
             (skip_totals 'true') or OPTIONS (skip_totals 'false')"
        );
        return Err(Error::at(place, problem));
    }

    // A separator at the end of each line makes no column.
    while header.is_some()
        && names.len() > named
        && inference.last().is_some_and(|last| !last.has_values())
    {
        names.pop();
        inference.pop();
    }
    rows.columns = names.len();
    let marks = FileMarks::new(&inference, start.delimiter, options);
    let (mut fields, mut spellings) = (Vec::new(), Vec::new());
    for (name, column) in unique(names).into_iter().zip(&inference) {
        let (data_type, spelling) = column.conclude(&name, marks, options)?;
        fields.push(Field::new(name, data_type, true));
        spellings.push(spelling);
    }
    Ok(CsvLayout {
        fields: declared.map_or_else(|| fields.into(), |schema| schema.fields().clone()),
        has_one_record_a_line: !spans_lines,
        data_start,
        spellings,
        is_inferred: declared.is_none(),
        rows,
    })
}

fn is_total(record: &Record) -> bool {
    let label = trimmed(record.field(0)).trim_end_matches(':');
    record.len() > 1
        && TOTAL_LABELS
            .iter()
            .any(|total| label.eq_ignore_ascii_case(total))
}

struct CsvHeader {
    names: Vec<String>,
    is_padded: bool,
}

async fn read_header(
    records: &mut CsvRecords,
    options: &Options,
) -> Result<Option<CsvHeader>, Error> {
    let mut header = None;
    let take = |record: &Record, _| {
        // A lone "" is the header of a column without a name.
        if record.extent() > 0 || record.len() == 1 {
            let names = record
                .fields()
                .map(|name| unpadded(name, options.quote()).into_owned());
            header = Some(CsvHeader {
                names: names.collect(),
                is_padded: record.is_padded(),
            });
        }
        Ok(header.is_none())
    };
    records.each(take).await?;
    Ok(header)
}

/// Numbers the names that are missing or repeated.
fn unique(names: Vec<String>) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut uses: HashMap<String, usize> = HashMap::new();
    let name_of = |(at, name): (usize, String)| {
        let is_missing = name.is_empty();
        let base = if is_missing {
            format!("column_{}", at + 1)
        } else {
            name
        };
        if is_missing && taken.insert(base.clone()) {
            return base;
        }
        let uses = uses.entry(base.clone()).or_insert(usize::from(is_missing));
        loop {
            *uses += 1;
            let numbered = format!("{base}_{uses}");
            if *uses == 1 {
                return base;
            } else if taken.insert(numbered.clone()) {
                return numbered;
            }
        }
    };
    names.into_iter().enumerate().map(name_of).collect()
}
