//! Finds the delete files that apply to a data file.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use ::iceberg::spec::Transform;
use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, exec_err};
use futures::{StreamExt, TryStreamExt, stream};
use nearside_physical_plans::{Constants, DataFile, Deletes};
use roaring::RoaringBitmap;

use super::delete_files::{PositionDeletes, identity};
use super::equality::{EqualityDeletes, KeyColumns};
use super::manifest::{DeleteFile, DeleteKind, Entry};
use super::metadata::{Metadata, Spec};
use super::paths::Paths;
use super::prune::ManifestFiles;
use super::schema::deserialized;
use crate::objects::REQUESTS_AT_ONCE;

/// A spec's id and the value of each of its fields.
type Partition = (i32, Vec<Option<Vec<u8>>>);

/// The same for a file from before a column's type was promoted as for one from after.
fn partition(spec: &Spec, file: &Entry) -> Partition {
    let values = spec
        .fields
        .iter()
        .zip(&file.partition)
        .map(|(field, value)| {
            let value = value.as_ref()?;
            let widest = match field.transform {
                Transform::Identity | Transform::Truncate(_) => field.source_type.as_ref(),
                Transform::Unknown => None,
                _ => Some(&DataType::Int64),
            };
            Some(match widest.and_then(|of| deserialized(value, of)) {
                Some(ScalarValue::Int64(Some(value))) => value.to_le_bytes().to_vec(),
                Some(ScalarValue::Float64(Some(value))) if value.is_nan() => vec![],
                Some(ScalarValue::Float64(Some(value))) => value.to_le_bytes().to_vec(),
                Some(ScalarValue::Decimal128(Some(value), ..)) => value.to_le_bytes().to_vec(),
                Some(ScalarValue::FixedSizeBinary(_, Some(value))) => value,
                _ => value.clone(),
            })
        });
    (spec.id, values.collect())
}

/// The delete files that one query may need.
pub(super) struct DeleteIndex {
    paths: Paths,
    /// Deletion vectors, and position delete files that are for one data file.
    by_path: HashMap<Vec<u8>, Vec<PositionDeletes>>,
    /// The other position delete files.
    positions: HashMap<Partition, Vec<PositionDeletes>>,
    /// Those under `None` are global.
    equalities: HashMap<Option<Partition>, Vec<EqualityDeletes>>,
}

impl DeleteIndex {
    pub(super) fn new(
        manifests: &[Arc<ManifestFiles>],
        metadata: &Metadata,
        paths: Paths,
    ) -> Result<Self> {
        let mut index = Self {
            paths,
            by_path: HashMap::new(),
            positions: HashMap::new(),
            equalities: HashMap::new(),
        };
        // By their key, and then by their partition.
        let mut equalities = BTreeMap::<_, BTreeMap<_, Vec<Arc<DeleteFile>>>>::new();
        for ManifestFiles { manifest, spec, .. } in manifests.iter().map(|it| &**it) {
            let is_partitioned = spec.fields.iter().any(|it| it.transform != Transform::Void);
            for file in &manifest.deletes {
                let others = match &file.kind {
                    DeleteKind::Vector(path, ..) => index.by_path.entry(path.clone()).or_default(),
                    DeleteKind::Positions(Some((low, high))) if low == high => {
                        index.by_path.entry(low.clone()).or_default()
                    }
                    DeleteKind::Positions(_) => {
                        let partition = partition(spec, &file.entry);
                        index.positions.entry(partition).or_default()
                    }
                    DeleteKind::Equality(ids) => {
                        let scope = is_partitioned.then(|| partition(spec, &file.entry));
                        let scopes = equalities.entry(ids.as_slice()).or_default();
                        scopes.entry(scope).or_default().push(file.clone());
                        continue;
                    }
                };
                others.push(PositionDeletes::new(file.clone()));
            }
        }
        for (ids, scopes) in equalities {
            let key = Arc::new(KeyColumns::new(ids, metadata)?);
            for (scope, files) in scopes {
                let deletes = EqualityDeletes::new(key.clone(), files, &index.paths);
                index.equalities.entry(scope).or_default().push(deletes);
            }
        }
        Ok(index)
    }

