//! The kinds of data file, and the names that tell them.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Parquet,
    Flat,
    Csv,
    Json,
    Arrow,
    Avro,
    Orc,
}

/// The first of each kind is what its new files end with, and its name in `STORED AS`.
pub(crate) const EXTENSIONS: [(&str, FileKind); 11] = [
    ("parquet", FileKind::Parquet),
    (nearside_physical_plans::FLAT_EXTENSION, FileKind::Flat),
    ("csv", FileKind::Csv),
    ("tsv", FileKind::Csv),
    ("json", FileKind::Json),
    ("jsonl", FileKind::Json),
    ("ndjson", FileKind::Json),
    ("arrow", FileKind::Arrow),
    ("feather", FileKind::Arrow),
    ("avro", FileKind::Avro),
    ("orc", FileKind::Orc),
];

impl FileKind {
    /// The kind that a file's name gives, and the name without that ending.
    pub(crate) fn of(name: &str) -> Option<(Self, &str)> {
        let unzipped = without_gz(name);
        let (stem, ending) = unzipped.unwrap_or(name).rsplit_once('.')?;
        let (_, kind) = EXTENSIONS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(ending))?;
        (unzipped.is_none() || kind.is_text()).then_some((*kind, stem))
    }

    /// The kind that a name gives, if the scan does not read it.
    pub(crate) fn unscanned(name: &str) -> Option<Self> {
        Some(Self::of(name)?.0).filter(|kind| !kind.is_scanned())
    }

    /// Whether Nearside's own scan reads it, also at a storage node.
    pub(crate) fn is_scanned(self) -> bool {
        matches!(self, Self::Parquet | Self::Flat)
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Json)
    }

    pub(crate) fn extension(self) -> &'static str {
        let named = EXTENSIONS.iter().find(|(_, kind)| *kind == self);
        named.map_or("", |(extension, _)| extension)
    }
}

/// The name without `.gz`, if it has that ending in any letter case.
pub(crate) fn without_gz(name: &str) -> Option<&str> {
    let (rest, ending) = name.rsplit_once('.')?;
    ending.eq_ignore_ascii_case("gz").then_some(rest)
}

/// `orders.snappy.parquet` is `orders`, and `sales.2024.parquet` is `sales.2024`.
pub fn stem(name: &str) -> &str {
    const ENDINGS: [&str; 8] = [
        "parquet", "parq", "pq", "snappy", "zstd", "gzip", "gz", "lz4",
    ];
    if let Some((kind, rest)) = FileKind::of(name)
        && kind != FileKind::Parquet
    {
        return stem(rest);
    }
    match name.rsplit_once('.') {
        Some((rest, ending)) if ENDINGS.contains(&ending.to_ascii_lowercase().as_str()) => {
            stem(rest)
        }
        _ => name,
    }
}
