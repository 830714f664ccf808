//! Runs a fragment on one row group in this process, from the cache and the store.

mod narrowing;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::new_empty_array;
use datafusion::common::Result;
use futures::future::try_join_all;
use nearside_columns::{Chunk, SLICE_ROWS, Selection, Slice, slice_lengths};
use nearside_pmem_cache::Key;
use nearside_qat_io::ChunkBytes;
use parquet::file::metadata::ParquetMetaData;

use super::fetching::Fetcher;
use super::numa::NodeReads;
use super::origin::Origin;
use super::output::{BatchAssembler, FetchedPages, parquet_selection};
use super::{PreparedFragment, RowGroup};
use crate::batches::Batches;
use crate::conform_in;
use crate::parquet_file::Pages;

/// With fewer matching rows than one in this many, whole pages are likely to have none.
const SPARSE_ROWS: usize = 1000;

pub(super) struct RowGroupReader<'a> {
    prepared: &'a PreparedFragment,
    group: &'a RowGroup,
    /// One for each of the fragment's columns, once it is in memory.
    chunks: Vec<Option<Chunk>>,
    missing: Vec<Missing>,
    /// Cached columns, and their places in the file, that are taken only if a row is left.
    deferred: Vec<(usize, usize)>,
    selections: Vec<Selection>,
    indexed: Option<Arc<ParquetMetaData>>,
    /// The whole chunks of the output's missing columns.
    prefetched: Option<ChunkBytes>,
    fetcher: Fetcher<'a>,
    /// The whole chunks of missing columns that the cache will encode later, by column.
    queued: Vec<(usize, ChunkBytes)>,
    numa: Option<NodeReads>,
}

/// A column that has to come from the store.
#[derive(Clone, Copy)]
struct Missing {
    column: usize,
    stored: usize,
    /// Its key, if the cache would take it.
    admitted: Option<Key>,
    asked_before: bool,
}

impl PreparedFragment {
    pub(super) async fn run(&self, group: &RowGroup) -> Result<Batches> {
        if self.rules_out(group) {
            self.counters.pruned.add(1);
            return Ok(Box::new(std::iter::empty()));
        }
        let mut reading = RowGroupReader::start(self, group)?;
        reading.filter().await?;
        reading.output().await
    }
}

impl<'a> RowGroupReader<'a> {
    /// Takes what the cache has.
    pub(super) fn start(prepared: &'a PreparedFragment, group: &'a RowGroup) -> Result<Self> {
        let fields = prepared.fragment.schema.fields();
        let mut reading = Self {
            prepared,
            group,
            chunks: vec![None; fields.len()],
            missing: vec![],
            deferred: vec![],
            selections: slice_lengths(group.rows()).map(Selection::All).collect(),
            indexed: None,
            prefetched: None,
            fetcher: Fetcher::new(prepared, group),
            queued: vec![],
            numa: NodeReads::of(&prepared.context, group),
        };
        let defers = prepared.bound.is_some() && prepared.is_cached(group);
        for (column, field) in fields.iter().enumerate() {
            match group.file.origin(&prepared.fragment, field)? {
                Origin::Constant(value) => {
                    let slice = value.to_array_of_size(group.rows().min(SLICE_ROWS))?;
                    reading.chunks[column] = Some(Chunk::repeating(&slice, group.rows()));
                }
                Origin::Stored(stored) if defers && !prepared.tests(column) => {
                    reading.deferred.push((column, stored));
                }
                Origin::Stored(stored) => reading.look_up(column, stored),
            }
        }
        Ok(reading)
    }

    fn look_up(&mut self, column: usize, stored: usize) {
        let mut missing = Missing {
            column,
            stored,
            admitted: None,
            asked_before: false,
        };
        if let Some(cache) = self.prepared.context.cache()
            && let Some(key) = self.prepared.chunk_key(self.group, column, stored)
        {
            missing.asked_before = cache.demand(key) > 0;
            if self.take_cached(column, key) {
                return;
            }
            let bytes = self.group.data().compact_bytes(self.group.index, stored);
            let is_parquet = self.group.data().flat.is_none();
            missing.admitted = (is_parquet && cache.would_admit(key, bytes)).then_some(key);
            let (prepared, group) = (self.prepared, self.group);
            if let Some(chunk) = self.take(column, || prepared.cached_in_struct(group, column)) {
                self.chunks[column] = Some(self.prepared.offer(column, missing.admitted, chunk));
                return;
            }
        }
        self.missing.push(missing);
    }

