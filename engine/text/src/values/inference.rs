//! What the sampled values of a CSV column say about its type and spelling.

use arrow::datatypes::DataType;

use super::dates::{DateStyle, Times};
use super::format::{ValueFormat, boolean};
use super::numbers::{Digits, NumberStyle, thousands_mark};
use super::words::{is_missing, split_unit, units_clash};
use crate::error::{Error, Position, quote_value};
use crate::options::Options;

/// Every reading of a column that its values have not ruled out.
pub(crate) struct TypeInference {
    /// A declared column keeps its type, so a stray text must not hide its spelling.
    declared: Option<DataType>,
    name: String,
    has_values: bool,
    /// Words such as `n/a`, which are NULL unless the column is text.
    has_missing: bool,
    is_boolean: bool,
    numbers: Vec<NumberCandidate>,
    /// The first value that the two decimal marks read differently.
    marked_number: Option<(Position, String)>,
    /// Each unit, or the lack of one, with the first value that has it.
    units: Vec<(String, Position, String)>,
    dates: Vec<DateStyle>,
    /// The first value that is not ISO 8601.
    unclear_date: Option<(Position, String)>,
    times: Times,
    width: Option<usize>,
    widths_differ: bool,
}

#[derive(Clone, Copy)]
struct NumberCandidate {
    style: NumberStyle,
    digits: Digits,
}

impl TypeInference {
    pub(crate) fn new(name: &str, options: &Options, declared: Option<&DataType>) -> Self {
        let declared = declared
            .cloned()
            .or(options.all_text.then_some(DataType::Utf8View));
        let may_be = |kind: fn(&DataType) -> bool| declared.as_ref().is_none_or(kind);
        let numbers = ['.', ',']
            .into_iter()
            .filter(|&mark| may_be(DataType::is_numeric) && options.decimal.unwrap_or(mark) == mark)
            .map(|decimal| NumberCandidate {
                style: NumberStyle {
                    decimal,
                    thousands: options.thousands,
                    is_assumed: false,
                },
                digits: Digits::default(),
            })
            .collect();
        let mut dates = DateStyle::candidates(options.date_format.as_deref());
        dates.retain(|_| may_be(DataType::is_temporal));
        Self {
            declared,
            name: name.to_owned(),
            has_values: false,
            has_missing: false,
            is_boolean: true,
            numbers,
            marked_number: None,
            units: Vec::new(),
            dates,
            unclear_date: None,
            times: Times::default(),
            width: None,
            widths_differ: false,
        }
    }

    /// Whether a trimmed value is a boolean, a number or a date, and so hardly a column's name.
    pub(crate) fn is_typed(text: &str) -> bool {
        let mut inference = Self::new("", &Options::default(), None);
        inference.add(text, Position::Line(1));
        inference.is_typed_so_far()
    }

    pub(crate) fn is_typed_so_far(&self) -> bool {
        self.has_values && (self.is_boolean || !self.numbers.is_empty() || !self.dates.is_empty())
    }

    pub(crate) fn has_values(&self) -> bool {
        self.has_values || self.has_missing
    }

    pub(crate) fn has_only_missing(&self) -> bool {
        !self.has_values
    }

    /// Takes a value that is known to be text.
    pub(crate) fn add_text(&mut self) {
        self.declared.get_or_insert(DataType::Utf8View);
        if self.declared == Some(DataType::Utf8View) {
            (self.numbers, self.dates) = (Vec::new(), Vec::new());
        }
    }

    /// Takes a trimmed value that is not NULL.
    pub(crate) fn add(&mut self, text: &str, place: Position) {
        if is_missing(text) {
            self.has_missing = true;
            return;
        }
        self.has_values = true;
        self.is_boolean = self.is_boolean && boolean(text).is_some();
        if !self.numbers.is_empty() {
            self.add_number(text, place);
        }
        if !self.dates.is_empty() {
            self.add_date(text, place);
        }
    }

    fn add_number(&mut self, written: &str, place: Position) {
        let amount = split_unit(written, &self.name);
        let (unit, text) = amount
            .as_ref()
            .map_or(("", written), |(unit, it)| (unit, it));
        if self.declared.is_some() && !self.numbers.iter().any(|&(mut trial)| trial.accept(text)) {
            return;
        }
        self.numbers.retain_mut(|reading| reading.accept(text));
        self.widths_differ |= *self.width.get_or_insert(text.len()) != text.len();
        if self.marked_number.is_none() && text.contains(['.', ',']) {
            self.marked_number = Some((place, written.to_owned()));
        }
        if written != "0" && self.units.iter().all(|(known, ..)| known != unit) {
            self.units.push((unit.into(), place, written.into()));
        }
    }

    fn add_date(&mut self, text: &str, place: Position) {
        // ISO text rules out no pattern, and trying them all on it would be slow.
        let mut first = match self.dates[0] {
            DateStyle::Iso => DateStyle::Iso.read(text),
            _ => None,
        };
        if first.is_none() {
            if self.declared.is_some() && self.dates.iter().all(|style| style.read(text).is_none())
            {
                return;
            }
            self.dates.retain(|style| {
                let Some(moment) = style.read(text) else {
                    return false;
                };
                first.get_or_insert(moment);
                true
            });
            self.unclear_date
                .get_or_insert_with(|| (place, text.to_owned()));
        }
        if let Some(moment) = first {
            self.times.add(moment);
        }
    }