    /// Those of the file at `position` in `files`, if any may apply.
    pub(super) fn deletes(
        self: &Arc<Self>,
        files: &Arc<ManifestFiles>,
        position: usize,
    ) -> Result<Option<Arc<dyn Deletes>>> {
        if self.by_path.is_empty() && self.positions.is_empty() && self.equalities.is_empty() {
            return Ok(None);
        }
        let data = &files.manifest.files[position];
        let deletes = FileDeletes {
            index: self.clone(),
            files: files.clone(),
            position,
            partition: Some(partition(&files.spec, data)),
        };
        if deletes.vectors().nth(1).is_some() {
            return exec_err!("{} has two deletion vectors in one snapshot", data.path);
        }
        if deletes.position_files().next().is_none() && deletes.equalities().next().is_none() {
            return Ok(None);
        }
        Ok(Some(Arc::new(deletes)))
    }
}

/// The deletes of one data file. It lists them only when it is read.
struct FileDeletes {
    index: Arc<DeleteIndex>,
    files: Arc<ManifestFiles>,
    position: usize,
    /// It is always there, in the form that equality deletes are indexed by.
    partition: Option<Partition>,
}

impl fmt::Debug for FileDeletes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the deletes of {}", self.data().path)
    }
}

impl FileDeletes {
    fn data(&self) -> &Entry {
        &self.files.manifest.files[self.position]
    }

    fn by_path(&self) -> impl Iterator<Item = &PositionDeletes> {
        let own = self.index.by_path.get(self.data().path.as_bytes());
        own.into_iter()
            .flatten()
            .filter(|it| it.applies_to(self.data()))
    }

    fn vectors(&self) -> impl Iterator<Item = &PositionDeletes> {
        self.by_path().filter(|it| it.is_vector())
    }

    /// A deletion vector has all that the position delete files had.
    fn position_files(&self) -> impl Iterator<Item = &PositionDeletes> {
        let has_vector = self.vectors().next().is_some();
        let partition = self.partition.as_ref().filter(|_| !has_vector);
        let shared = partition.and_then(|it| self.index.positions.get(it));
        let shared = shared.into_iter().flatten();
        let own = self
            .by_path()
            .filter(move |it| it.is_vector() == has_vector);
        own.chain(shared.filter(|it| it.applies_to(self.data())))
    }

    fn equalities(&self) -> impl Iterator<Item = &EqualityDeletes> {
        let all = &self.index.equalities;
        let scopes = all.get(&None).into_iter().chain(all.get(&self.partition));
        scopes.flatten().filter(|it| it.applies_to(self.data()))
    }
}

#[async_trait]
impl Deletes for FileDeletes {
    fn count(&self) -> Option<u64> {
        match self.vectors().next()?.file.kind {
            DeleteKind::Vector(_, _, count) if self.equalities().next().is_none() => count,
            _ => None,
        }
    }

    async fn positions(&self, file: &Arc<DataFile>, _: &Constants) -> Result<Arc<RoaringBitmap>> {
        let (data, paths) = (self.data(), &self.index.paths);
        let listed: Vec<_> = self.position_files().collect();
        let equalities: Vec<_> = self.equalities().collect();
        if let ([only], []) = (listed.as_slice(), equalities.as_slice()) {
            return only.of(data, paths).await;
        }
        let identities: Vec<_> = listed.iter().map(|it| identity(paths, &it.file)).collect();
        let tag = format!(
            "{} {} {}",
            paths.tag(data.snapshot),
            data.size,
            data.sequence
        );
        let mut name = vec!["iceberg deleted rows", data.path.as_str(), tag.as_str()];
        name.extend(identities.iter().map(String::as_str));
        name.extend(equalities.iter().map(|it| it.name.as_str()));

        let reads: Vec<_> = listed.iter().map(|it| it.of(data, paths)).collect();
        let mut reads = stream::iter(reads)
            .buffer_unordered(REQUESTS_AT_ONCE)
            .boxed();
        let union = async {
            let mut deleted = RoaringBitmap::new();
            while let Some(positions) = reads.try_next().await? {
                deleted |= &*positions;
            }
            for deletes in &equalities {
                deleted |= deletes.of(data, &self.files.spec, file, paths).await?;
            }
            let bytes = 100 + deleted.serialized_size();
            Result::<_>::Ok((deleted, bytes))
        };
        paths.storage.parsed(&name, union).await
    }
}