    fn take_cached(&mut self, column: usize, key: Key) -> bool {
        let (prepared, group) = (self.prepared, self.group);
        let data_type = prepared.fragment.data_type(column);
        self.chunks[column] = self.take(column, || prepared.cached(group, column, key, data_type));
        self.chunks[column].is_some()
    }

    fn take(
        &mut self,
        column: usize,
        find: impl FnOnce() -> Option<(Chunk, usize)>,
    ) -> Option<Chunk> {
        let (chunk, bytes) = {
            let _on_node = self.numa.as_ref().map(NodeReads::enter);
            find()?
        };
        if let Some(numa) = &mut self.numa {
            numa.add(bytes, self.prepared.tests(column));
        }
        Some(chunk)
    }

    /// Whether a column is in memory.
    pub(super) fn has(&self, column: usize) -> bool {
        self.chunks[column].is_some()
    }

    /// Data that is asked for again gets cached; data that is read once is not dragged over the link.
    pub(super) fn is_better_cached(&self) -> bool {
        let mut missing = self.missing.iter();
        missing.all(|missing| missing.asked_before && missing.admitted.is_some())
    }

    pub(super) fn selections(&self) -> &[Selection] {
        &self.selections
    }

    /// Takes a storage node's word for which rows match.
    pub(super) fn select(&mut self, selections: Vec<Selection>) {
        self.selections = selections;
        self.fetcher.is_whole_scan = false;
    }

    /// Narrows the selection to the rows that pass, are not deleted, and may be among a sort's first.
    pub(super) async fn filter(&mut self) -> Result<()> {
        let (prepared, counters) = (self.prepared, &self.prepared.counters);
        if self.missing.is_empty() {
            counters.cached.add(1);
        } else {
            (self.fetcher).expect(self.missing.iter().map(Missing::places));
            self.prune().await?;
            if self.selected_rows() == 0 {
                counters.pruned.add(1);
                return Ok(());
            }
            counters.read.add(1);
            self.fill_cache(|_| true).await?;
            self.load_flat(|column| prepared.tests(column)).await?;
        }

        let pass = prepared.filter.next_pass();
        let filtered = self.take_missing(|it| pass.reads(it.column) || prepared.ranks(it.column));
        let bytes = self.fetch_matching(&filtered).await?;
        if self.selected_rows() == 0 {
            return Ok(());
        }
        self.decode_selected_slices(&filtered, &bytes)?;
        let (chunks, selections) = (&self.chunks, &mut self.selections);
        let bound = prepared.bound.as_deref();
        let ranked = bound.and_then(|bound| Some((bound, chunks[bound.column].as_ref()?)));
        let narrow = |selection: &mut Selection, slice: usize| {
            if let Some((bound, keys)) = ranked {
                bound.narrow(selection, &keys.slices[slice]);
            }
        };
        let deleted = self.group.deleted_rows();
        let run = || -> Result<()> {
            pass.run(chunks, deleted, selections, narrow)?;
            ranked.map_or(Ok(()), |(bound, keys)| bound.keep_best(keys, selections))
        };
        match &self.numa {
            Some(numa) => numa.filter(run),
            None => run(),
        }
    }

    /// Narrows the selection as far as is possible without decoding.
    pub(super) async fn match_bytes(&mut self) -> Result<()> {
        self.prune().await?;
        if self.group.data().flat.is_some() {
            return Ok(());
        }
        let matchers = &self.prepared.matchers;
        let searched =
            self.take_missing(|m| matchers.iter().any(|matcher| matcher.column == m.column));
        self.fetch_matching(&searched).await.map(drop)
    }

    /// Reads the output's columns whole, unless so few rows should match that pages can be left out.
    pub(super) async fn prefetch_output(&mut self, expected_rows: usize) -> Result<()> {
        if self.is_sparse(expected_rows) || self.group.data().flat.is_some() {
            return Ok(());
        }
        let projection = &self.prepared.fragment.projection;
        let is_projected = |missing: &Missing| projection.contains(&missing.column);
        self.fill_cache(is_projected).await?;
        let late: Vec<_> = self.missing.iter().copied().filter(is_projected).collect();
        self.prefetched = Some(self.fetch(&self.pages(false), &late).await?);
        Ok(())
    }

