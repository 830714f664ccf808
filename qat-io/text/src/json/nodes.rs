//! An Arrow column of any type, built from JSON values.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::error::ArrowError;

use super::Table;
use super::read::Members;
use super::tokens::{Kind, Value};
use crate::error::{Error, Problem, shown};
use crate::values::{Column, NumberStyle, Spelling};

pub(super) enum Node {
    Flat {
        column: Column,
        /// An inferred type takes only the kind of value that it was inferred from.
        only: Option<Kind>,
    },
    Nested {
        field: Field,
        is_inferred: bool,
        nulls: NullBufferBuilder,
        inner: Box<Inner>,
    },
}

pub(super) enum Inner {
    Struct {
        fields: Fields,
        members: Members,
    },
    List {
        item: FieldRef,
        items: Node,
        lengths: Vec<usize>,
    },
    Map {
        entry: FieldRef,
        fields: Fields,
        keys: Node,
        values: Node,
        lengths: Vec<usize>,
    },
}

impl Node {
    pub(super) fn new(field: &Field, table: &Table) -> Result<Self, Error> {
        let inner = match field.data_type() {
            DataType::Struct(fields) => Inner::Struct {
                fields: fields.clone(),
                members: Members::new(fields, table)?,
            },
            DataType::List(item) | DataType::LargeList(item) => Inner::List {
                item: Arc::clone(item),
                items: Self::new(item, table)?,
                lengths: Vec::new(),
            },
            DataType::Map(entry, _)
                if let DataType::Struct(fields) = entry.data_type()
                    && fields.len() == 2 =>
            {
                Inner::Map {
                    entry: Arc::clone(entry),
                    fields: fields.clone(),
                    keys: Self::new(&fields[0], table)?,
                    values: Self::new(&fields[1], table)?,
                    lengths: Vec::new(),
                }
            }
            flat => {
                let only = match flat {
                    DataType::Boolean => Some(Kind::Boolean),
                    DataType::Null => Some(Kind::Null),
                    _ => flat.is_numeric().then_some(Kind::Number),
                };
                let spelling = Spelling {
                    numbers: NumberStyle::POINT,
                    dates: table.dates.clone(),
                };
                let column = Column::new(field, spelling, table.is_inferred)?;
                return Ok(Self::Flat {
                    column,
                    only: only.filter(|_| table.is_inferred),
                });
            }
        };
        Ok(Self::Nested {
            field: field.clone(),
            is_inferred: table.is_inferred,
            nulls: NullBufferBuilder::new(0),
            inner: Box::new(inner),
        })
    }

    pub(super) fn push(&mut self, value: Value) -> Result<(), Problem> {
        match self {
            _ if value.kind() == Kind::Null => self.push_null(),
            Self::Flat {
                column,
                only: Some(kind),
            } if *kind != value.kind() => Err(column.mismatch(value.raw())),
            Self::Flat { column, .. } => column.push(&value.text()?),
            Self::Nested {
                field,
                is_inferred,
                nulls,
                inner,
            } => {
                nulls.append_non_null();
                match (inner.as_mut(), value.kind()) {
                    (Inner::Struct { members, .. }, Kind::Object) => members.push(value),
                    (Inner::List { items, lengths, .. }, Kind::Array) => {
                        lengths.push(value.items().count());
                        value.items().try_for_each(|item| items.push(item))
                    }
                    (
                        Inner::Map {
                            keys,
                            values,
                            lengths,
                            ..
                        },
                        Kind::Object,
                    ) => {
                        lengths.push(value.entries().count());
                        value
                            .entries()
                            .try_for_each(|(key, value)| keys.push(key).and(values.push(value)))
                    }
                    (inner, _) => Err(format!(
                        "{} does not fit column {}, which holds {}; {}",
                        shown(value.raw()),
                        shown(field.name()),
                        if matches!(inner, Inner::List { .. }) {
                            "arrays"
                        } else {
                            "objects"
                        },
                        if *is_inferred {
                            "set OPTIONS (sample_size 'all')"
                        } else {
                            "declare it as VARCHAR"
                        }
                    )),
                }
            }
        }
    }

    pub(super) fn push_null(&mut self) -> Result<(), Problem> {
        match self {
            Self::Flat { column, .. } => return column.push_null(),
            Self::Nested { field, .. } if !field.is_nullable() => {
                let name = shown(field.name());
                return Err(format!(
                    "column {name} has no value; declare it without NOT NULL"
                ));
            }
            Self::Nested { .. } => self.pad(),
        }
        Ok(())
    }

    pub(super) fn pad(&mut self) {
        match self {
            Self::Flat { column, .. } => column.pad(),
            Self::Nested { nulls, inner, .. } => {
                nulls.append_null();
                match inner.as_mut() {
                    Inner::Struct { members, .. } => members.pad(),
                    Inner::List { lengths, .. } | Inner::Map { lengths, .. } => lengths.push(0),
                }
            }
        }
    }

    pub(super) fn finish(&mut self) -> Result<ArrayRef, Error> {
        let (field, nulls, inner) = match self {
            Self::Flat { column, .. } => return column.finish(),
            Self::Nested {
                field,
                nulls,
                inner,
                ..
            } => (field, nulls, inner.as_mut()),
        };
        let (len, nulls) = (nulls.len(), nulls.finish());
        let offsets = |lengths: &mut Vec<usize>| OffsetBuffer::from_lengths(lengths.drain(..));
        let array: Result<ArrayRef, ArrowError> = match inner {
            Inner::Struct { fields, members } => {
                StructArray::try_new_with_length(fields.clone(), members.finish()?, nulls, len)
                    .map(|array| Arc::new(array) as _)
            }
            Inner::List {
                item,
                items,
                lengths,
            } => ListArray::try_new(Arc::clone(item), offsets(lengths), items.finish()?, nulls)
                .and_then(|array| cast(&array, field.data_type())),
            Inner::Map {
                entry,
                fields,
                keys,
                values,
                lengths,
            } => StructArray::try_new(fields.clone(), vec![keys.finish()?, values.finish()?], None)
                .and_then(|pairs| {
                    MapArray::try_new(Arc::clone(entry), offsets(lengths), pairs, nulls, false)
                })
                .map(|array| Arc::new(array) as _),
        };
        array.map_err(Error::caused_by)
    }
}
