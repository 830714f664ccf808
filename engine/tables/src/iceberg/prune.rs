//! Rules out manifests by their partition summaries, and files by their partitions and metrics.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use ::iceberg::spec::Transform;
use datafusion::arrow::array::UInt64Array;
use datafusion::arrow::datatypes::Field;
use datafusion::logical_expr::{Expr, Operator};
use nearside_physical_plans::{Bounds, FileFilter, FileStatistics, ScanFilter, TableColumns};

use super::bucket::bucket;
use super::columns::{column_of, id_of};
use super::manifest::Manifest;
use super::manifest_list::ListedManifest;
use super::metadata::{Metadata, Spec};
use super::schema::integer;
use super::transforms::{Extent, bounds};

/// The data files of a manifest, as one version of their table sees them.
pub(super) struct ManifestFiles {
    pub(super) manifest: Arc<Manifest>,
    pub(super) spec: Arc<Spec>,
    pub(super) columns: Arc<TableColumns>,
}

impl fmt::Debug for ManifestFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a manifest of {} files", self.manifest.files.len())
    }
}

/// The position and the transform of the partition field that tells most about a column.
fn finest_field(spec: &Spec, column: i32) -> Option<(usize, Transform)> {
    let ranked = spec
        .fields
        .iter()
        .enumerate()
        .filter_map(|(position, field)| {
            let coarseness = match field.transform {
                _ if field.source != Some(column) => return None,
                Transform::Identity => 0,
                Transform::Hour | Transform::Truncate(_) => 1,
                Transform::Day => 2,
                Transform::Month => 3,
                Transform::Year => 4,
                // It tells whether the value is NULL.
                Transform::Bucket(_) => 5,
                Transform::Void | Transform::Unknown => return None,
            };
            Some((coarseness, position))
        });
    let (_, position) = ranked.min()?;
    Some((position, spec.fields[position].transform))
}

impl ManifestFiles {
    fn partition_bounds(&self, column: &Field) -> Option<Arc<Bounds>> {
        let (id, manifest) = (id_of(&self.columns, column.name())?, &self.manifest);
        let (position, transform) = finest_field(&self.spec, id)?;
        let mut known = manifest.bounds.lock();
        let known = known.entry((id, column.data_type().clone(), true));
        let known = known.or_insert_with(|| {
            let files = manifest.files.iter().zip(manifest.rows.iter());
            let extents = files.map(|(file, rows)| {
                let value = file.partition.get(position)?.as_deref();
                Some(Extent {
                    transform,
                    low: value,
                    high: value,
                    nulls: if value.is_some() { Some(0) } else { rows },
                })
            });
            bounds(extents, column.data_type())
        });
        known.clone()
    }
}

impl FileStatistics for ManifestFiles {
    fn rows(&self) -> &UInt64Array {
        &self.manifest.rows
    }

    fn bounds(&self, column: &Field) -> Option<Arc<Bounds>> {
        let id = id_of(&self.columns, column.name())?;
        let is_constant = matches!(finest_field(&self.spec, id), Some((_, Transform::Identity)));
        let Some(metrics) = self.manifest.metrics.get(&id).filter(|_| !is_constant) else {
            return self.partition_bounds(column);
        };
        let mut known = self.manifest.bounds.lock();
        let known = known.entry((id, column.data_type().clone(), false));
        let known = known.or_insert_with(|| {
            let ranges = metrics.lows.iter().zip(metrics.highs.iter());
            let extents = ranges
                .zip(metrics.nulls.iter())
                .map(|((low, high), nulls)| {
                    Some(Extent {
                        transform: Transform::Identity,
                        low,
                        high,
                        nulls,
                    })
                });
            bounds(extents, column.data_type())
        });
        known.clone()
    }
}

/// The positions of some of a spec's bucket fields, each with the buckets that can have a match.
type Buckets = Vec<(usize, BTreeSet<i64>)>;

/// One query's pruning of one table.
pub(super) struct Pruning<'a> {
    filter: &'a FileFilter,
    columns: &'a TableColumns,
    /// By the scan's position and the spec's id.
    buckets: HashMap<(usize, i32), Buckets>,
}

impl<'a> Pruning<'a> {
    pub(super) fn new(filter: &'a FileFilter, columns: &'a TableColumns) -> Self {
        Self {
            filter,
            columns,
            buckets: HashMap::new(),
        }
    }