    fn is_sparse(&self, selected_rows: usize) -> bool {
        selected_rows * SPARSE_ROWS < self.group.rows()
    }

    /// The selected rows.
    pub(super) async fn output(mut self) -> Result<Batches> {
        let prepared = self.prepared;
        if self.selected_rows() == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        for (column, stored) in std::mem::take(&mut self.deferred) {
            self.look_up(column, stored);
        }
        self.load_flat(|column| prepared.fragment.projection.contains(&column))
            .await?;
        let late =
            self.take_missing(|missing| prepared.fragment.projection.contains(&missing.column));
        let is_in_hand = late.iter().all(|missing| self.is_queued(missing));
        if !is_in_hand
            && self.prefetched.is_none()
            && self.is_sparse(self.selected_rows())
            && self
                .fetcher
                .may_gain_by_index(late.iter().map(Missing::places))
        {
            self.load_page_index().await?;
        }
        // Without the page index, whole chunks are fetched whatever is selected.
        let pages = self.pages(!late.is_empty() && self.indexed.is_some());
        let bytes = match self.prefetched.take() {
            Some(bytes) => bytes,
            None => self.fetch(&pages, &late).await?,
        };
        let late = FetchedPages {
            columns: late.iter().map(|m| (m.column, m.stored)).collect(),
            pages,
            bytes,
        };
        let rows = self.selected_rows();
        let output = BatchAssembler::new(prepared, self.chunks, late, self.selections);
        let output: Batches = Box::new(output);
        Ok(match self.numa {
            Some(numa) => numa.output(output, rows),
            None => output,
        })
    }

    pub(super) fn selected_rows(&self) -> usize {
        self.selections.iter().map(Selection::len).sum()
    }

    fn is_queued(&self, missing: &Missing) -> bool {
        self.queued.iter().any(|it| it.0 == missing.column)
    }

    fn take_missing(&mut self, wanted: impl Fn(&Missing) -> bool) -> Vec<Missing> {
        self.missing
            .extract_if(.., |missing| wanted(missing))
            .collect()
    }

    /// Reads whole chunks and offers them to the cache. Only whole chunks are ever cached.
    async fn fill_cache(&mut self, among: impl Fn(&Missing) -> bool) -> Result<()> {
        let (prepared, group) = (self.prepared, self.group);
        let needs_most_pages = self.selected_rows() * 2 > group.rows();
        let mut wanted = self.take_missing(|m| {
            among(m) && m.admitted.is_some() && (needs_most_pages || m.asked_before)
        });
        let lock = group.data().object.key(&[&group.index.to_le_bytes()]);
        let (Some(cache), Some(lock), false) = (prepared.context.cache(), lock, wanted.is_empty())
        else {
            return Ok(());
        };
        let fills = &prepared.context.fills;
        let Ok(lock) = fills.get_or_insert_with(&lock, || Ok::<_, Infallible>(Arc::default()));
        let _filling = lock.lock().await;
        wanted.retain(|missing| {
            let filled_meanwhile = missing.admitted.filter(|&key| cache.contains(key));
            !filled_meanwhile.is_some_and(|key| self.take_cached(missing.column, key))
        });

        let pages = self.pages(false);
        let bytes = self.fetch(&pages, &wanted).await?;
        for mut missing in wanted {
            let column = (missing.column, missing.stored);
            let Some(key) = missing.admitted.take() else {
                continue;
            };
            if let Some(own) = prepared.fill_later(column, key, &pages, &bytes) {
                // It is decoded as if there were no cache.
                self.queued.push((missing.column, own));
                self.missing.push(missing);
            } else {
                self.chunks[missing.column] = Some(prepared.fill_now(column, key, &pages, &bytes)?);
            }
        }
        Ok(())
    }

