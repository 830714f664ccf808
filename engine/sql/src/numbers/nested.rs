//! Reaches the numbers inside lists and structs.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, make_array};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;

/// The type of the values, if they are kept in a dictionary.
pub(super) fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        _ => data_type,
    }
}

pub(super) fn children(data_type: &DataType) -> &[FieldRef] {
    use DataType::*;
    match data_type {
        List(field) | LargeList(field) | FixedSizeList(field, _) | Map(field, _) => {
            std::slice::from_ref(field)
        }
        Struct(fields) => fields,
        _ => &[],
    }
}

/// The child of `other` that the child of `own` at `index` is cast to or compared with.
pub(super) fn counterpart<'a>(
    own: &DataType,
    index: usize,
    other: &'a DataType,
) -> Option<&'a DataType> {
    let (name, theirs) = (children(own)[index].name(), children(other));
    let named = theirs.iter().find(|field| field.name() == name);
    named.or(theirs.get(index)).map(|field| field.data_type())
}

pub(super) fn has_floats(data_type: &DataType) -> bool {
    plain(data_type).is_floating()
        || (children(data_type).iter()).any(|child| has_floats(child.data_type()))
}

/// `data_type` with the type that `child` gives for each of its children.
pub(super) fn with_children(data_type: &DataType, child: impl Fn(usize) -> DataType) -> DataType {
    use DataType::*;
    let field = |index: usize| {
        let field = children(data_type)[index].as_ref().clone();
        Arc::new(field.with_data_type(child(index)))
    };
    match data_type {
        List(_) => List(field(0)),
        LargeList(_) => LargeList(field(0)),
        FixedSizeList(_, length) => FixedSizeList(field(0), *length),
        Map(_, is_sorted) => Map(field(0), *is_sorted),
        Struct(fields) => Struct((0..fields.len()).map(field).collect()),
        _ => data_type.clone(),
    }
}

/// A list, map or struct with `change` applied to each child array.
pub(super) fn map_children(
    array: &dyn Array,
    change: impl Fn(usize, &ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let data = array.to_data();
    let changed = (data.child_data().iter().enumerate())
        .map(|(index, child)| Ok(change(index, &make_array(child.clone()))?.to_data()))
        .collect::<Result<Vec<_>>>()?;
    let data_type = with_children(array.data_type(), |i| changed[i].data_type().clone());
    let builder = data.into_builder().data_type(data_type);
    Ok(make_array(builder.child_data(changed).build()?))
}
