//! How files are parsed, as a coordinator tells its workers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::execution::memory_pool::MemoryPool;
use nearside_physical_plans::FlatOptions;
use nearside_qat_io::Engine;

use super::format::LakeFormat;
use super::text::{TextDescription, TextFormat};
use crate::kind::{EXTENSIONS, FileKind};

/// The files' ending, whether the table's columns were inferred, and the options of text.
type Description = (String, bool, Option<TextDescription>);

impl LakeFormat {
    /// Itself, and what [`described_format`] makes the same reader of.
    pub(crate) fn described(self: Arc<Self>) -> (Arc<dyn FileFormat>, Bytes) {
        let description: Description = (
            self.kind.extension().to_owned(),
            self.is_inferred.load(Relaxed),
            self.text.as_ref().map(|text| text.description()),
        );
        (self, serde_json::json!(description).to_string().into())
    }
}

/// The format of a coordinator's table, for reading on a worker.
pub fn described_format(
    description: &[u8],
    engine: &Arc<dyn Engine>,
    memory: &Arc<dyn MemoryPool>,
) -> Result<Arc<dyn FileFormat>> {
    let malformed = || exec_datafusion_err!("a scan's format is malformed");
    let (ending, is_inferred, text): Description =
        serde_json::from_slice(description).map_err(|_| malformed())?;
    let known = EXTENSIONS.iter().find(|(known, _)| *known == ending);
    let kind = known.map(|(_, kind)| *kind);
    let kind = kind.filter(|kind| !kind.is_scanned() && kind.is_text() == text.is_some());
    let kind = kind.ok_or_else(malformed)?;
    let text = text.map(|text| TextFormat::described(kind, text, engine.clone()));
    Ok(Arc::new(LakeFormat {
        kind,
        declared: kind.builtin().default(),
        text: text.transpose()?.map(Arc::new),
        unwritable: None,
        flat: FlatOptions::default(),
        mode: None,
        is_inferred: is_inferred.into(),
        pool: matches!(kind, FileKind::Avro | FileKind::Orc).then(|| memory.clone()),
        engine: (kind == FileKind::Orc && engine.has_device()).then(|| engine.clone()),
    }))
}