    /// For each of `list`, whether it may have a file that the query needs.
    pub(super) fn manifests(&mut self, list: &[ListedManifest], metadata: &Metadata) -> Vec<bool> {
        let specs = list.iter().map(|manifest| {
            let spec = metadata.spec(manifest.spec_id?).ok()?;
            (spec.fields.len() == manifest.partitions.len()).then_some(&**spec)
        });
        let specs: Vec<Option<&Spec>> = specs.collect();
        let (filter, columns, mut scans) = (self.filter, self.columns, 0);
        let summarized = |column: &Field| {
            let id = id_of(columns, column.name())?;
            let extents = list.iter().zip(&specs).map(|(manifest, spec)| {
                let (position, transform) = finest_field((*spec)?, id)?;
                let summary = &manifest.partitions[position];
                Some(Extent {
                    transform,
                    low: summary.low.as_deref(),
                    high: summary.high.as_deref(),
                    nulls: (!summary.has_null).then_some(0),
                })
            });
            bounds(extents, column.data_type())
        };
        filter.any(list.len(), |scan| {
            scans += 1;
            let mut kept = scan.keeps(&UInt64Array::new_null(list.len()), summarized);
            for ((kept, manifest), spec) in kept.iter_mut().zip(list).zip(&specs) {
                let Some(spec) = spec else { continue };
                for (position, wanted) in self.buckets(scans, scan, spec) {
                    let summary = &manifest.partitions[*position];
                    let low = summary.low.as_deref().and_then(integer);
                    let range = low.zip(summary.high.as_deref().and_then(integer));
                    if let Some((low, high)) = range.filter(|(low, high)| low <= high) {
                        *kept &= wanted.range(low..=high).next().is_some();
                    }
                }
            }
            kept
        })
    }

    /// For each of `files`, whether it may have a row that the query needs.
    pub(super) fn files(&mut self, files: &ManifestFiles) -> Vec<bool> {
        let (filter, manifest, mut scans) = (self.filter, &files.manifest, 0);
        filter.any(manifest.files.len(), |scan| {
            scans += 1;
            let mut kept = scan.keeps(&manifest.rows, |column| files.partition_bounds(column));
            for (position, wanted) in self.buckets(scans, scan, &files.spec) {
                for (kept, file) in kept.iter_mut().zip(&manifest.files) {
                    let value = file.partition.get(*position).and_then(Option::as_deref);
                    *kept &= value
                        .and_then(integer)
                        .is_none_or(|it| wanted.contains(&it));
                }
            }
            if kept.contains(&true) {
                let by_metrics = scan.keeps(&manifest.rows, |column| files.bounds(column));
                let pairs = kept.iter_mut().zip(by_metrics);
                pairs.for_each(|(kept, also)| *kept &= also);
            }
            kept
        })
    }

    fn buckets(&mut self, position: usize, scan: &ScanFilter, spec: &Spec) -> &Buckets {
        let columns = self.columns;
        self.buckets.entry((position, spec.id)).or_insert_with(|| {
            let mut wanted = vec![];
            for (position, field) in spec.fields.iter().enumerate() {
                if let Transform::Bucket(count) = field.transform
                    && let Some(column) = column_of(columns, field.source)
                {
                    let filters = scan.filters().iter();
                    let buckets = filters.filter_map(|it| matching_buckets(it, column, count));
                    wanted.extend(buckets.map(|buckets| (position, buckets)));
                }
            }
            wanted
        })
    }
}

/// Which of a column's `count` buckets can have a row that meets `filter`. `None` if any can.
fn matching_buckets(filter: &Expr, column: &Field, count: u32) -> Option<BTreeSet<i64>> {
    let of_equal = |operand: &Expr, value: &Expr| match (operand, value) {
        (Expr::Column(operand), Expr::Literal(value, _)) if operand.name == *column.name() => {
            bucket(value, column.data_type(), count)
        }
        _ => None,
    };
    let inner = |filter: &Expr| matching_buckets(filter, column, count);
    match filter {
        Expr::BinaryExpr(binary) => {
            let (left, right) = (binary.left.as_ref(), binary.right.as_ref());
            match binary.op {
                Operator::Eq => {
                    let only = of_equal(left, right).or_else(|| of_equal(right, left))?;
                    Some(BTreeSet::from([only]))
                }
                Operator::And => inner(left).or_else(|| inner(right)),
                Operator::Or => Some(&inner(left)? | &inner(right)?),
                _ => None,
            }
        }
        Expr::InList(list) if !list.negated => {
            let values = list.list.iter();
            values.map(|value| of_equal(&list.expr, value)).collect()
        }
        _ => None,
    }
}