    /// Takes a flat table's `wanted` columns, and any that share their files.
    async fn load_flat(&mut self, wanted: impl Fn(usize) -> bool) -> Result<()> {
        let (prepared, group) = (self.prepared, self.group);
        let Some(flat) = &group.data().flat else {
            return Ok(());
        };
        let wanted = self.missing.iter().filter(|missing| wanted(missing.column));
        let files: BTreeSet<usize> = wanted
            .map(|missing| flat.group_of(missing.stored))
            .collect();
        let read = |&file: &usize| {
            flat.read(
                &group.data().object,
                group.index,
                file,
                &prepared.context.mapped,
            )
        };
        let batches = try_join_all(files.iter().map(read).collect::<Vec<_>>()).await?;
        for (file, (batch, fetched)) in files.into_iter().zip(batches) {
            prepared.counters.store_bytes.add(fetched);
            for Missing { column, stored, .. } in
                self.take_missing(|missing| flat.group_of(missing.stored) == file)
            {
                let name = group.data().field(stored).name();
                let array = batch.column(batch.schema_ref().index_of(name)?);
                let zone = prepared.fragment.zone();
                let array = match prepared.fragment.mapped_type(column) {
                    (data_type, _, None) => conform_in(array, data_type, zone),
                    (_, _, Some(field)) => conform_in(array, field.root.data_type(), zone)
                        .and_then(|root| field.take_from(&root)),
                };
                let array = array.map_err(|error| {
                    let cause = format!("column {name}: {}", error.message());
                    group.data().object.unreadable(cause)
                })?;
                self.chunks[column] = Some(Chunk::of_array(&array, prepared.tests(column)));
            }
        }
        Ok(())
    }

    /// Fetches the selected pages of `columns`, and drops the slices that the byte matchers rule out.
    async fn fetch_matching(&mut self, columns: &[Missing]) -> Result<ChunkBytes> {
        let prepared = self.prepared;
        let pages = self.pages(!columns.is_empty());
        let bytes = self.fetch(&pages, columns).await?;
        if pages.selection.is_some() {
            return Ok(bytes);
        }
        for matcher in &prepared.matchers {
            let Some(missing) = columns.iter().find(|m| m.column == matcher.column) else {
                continue;
            };
            let data_type = prepared.fragment.data_type(missing.column);
            let possible = pages.search(missing.stored, data_type, matcher, &bytes)?;
            for (selection, kept) in self.selections.iter_mut().zip(possible) {
                if !kept {
                    prepared.counters.unmatched_rows.add(selection.len());
                    *selection = Selection::NONE;
                }
            }
        }
        Ok(bytes)
    }

    /// Decodes the slices that pruning left. Each is still selected wholly or not at all.
    fn decode_selected_slices(&mut self, columns: &[Missing], bytes: &ChunkBytes) -> Result<()> {
        let pages = self.pages(!columns.is_empty());
        for &Missing { column, stored, .. } in columns {
            let data_type = self.prepared.fragment.data_type(column);
            let selections = &self.selections;
            if let Some(chunk) = pages.decode(stored, data_type, bytes, selections) {
                self.chunks[column] = Some(chunk);
                continue;
            }
            let wanted = self.prepared.fragment.mapped_type(column);
            let mut reader = pages.reader(stored, wanted, bytes, SLICE_ROWS)?;
            let slices = selections.iter().map(|selection| match selection.len() {
                0 => Ok(Slice::Plain(new_empty_array(data_type))),
                rows => reader.next(rows).map(Slice::wrap),
            });
            self.chunks[column] = Some(Chunk {
                data_type: data_type.clone(),
                slices: slices.collect::<Result<_>>()?,
            });
        }
        Ok(())
    }

    /// The selected rows if `selected`, and otherwise all.
    fn pages(&self, selected: bool) -> Pages {
        let rows = self.group.rows();
        let partial = selected && self.selected_rows() < rows;
        Pages {
            file: self.group.data().clone(),
            row_group: self.group.index,
            selection: partial.then(|| parquet_selection(&self.selections, rows)),
            indexed: self.indexed.clone(),
            engine: self.prepared.context.engine.clone(),
            zone: self.prepared.fragment.zone().map(str::to_owned),
        }
    }

    async fn fetch(&self, pages: &Pages, columns: &[Missing]) -> Result<ChunkBytes> {
        let absent = columns.iter().filter(|missing| !self.is_queued(missing));
        let ranges = pages.ranges(absent.map(|missing| missing.stored));
        let fetched = self.fetcher.fetch(ranges).await?;
        Ok(fetched.with(self.queued.iter().map(|(_, bytes)| bytes)))
    }
}