    /// The column's type and spelling.
    pub(crate) fn conclude(
        &self,
        name: &str,
        marks: FileMarks,
        options: &Options,
    ) -> Result<(DataType, ValueFormat), Error> {
        let number = self.number_reading(name, marks)?;
        let dates = self.date_style(name)?;
        let data_type = match (&self.declared, number) {
            (Some(declared), _) => declared.clone(),
            _ if !self.has_values() => DataType::Null,
            _ if !self.has_values => DataType::Utf8View,
            _ if self.is_boolean => DataType::Boolean,
            _ if dates.is_some() => self.times.data_type(),
            (None, Some(number)) => self.number_type(number, marks, options),
            (None, None) => DataType::Utf8View,
        };
        let numbers = match number {
            Some(number) if self.marked_number.is_some() => number.style,
            Some(number) => NumberStyle {
                thousands: number.style.thousands,
                ..marks.style
            },
            None => marks.style,
        };
        let dates = dates.unwrap_or_else(|| DateStyle::given(options.date_format.as_deref()));
        let unit = match data_type.is_numeric() {
            true => self.unit(name)?,
            false => String::new(),
        };
        Ok((
            data_type,
            ValueFormat {
                numbers,
                unit,
                dates,
                zone: None,
            },
        ))
    }

    fn unit(&self, name: &str) -> Result<String, Error> {
        for (at, (unit, place, text)) in self.units.iter().enumerate() {
            let mut earlier = self.units[..at].iter();
            if let Some((_, _, other)) = earlier.find(|(other, ..)| units_clash(unit, other)) {
                let problem = format!(
                    "{} and {} in column {} have different units; declare the column as VARCHAR, \
                     or set OPTIONS (all_text 'true')",
                    quote_value(text),
                    quote_value(other),
                    quote_value(name)
                );
                return Err(Error::at(*place, problem));
            }
        }
        let units = self.units.iter().map(|(unit, ..)| unit.clone());
        Ok(units.max().unwrap_or_default())
    }

    fn number_reading(
        &self,
        name: &str,
        marks: FileMarks,
    ) -> Result<Option<NumberCandidate>, Error> {
        match (self.numbers.as_slice(), &self.marked_number) {
            ([point, _], Some((place, text)))
                if (self.declared.is_some() || !point.digits.has_codes)
                    && !marks.settle(point.style) =>
            {
                let problem = format!(
                    "{} in column {} may have a decimal mark or a thousands separator; set \
                     OPTIONS (decimal '.') or OPTIONS (decimal ',')",
                    quote_value(text),
                    quote_value(name)
                );
                Err(Error::at(*place, problem))
            }
            ([point, comma], _) => Ok(Some(if marks.style.decimal == '.' {
                *point
            } else {
                *comma
            })),
            (readings, _) => Ok(readings.first().copied()),
        }
    }

    fn date_style(&self, name: &str) -> Result<Option<DateStyle>, Error> {
        let (first, second) = match self.dates.as_slice() {
            [first @ DateStyle::Usual(_), second, ..] => (first.pattern(), second.pattern()),
            styles => return Ok(styles.first().cloned()),
        };
        let Some((place, text)) = &self.unclear_date else {
            return Ok(None);
        };
        let problem = format!(
            "{} in column {} may have the day or the month first; set OPTIONS (date_format \
             '{first}') or OPTIONS (date_format '{second}')",
            quote_value(text),
            quote_value(name)
        );
        Err(Error::at(*place, problem))
    }

    fn number_type(
        &self,
        reading: NumberCandidate,
        marks: FileMarks,
        options: &Options,
    ) -> DataType {
        // Telephone numbers and IP addresses are grouped too, but all to one width.
        let is_grouped_code = options.thousands.is_none()
            && !self.widths_differ
            && self.units.iter().all(|(unit, ..)| unit.is_empty())
            && match reading.style.thousands {
                Some(' ') => true,
                Some('.') => !marks.is_proven,
                _ => false,
            };
        match reading.digits.data_type() {
            DataType::Int64 if is_grouped_code => DataType::Utf8View,
            other => other,
        }
    }

    /// The decimal mark, if this column has numbers that only one mark can read.
    fn proven_decimal(&self) -> Option<char> {
        match self.numbers.as_slice() {
            [only]
                if self.marked_number.is_some()
                    && only.digits.has_fractions
                    && !only.digits.has_codes =>
            {
                Some(only.style.decimal)
            }
            _ => None,
        }
    }
}

/// The number style of the columns whose own values do not show one.
#[derive(Clone, Copy)]
pub(crate) struct FileMarks {
    style: NumberStyle,
    is_proven: bool,
}

impl FileMarks {
    pub(crate) fn new<'a>(
        columns: impl Iterator<Item = &'a TypeInference> + Clone,
        delimiter: u8,
        options: &Options,
    ) -> Self {
        let shows = |mark| {
            columns
                .clone()
                .any(|column| column.proven_decimal() == Some(mark))
        };
        let (point, comma) = (shows('.'), shows(','));
        let proven = options
            .decimal
            .or((point != comma).then_some(if point { '.' } else { ',' }));
        let style = NumberStyle {
            decimal: proven.unwrap_or('.'),
            thousands: options.thousands,
            is_assumed: proven.is_none() && (delimiter != b',' || comma),
        };
        Self {
            style,
            is_proven: proven.is_some(),
        }
    }

    /// Commas between fields make 1.234 a fraction, but say nothing about "1,234".
    fn settle(&self, with_point: NumberStyle) -> bool {
        self.is_proven || (!self.style.is_assumed && with_point.thousands.is_none())
    }
}

impl NumberCandidate {
    fn accept(&mut self, text: &str) -> bool {
        let mut number = self.style.read(text);
        if number.is_none() && self.style.thousands.is_none() {
            self.style.thousands = thousands_mark(text, self.style.decimal);
            number = self.style.read(text);
        }
        number.map(|number| self.digits.add(&number)).is_some()
    }
}
